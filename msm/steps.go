package msm

import (
	"math/big"

	"github.com/kilnzk/kiln/internal/device"
)

// Preparing this many scalars takes longer than scaling a result on the host.
const manyScalars = 1 << 22

// A job is a plan, bound to memory and streams.
type job struct {
	*device.MSMJob
	plan *plan
	// scale is a factor of all the scalars that is left to the host.
	scale *big.Int
	// appended counts the points that a copiedPlan has after its own.
	appended int
}

func (p *plan) bind(on *device.MSMJob) *job { return &job{MSMJob: on, plan: p, scale: big.NewInt(1)} }

func (p *plan) Steps(on *device.MSMJob) []device.Step {
	if p.Count == 0 {
		return nil
	}
	j := p.bind(on)
	return j.steps(j.preparation(j.Scalars))
}

func (j *job) steps(prepare device.Step) []device.Step {
	if j.plan.streamed() {
		// The empty step lets the preparation finish first, so the feed may overwrite the memory that
		// held the scalars.
		return append([]device.Step{prepare, {Issue: func() {}}}, j.chunkByChunk()...)
	}
	steps := j.windowByWindow()
	if j.plan.Count >= manyScalars {
		return append([]device.Step{prepare}, steps...)
	}
	// Alone, so short a step would end before the host has issued the next.
	steps[0] = after(prepare.Issue, steps[0])
	return steps
}

func (j *job) preparation(scalars device.Scalars) device.Step {
	p, curve := j.plan, j.plan.Group.Curve()
	if p.radix.Base == 0 {
		return j.step("sort", func() { j.Stream.PrepareScalars(curve, j.Prepared, scalars, p.bias()) })
	}
	if scalars.B == 0 && p.Count >= manyScalars {
		// Uniform scalars can stay in Montgomery form, which is their product with 2^256. The host
		// corrects the result.
		unscaled := curve.Scalar(new(big.Int).Lsh(big.NewInt(1), 256))
		j.scale, scalars.AScale = quotient(curve, scalars.AScale, unscaled), unscaled
	}
	return j.step("sort", func() { j.Stream.PrepareEisenstein(curve, j.digits(), scalars, p.radix) })
}

func quotient(curve device.Curve, a, b device.Scalar) *big.Int {
	q := new(big.Int).Mul(curve.Integer(a), curve.Integer(curve.Inverse(b)))
	return q.Mod(q, curve.Order())
}

func (j *job) windowByWindow() (steps []device.Step) {
	buckets := j.Scratch.Add(j.plan.bucketsAt)
	for i, batch := range j.plan.batches {
		shares := batch.Windows / batch.Sets()
		accumulation := func(share int) func() {
			return func() {
				j.accumulate(batch, device.Accumulation{Points: j.Points, Copies: j.Copies, Appended: j.appended, Buckets: buckets, Share: share})
			}
		}
		for share := range shares - 1 {
			steps = append(steps, device.Step{Issue: accumulation(share)})
		}
		steps = append(steps, after(accumulation(shares-1), j.reduction(i, buckets)))
	}
	return steps
}

// after returns a step that first enqueues other work.
func after(enqueue func(), step device.Step) device.Step {
	own := step.Issue
	step.Issue = func() {
		enqueue()
		own()
	}
	return step
}

func (j *job) chunkByChunk() []device.Step {
	p := j.plan
	buckets, next := make([]device.Ptr, len(p.batches)), j.Scratch.Add(p.bucketsAt)
	for i, batch := range p.batches {
		buckets[i], next = next, next.Add(batch.Buckets()*p.Group.SumBytes())
	}
	steps := forEachChunk(p.MSMProblem, j.Skip, j.Feed, func(first, count int, points device.Ptr) {
		for i, batch := range p.batches {
			batch.First, batch.Count = first, count
			j.accumulate(batch, device.Accumulation{Points: points, Buckets: buckets[i], Resume: first > j.Skip})
		}
	})
	for i := range p.batches {
		steps = append(steps, j.reduction(i, buckets[i]))
	}
	return steps
}

// forEachChunk returns steps that each wait for a chunk of the points, and then enqueue its work.
func forEachChunk(problem device.MSMProblem, skip int, feed device.Feed, enqueue func(first, count int, points device.Ptr)) (steps []device.Step) {
	for first := skip; first < problem.Count; first += problem.Chunk {
		var points device.Ptr
		count := min(problem.Chunk, problem.Count-first)
		steps = append(steps, device.Step{
			Points: count,
			Await: func(interrupt func() error) (err error) {
				points, err = feed(first, count, interrupt)
				return err
			},
			Issue: func() { enqueue(first, count, points) },
		})
	}
	return steps
}

func (j *job) accumulate(batch device.Batch, work device.Accumulation) {
	if work.Scratch = j.Scratch.Add(j.plan.kernelsAt); work.Share == 0 {
		j.kernels("sort", func() { j.Stream.SortBatch(j.plan.Group, batch, j.digits(), work.Scratch) })
	}
	j.kernels("add", func() { j.Stream.Accumulate(j.plan.Group, batch, work) })
}

// reduction returns the step that takes batch i to its pieces, and after a family's last batch takes all
// its pieces on to the sum.
func (j *job) reduction(i int, buckets device.Ptr) device.Step {
	p, pieces, scratch := j.plan, j.Scratch.Add(j.plan.piecesAt), j.Scratch.Add(j.plan.kernelsAt)
	own := pieces.Add(p.family(i, i).PieceBytes(p.Group))
	reduce := func() { j.Stream.Reduce(p.Group, p.batches[i], own, buckets, scratch) }
	if !p.endsFamily(i) {
		return j.step("reduce", reduce)
	}
	family := p.family(i, i+1)
	step := j.step("reduce", func() {
		reduce()
		j.Stream.SumPlanes(p.Group, family, j.Scratch, pieces, scratch)
	})
	step.Result, step.ResultBytes = j.Scratch, family.Planes()*p.Group.SumBytes()
	step.Fold = func(planes []byte) { j.Sum.AddPlanes(p.Group, planes, j.weighting(family)) }
	return step
}

func (j *job) weighting(family device.Batch) device.Weighting {
	if first := j.plan.batches[0]; family.Side > 0 {
		return device.Weighting{Sets: family.Windows, Base: j.plan.radix.Power(first.Windows / first.Sets()), Scale: j.scale}
	}
	return family.BinaryWeighting()
}

func (j *job) digits() device.Digits {
	return device.Digits{Prepared: j.Prepared, Spill: j.Scratch.Add(j.plan.spillAt), SpillWords: j.plan.radix.SpillWords()}
}

func (j *job) step(phase string, enqueue func()) device.Step {
	return device.Step{Issue: func() { j.kernels(phase, enqueue) }}
}

func (j *job) kernels(phase string, enqueue func()) {
	j.Trace.Kernels(j.Stream, j.Name+"-"+phase, enqueue)
}
