package residency

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// idle is a large key on card 0 that no job has needed for an hour.
func idle(id int, changes ...func(*Copy)) Copy {
	c := Copy{ID: id, Rank: NoJob, Idle: time.Hour, Class: 2, DeviceBytes: 1}
	for _, change := range changes {
		change(&c)
	}
	return c
}

func onCard1(c *Copy)                        { c.Card = 1 }
func protected(c *Copy)                      { c.Small, c.KeepLoaded = true, true }
func leaving(c *Copy)                        { c.State = Unloading }
func arriving(c *Copy)                       { c.State = Loading }
func holdsHost(c *Copy)                      { c.HoldsHost = true }
func neededBy(rank int) func(*Copy)          { return func(c *Copy) { c.Rank = rank } }
func idleFor(idle time.Duration) func(*Copy) { return func(c *Copy) { c.Idle = idle } }
func evict(id int) Choice                    { return Choice{Action: Evict, Victim: id} }

func TestChoose(t *testing.T) {
	wasUrgent := func(c *Copy) { c.Class, c.Idle = 1, 3*time.Second }
	for name, test := range map[string]struct {
		answers []Answer
		demand  func(*Demand)
		copies  []Copy
		want    Choice
	}{
		"the emptiest card is asked first":   {[]Answer{Unasked, Unasked}, nil, []Copy{idle(1)}, Choice{Action: Load, Card: 1}},
		"all are asked before any eviction":  {[]Answer{Unasked, NoVRAM}, nil, []Copy{idle(1), idle(2, onCard1)}, Choice{Action: Load}},
		"one load at a time":                 {[]Answer{Unasked}, func(d *Demand) { d.LoaderBusy = true }, nil, Choice{Action: AwaitLoad}},
		"no eviction while the key arrives":  {[]Answer{NoVRAM, Pending}, nil, []Copy{idle(1)}, Choice{Action: AwaitLoad}},
		"the longest unused goes":            {[]Answer{NoVRAM}, nil, []Copy{idle(1, idleFor(time.Minute)), idle(2)}, evict(2)},
		"an idle key goes before a busy one": {[]Answer{NoVRAM}, nil, []Copy{idle(1, neededBy(9)), idle(2, idleFor(0))}, evict(2)},
		"a later job's key goes":             {[]Answer{NoVRAM}, nil, []Copy{idle(1, neededBy(9))}, evict(1)},
		"but not for a second card":          {[]Answer{NoVRAM}, func(d *Demand) { d.Required = false }, []Copy{idle(1, neededBy(9))}, Choice{Action: Yield}},
		"an earlier job's key stays":         {[]Answer{NoVRAM}, nil, []Copy{idle(1, neededBy(0))}, Choice{Action: Yield}},
		"an arriving key stays":              {[]Answer{NoVRAM}, nil, []Copy{idle(1, arriving)}, Choice{Action: Yield}},
		"an urgent job's key lingers":        {[]Answer{NoVRAM}, nil, []Copy{idle(1, wasUrgent)}, Choice{Action: Yield, Retry: 7 * time.Second}},
		"but not against its own class":      {[]Answer{NoVRAM}, func(d *Demand) { d.Class = 1 }, []Copy{idle(1, wasUrgent)}, evict(1)},
		"one eviction at a time":             {[]Answer{NoVRAM, NoVRAM}, nil, []Copy{idle(1), idle(2, onCard1, leaving)}, Choice{Action: AwaitEviction}},
		"evictions gather on one card":       {[]Answer{NoVRAM, NoVRAM}, nil, []Copy{idle(1), idle(2), idle(3, onCard1, idleFor(0))}, evict(3)},
		"a protected key stays":              {[]Answer{NoVRAM}, nil, []Copy{idle(1, protected)}, Choice{Action: Refuse}},
		"or goes last, for a critical job":   {[]Answer{NoVRAM}, func(d *Demand) { d.Critical = true }, []Copy{idle(1, protected), idle(2, neededBy(9))}, evict(2)},
		"another card's key frees no VRAM":   {[]Answer{NoVRAM}, nil, []Copy{idle(1, onCard1, holdsHost)}, Choice{Action: Refuse}},
		"but may free host memory":           {[]Answer{NoHostMemory}, nil, []Copy{idle(1), idle(2, onCard1, holdsHost)}, evict(2)},
		"as does a larger witness":           {[]Answer{NoHostMemory}, nil, []Copy{idle(1, func(c *Copy) { c.WitnessBytes = 1 })}, evict(1)},
		"a key does not evict itself":        {[]Answer{NoHostMemory}, nil, []Copy{idle(1, onCard1, holdsHost, func(c *Copy) { c.Own = true })}, Choice{Action: Refuse}},
		"nothing is evicted in vain":         {[]Answer{Never}, nil, []Copy{idle(1)}, Choice{Action: Refuse}},
	} {
		d := Demand{Rank: 5, Class: 2, Required: true}
		for card, answer := range test.answers {
			d.Candidates = append(d.Candidates, Candidate{card, answer})
		}
		if test.demand != nil {
			test.demand(&d)
		}
		assert.Equal(t, test.want, Choose(d, test.copies), name)
	}
}
