// Package residency decides which key goes on which card, and which key is evicted for it. It holds no
// state: the engine describes what is loaded and what each card last answered.
//
// A job whose key is on no card may evict any key that no earlier job needs. So within a priority keys
// switch between whole jobs, while a more urgent job suspends the others between two partitions. The
// first job in the queue never waits for another, which rules out deadlock. A key that is on one card is
// copied to others only by evicting keys that have no job at all.
package residency

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Linger is how long after an urgent job its key is safe from eviction by less urgent ones. A node may
// send the partitions of one WindowPoSt deadline as separate jobs, one after another. Without this delay,
// two keys would be reloaded for each of them.
const Linger = 10 * time.Second

// NoJob is the Rank of a key that no job needs.
const NoJob = math.MaxInt

// A State says whether a copy is loaded, loading or being freed.
type State int

// The states.
const (
	Ready State = iota
	Loading
	Unloading
)

// A Copy is a key that holds memory on one card.
type Copy struct {
	ID    int // the caller's
	Card  int
	State State
	// Own says that this is a copy of the key that the Demand is for.
	Own bool
	// A key that is both Small and KeepLoaded is not evicted for a large one, unless that is for a
	// critical job. Evicting it would gain little, and delay the next critical job.
	Small, KeepLoaded bool
	// Rank is the position, in the queue of jobs, of the first one that needs the key.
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

// The answers. NoVRAM and NoHostMemory are valid only while the same keys are loaded.
const (
	Unasked Answer = iota
	// Pending means that the key is being loaded on the card, or is still being freed there.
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
	// LoaderBusy says that another key of its size class, small or large, is being loaded.
	LoaderBusy bool
	Candidates []Candidate
}

// An Action is the next step for a demand.
type Action int

// The actions.
const (
	// Refuse means that no candidate can take the key, whatever ends or is evicted.
	Refuse Action = iota
	// Yield means that the keys which would have to be evicted are needed by other jobs, or are within Linger.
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
	// Retry, if not zero, is the time until such a key's Linger ends.
	Retry time.Duration
}

// Choose returns the next step for a demand. Every card is asked before any key is evicted. The emptiest
// card comes first in both, so that successive evictions free the same card.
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
		switch choice := d.makeRoomOn(card, copies); {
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

// makeRoomOn returns the next step towards freeing the memory that one card lacks.
func (d *Demand) makeRoomOn(card Candidate, copies []Copy) (choice Choice) {
	var victim *Copy
	for i := range copies {
		switch c := &copies[i]; {
		case !d.holdsNeededMemory(c, card):
		case c.State == Unloading:
			return Choice{Action: AwaitEviction}
		case c.Own || c.isProtected() && !d.Small && !d.Critical:
		case c.State == Loading || c.Rank != NoJob && (!d.Required || c.Rank < d.Rank):
			choice.Action = Yield
		case c.Rank == NoJob && c.Class < d.Class && c.Idle < Linger:
			choice.Action, choice.Retry = Yield, sooner(choice.Retry, Linger-c.Idle)
		case victim == nil || c.isEvictedBefore(victim):
			victim = c
		}
	}
	if victim != nil {
		return Choice{Action: Evict, Victim: victim.ID}
	}
	return choice
}

func (d *Demand) holdsNeededMemory(c *Copy, card Candidate) bool {
	switch card.Answer {
	case NoVRAM:
		return c.Card == card.Card
	case NoHostMemory: // The budget sets aside the largest witness of any loaded key.
		return c.HoldsHost || c.WitnessBytes > d.WitnessBytes
	default:
		return false
	}
}

func (c *Copy) isProtected() bool { return c.Small && c.KeepLoaded }

// isEvictedBefore orders victims: protected keys last, those without jobs first, then by age.
func (c *Copy) isEvictedBefore(other *Copy) bool {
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
