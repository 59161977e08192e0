package msm

import (
	"iter"

	"github.com/kilnzk/kiln/internal/device"
)

const (
	// minCopyGain is the fraction of an MSM's time that copies must save, and that further copies must
	// save again.
	minCopyGain = 0.03
	// copiedAtOnce points are a step of a few milliseconds.
	copiedAtOnce = 1 << 20
)

func (pl *planner) PlanCopies(problem device.MSMProblem, plain device.MSMPlan, bytes int) (device.CopiedPlan, error) {
	if !pl.card.Properties().Tuning.For(problem.Group.Curve()).AffineSums || !problem.Uniform || problem.Count == 0 {
		return nil, nil
	}
	var best device.CopiedPlan
	cost := plain.(*plan).cost()
	// An entry's index has 30 bits.
	for copies := 2; copies <= device.MostCopies && copies*problem.Count < 1<<30; copies++ {
		p, err := pl.cheapest(problem, joining(copies), func(p *plan) bool { return p.CopyBytes()+p.scratchBytes <= bytes })
		if err != nil {
			return nil, err
		}
		if p != nil && p.cost() < (1-minCopyGain)*cost {
			best, cost = p, p.cost()
		}
	}
	return best, nil
}

// joining yields the methods in which `copies` windows share their buckets.
func joining(copies int) iter.Seq[method] {
	return func(yield func(method) bool) {
		m := method{perBatch: copies, eisenstein: true, joined: true}
		for m.windows = minDigits; m.windows <= maxDigits && m.yieldAffine(yield); m.windows++ {
		}
	}
}

func (p *plan) CopyBytes() int {
	return device.Align((p.batches[0].Windows - 1) * p.Count * p.Group.AffineBytes())
}

// Each copy is the one before times the base.
func (p *plan) CopySteps(stream device.Stream, points, copies, scratch device.Ptr) (steps []device.Step) {
	size, atOnce := p.Group.AffineBytes(), min(copiedAtOnce, p.scratchBytes/p.Group.SumBytes())
	for range p.batches[0].Windows - 1 {
		for first := 0; first < p.Count; first += atOnce {
			to, from, count := copies.Add(first*size), points.Add(first*size), min(atOnce, p.Count-first)
			steps = append(steps, device.Step{Issue: func() { stream.CopyPoints(p.Group, to, from, count, p.radix.Base, scratch) }})
		}
		points, copies = copies, copies.Add(p.Count*size)
	}
	return steps
}
