package engine

import (
	"time"

	"github.com/kilnzk/kiln/internal/probe"
)

// overlappingStages is how many stages must be occupied at once to count as
// overlap.
const overlappingStages = 3

// occupancy counts the partitions in each stage, and integrates that over time.
type occupancy struct {
	probe.Occupancy
	since time.Time
}

func (o *occupancy) move(p *partition, to probe.Stage) {
	o.advance()
	if p.stage != noStage {
		o.Now[p.stage]--
	}
	if p.stage = to; to != noStage {
		o.Now[to]++
		o.Peak[to] = max(o.Peak[to], o.Now[to])
	}
}

// advance brings the times up to the present.
func (o *occupancy) advance() {
	now := time.Now()
	elapsed, occupied := now.Sub(o.since), 0
	o.since = now
	for stage, count := range o.Now {
		if count > 0 {
			o.Busy[stage] += elapsed
			occupied++
		}
	}
	if occupied >= overlappingStages {
		o.Overlapped += elapsed
	}
}
