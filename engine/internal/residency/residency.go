// Package residency decides which key goes on which card, and which key makes way. It
// holds no state: the engine describes what is loaded and what each card last answered.
//
// A job whose key is on no card may evict any key that no earlier job needs. So within a
// priority keys switch between whole jobs, while a more urgent job suspends the others
// between two partitions. The first job in rank never waits for another, which rules out
// deadlock. A key that is on one card spreads to others only at the expense of keys that
// have no job at all.
package residency

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Linger is how long a key outlasts an urgent job against less urgent ones. A node may
// send the partitions of one deadline as a job each, one after another, and two keys would
// be reloaded for each of them.
const Linger = 10 * time.Second

// NoJob is the Rank of a key that no job needs.
const NoJob = math.MaxInt

// A State is how far a copy is on its way to or from a card.
type State int

// The states.
const (
	Ready State = iota
	Arriving
	Leaving
)

// A Copy is a key that holds memory on one card.
type Copy struct {
	ID    int // the caller's
	Card  int
	State State
	// Own says that it is of the key in demand.
	Own bool
	// Small keys that are Wanted are kept from large ones. Evicting them would gain
	// little, and delay the next critical job.
	Small, Wanted bool
	// Rank is the place of the first job that needs the key.
	Rank int
	// Idle is the time since the key's last job ended, and Class is that job's. Lower
	// classes are more urgent.
	Idle         time.Duration
	Class        int
	DeviceBytes  int64
	HoldsHost    bool
	WitnessBytes int64
}

// An Answer is what is known of whether a card can take a key.
type Answer int

// The answers. The two shortages hold only while the same keys are loaded.
const (
	Unasked Answer = iota
	// Pending means that the key is arriving on the card, or still leaving it.
	Pending
	NoVRAM
	NoHostMemory
	// Never means that no eviction can help.
	Never
)

// A Candidate is a card that a job may use, and that does not hold its key ready.
type Candidate struct {
	Card   int
	Answer Answer
}

// A Demand is a job's request for a card, or for one more.
type Demand struct {
	Rank, Class  int
	Small        bool
	Critical     bool
	WitnessBytes int64
	// Required says that no card that the job may use holds its key.
	Required bool
	// LoaderBusy says that another key of its size is being loaded.
	LoaderBusy bool
	Candidates []Candidate
}

// An Action is the next step for a demand.
type Action int

// The actions.
const (
	// Refuse means that no candidate can take the key, whatever ends or is evicted.
	Refuse Action = iota
	// Yield means that the keys in the way are needed by other jobs, or linger.
	Yield
	// AwaitLoad and AwaitEviction wait for what is under way.
	AwaitLoad
	AwaitEviction
	// Load has Choice.Card plan the key, and load it if it fits.
	Load
	// Evict frees Choice.Victim.
	Evict
)

// A Choice is an action and its object.
type Choice struct {
	Action       Action
	Card, Victim int
	// Retry, if not zero, is when a key that is yielded to stops lingering.
	Retry time.Duration
}

// Choose returns the next step for a demand. Every card is asked before any key is
// evicted. The emptiest card comes first in both, so that evictions gather on one.
func Choose(d Demand, copies []Copy) Choice {
	cards := slices.Clone(d.Candidates)
	slices.SortStableFunc(cards, func(a, b Candidate) int { return cmp.Compare(bytesOn(a.Card, copies), bytesOn(b.Card, copies)) })
	if i := slices.IndexFunc(cards, func(c Candidate) bool { return c.Answer == Unasked }); i >= 0 {
		if d.LoaderBusy {
			return Choice{Action: AwaitLoad}
		}
		return Choice{Action: Load, Card: cards[i].Card}
	}
	if slices.ContainsFunc(cards, func(c Candidate) bool { return c.Answer == Pending }) {
		return Choice{Action: AwaitLoad}
	}
	var best Choice
	for _, card := range cards {
		switch choice := d.clear(card, copies); {
		case choice.Action == AwaitEviction:
			return choice
		case choice.Action > best.Action:
			best = choice
		case choice.Action == Yield && best.Action == Yield:
			best.Retry = sooner(best.Retry, choice.Retry)
		}
	}
	return best
}

// clear returns the step that would ease one card's shortage.
func (d *Demand) clear(card Candidate, copies []Copy) (choice Choice) {
	var victim *Copy
	for i := range copies {
		switch c := &copies[i]; {
		case !d.isInTheWay(c, card):
		case c.State == Leaving:
			return Choice{Action: AwaitEviction}
		case c.Own || c.isProtected() && !d.Small && !d.Critical:
		case c.State == Arriving || c.Rank != NoJob && (!d.Required || c.Rank < d.Rank):
			choice.Action = Yield
		case c.Rank == NoJob && c.Class < d.Class && c.Idle < Linger:
			choice.Action, choice.Retry = Yield, sooner(choice.Retry, Linger-c.Idle)
		case victim == nil || c.goesBefore(victim):
			victim = c
		}
	}
	if victim != nil {
		return Choice{Action: Evict, Victim: victim.ID}
	}
	return choice
}

func (d *Demand) isInTheWay(c *Copy, card Candidate) bool {
	switch card.Answer {
	case NoVRAM:
		return c.Card == card.Card
	case NoHostMemory: // The budget sets aside the largest witness of any loaded key.
		return c.HoldsHost || c.WitnessBytes > d.WitnessBytes
	default:
		return false
	}
}

func (c *Copy) isProtected() bool { return c.Small && c.Wanted }

// goesBefore orders victims: protected keys last, those without jobs first, then by age.
func (c *Copy) goesBefore(other *Copy) bool {
	switch {
	case c.isProtected() != other.isProtected():
		return other.isProtected()
	case (c.Rank == NoJob) != (other.Rank == NoJob):
		return c.Rank == NoJob
	}
	return c.Idle > other.Idle
}

func bytesOn(card int, copies []Copy) (bytes int64) {
	for _, c := range copies {
		if c.Card == card {
			bytes += c.DeviceBytes
		}
	}
	return bytes
}

// sooner returns the shorter of two delays, where zero is none.
func sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}
