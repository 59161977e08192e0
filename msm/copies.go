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

// A copiedPlan's points are the problem's own, then a gap, then the appended ones. Scalars are prepared
// in runs of 32, so the gap fills the last run of its own with zeros.
type copiedPlan struct {
	*plan
	own, appended int
}

func (pl *planner) PlanCopies(problem device.MSMProblem, appended int, plain device.MSMPlan, bytes int) (device.CopiedPlan, error) {
	own := problem.Count
	if !pl.card.Properties().Tuning.For(problem.Group.Curve()).AffineSums || !problem.Uniform || own == 0 {
		return nil, nil
	}
	problem.Count = withAppended(own, appended)
	var best device.CopiedPlan
	cost := plain.(*plan).cost() * float64(problem.Count) / float64(own)
	fits := func(p *plan) bool { return copiedPlan{p, own, appended}.CopyBytes()+p.scratchBytes <= bytes }
	// An entry's index has 30 bits.
	for copies := 2; copies <= device.MostCopies && copies*problem.Count < 1<<30; copies++ {
		p, err := pl.cheapest(problem, joining(copies), fits)
		if err != nil {
			return nil, err
		}
		if p != nil && p.cost() < (1-minCopyGain)*cost {
			best, cost = copiedPlan{p, own, appended}, p.cost()
		}
	}
	return best, nil
}

// withAppended returns the Count of a copiedPlan.
func withAppended(own, appended int) int {
	if appended == 0 {
		return own
	}
	return device.PreparedBytes(own)/device.ScalarBytes + appended
}

// joining yields the methods in which `copies` windows share their buckets.
func joining(copies int) iter.Seq[method] {
	return func(yield func(method) bool) {
		m := method{perBatch: copies, eisenstein: true, joined: true}
		for m.windows = minDigits; m.windows <= maxDigits && m.yieldAffine(yield); m.windows++ {
		}
	}
}

func (p copiedPlan) CopyBytes() int {
	return device.Align((p.appended + (p.batches[0].Windows-1)*p.Count) * p.Group.AffineBytes())
}

// The memory begins with the appended points. Each copy after them is the one before times the base.
func (p copiedPlan) CopySteps(stream device.Stream, points, appended, copies, scratch device.Ptr) (steps []device.Step) {
	size, atOnce := p.Group.AffineBytes(), min(copiedAtOnce, p.scratchBytes/p.Group.SumBytes())
	multiply := func(to, from device.Ptr, count int) {
		for first := 0; first < count; first += atOnce {
			to, from, count := to.Add(first*size), from.Add(first*size), min(atOnce, count-first)
			steps = append(steps, device.Step{Issue: func() { stream.CopyPoints(p.Group, to, from, count, p.radix.Base, scratch) }})
		}
	}
	if p.appended > 0 {
		steps = []device.Step{{Issue: func() { stream.Copy(copies, appended, p.appended*size) }}}
	}
	for c := range p.batches[0].Windows - 1 {
		tail := copies.Add(c * p.Count * size)
		next := tail.Add(p.appended * size)
		multiply(next, points, p.own)
		multiply(tail.Add(p.Count*size), tail, p.appended)
		points = next
	}
	return steps
}

func (p copiedPlan) Steps(on *device.MSMJob) []device.Step {
	j := p.bind(on)
	if j.appended = p.appended; p.appended == 0 {
		return j.steps(j.preparation(j.Scalars))
	}
	own, rest, curve := j.Scalars, j.Appended, p.Group.Curve()
	own.Count = p.Count - p.appended
	prepareOwn, digits := j.preparation(own), j.digits()
	digits.Prepared = digits.Prepared.Add(device.PreparedBytes(own.Count))
	digits.Spill = digits.Spill.Add(p.spillBytes(own.Count))
	// The host scales the whole sum.
	rest.AScale = curve.Scalar(quotient(curve, rest.AScale, curve.Scalar(j.scale)))
	return j.steps(device.Step{Issue: func() {
		j.Stream.Fill(own.A.Add(p.own*device.ScalarBytes), 0, (own.Count-p.own)*device.ScalarBytes)
		prepareOwn.Issue()
		j.kernels("sort", func() { j.Stream.PrepareEisenstein(curve, digits, rest, p.radix) })
	}})
}
