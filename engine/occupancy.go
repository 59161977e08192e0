package engine

import (
	"maps"
	"time"
)

// A Stage is a step of the pipeline.
type Stage string

// The stages, in order.
const (
	Synthesizing Stage = "synthesis"
	InQueue      Stage = "queue"
	Staging      Stage = "stage" // the upload: from pickup until it holds the semaphore, and while preempted or waiting for its group
	Computing    Stage = "compute"
	Collecting   Stage = "collect"
	Verifying    Stage = "verify"
)

func (s Stage) isWork() bool { return s != noStage && s != InQueue && s != Staging }

// Occupancy counts the partitions in each stage. Its maps have an entry for every stage.
type Occupancy struct {
	Now, Peak map[Stage]int
	// Busy is the time for which each stage has held at least one partition.
	Busy map[Stage]time.Duration
	// Overlapped is the time for which three or more stages have done so at once.
	Overlapped time.Duration
}

// overlappingStages is how many stages must be occupied at once to count as
// overlap.
const overlappingStages = 3

// occupancy counts the partitions in each stage, and integrates that over time.
type occupancy struct {
	Occupancy
	since time.Time
}

func newOccupancy() occupancy {
	o := Occupancy{Now: map[Stage]int{}, Peak: map[Stage]int{}, Busy: map[Stage]time.Duration{}}
	for _, stage := range []Stage{Synthesizing, InQueue, Staging, Computing, Collecting, Verifying} {
		o.Now[stage], o.Peak[stage], o.Busy[stage] = 0, 0, 0
	}
	return occupancy{Occupancy: o}
}

func (o *occupancy) snapshot() Occupancy {
	o.advance()
	return Occupancy{Now: maps.Clone(o.Now), Peak: maps.Clone(o.Peak), Busy: maps.Clone(o.Busy), Overlapped: o.Overlapped}
}

func (o *occupancy) move(p *partition, to Stage) {
	o.advance()
	p.job.recordStageChange(p.stage, to)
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
