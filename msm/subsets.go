package msm

import (
	"math/bits"

	"github.com/kilnzk/kiln/internal/device"
)

// A subsetPlan sums subsets of some points in one pass. A point's memberships in a window's k subsets form
// its digit, and it is added once, to that digit's bucket. Subset s is then the sum of the buckets whose
// digit has bit s set, which is plane s of the usual reduction. That costs under 1/k additions for each
// point and subset.
type subsetPlan struct {
	device.MSMProblem
	subsets, perWindow int
	batch              device.Batch // one window, over the first chunk
	// The scratch has the planes, the digits, the pieces, each window's buckets, then the kernels' own.
	digitsAt, piecesAt, bucketsAt, windowBytes, kernelsAt, scratchBytes int
}

// logMeanBucket sets the number of buckets from the size of a chunk. With 16 entries each,
// reading and writing the buckets costs a twentieth, and 2^20 points still fill a large card.
const logMeanBucket = 4

func (pl *planner) PlanSubsets(problem device.MSMProblem, subsets, perWindow int) (device.SubsetPlan, error) {
	windows := (subsets + perWindow - 1) / perWindow
	p := &subsetPlan{MSMProblem: problem, subsets: subsets, perWindow: (subsets + windows - 1) / windows}
	if problem.Count == 0 {
		return p, nil
	}
	count := batchPoints(problem)
	bucketBits := max(p.perWindow, bits.Len(uint(count-1))-logMeanBucket, minWindowBits-1)
	p.batch = device.Batch{Count: count, Bits: bucketBits + 1, Windows: 1}
	kernelBytes, err := batchScratchBytes(pl.card, problem, p.batch)
	p.digitsAt = device.Align((subsets + p.batch.Bits) * p.Group.SumBytes())
	p.piecesAt = p.digitsAt + device.PreparedBytes(count)
	p.bucketsAt = p.piecesAt + device.Align(p.batch.PieceBytes(p.Group))
	p.windowBytes = device.Align(p.batch.Buckets() * p.Group.SumBytes())
	p.kernelsAt = p.bucketsAt + windows*p.windowBytes
	p.scratchBytes = p.kernelsAt + kernelBytes
	return p, err
}

func (p *subsetPlan) ScratchBytes() int { return p.scratchBytes }

func (p *subsetPlan) Steps(j *device.SubsetJob) []device.Step {
	if p.Count == 0 {
		return nil
	}
	planes, digits, pieces, scratch := j.Scratch, j.Scratch.Add(p.digitsAt), j.Scratch.Add(p.piecesAt), j.Scratch.Add(p.kernelsAt)
	eachWindow := func(enqueue func(firstSubset int, buckets device.Ptr)) {
		j.Trace.Kernels(j.Stream, j.Name, func() {
			for first := 0; first < p.subsets; first += p.perWindow {
				enqueue(first, j.Scratch.Add(p.bucketsAt+first/p.perWindow*p.windowBytes))
			}
		})
	}
	steps := forEachChunk(p.MSMProblem, j.Skip, j.Feed, func(first, count int, points device.Ptr) {
		batch, all := p.batch, j.Subsets(first, count)
		batch.Count = count
		eachWindow(func(firstSubset int, buckets device.Ptr) {
			window := all
			window.Bitmaps, window.Subsets = all.Bitmaps.Add(firstSubset*all.StrideBytes), min(p.perWindow, p.subsets-firstSubset)
			j.Stream.SubsetDigits(digits, window, batch.Bits)
			j.Stream.SortBatch(p.Group, batch, device.Digits{Prepared: digits}, scratch)
			j.Stream.Accumulate(p.Group, batch, device.Accumulation{Points: points, Buckets: buckets, Scratch: scratch, Resume: first > j.Skip})
		})
	})
	size := p.Group.SumBytes()
	return append(steps, device.Step{
		Issue: func() {
			// A window's planes overwrite the higher ones of the window before, which mean nothing.
			eachWindow(func(firstSubset int, buckets device.Ptr) {
				j.Stream.Reduce(p.Group, p.batch, pieces, buckets, scratch)
				j.Stream.SumPlanes(p.Group, p.batch, planes.Add(firstSubset*size), pieces, scratch)
			})
		},
		Result: planes, ResultBytes: p.subsets * size,
		Fold: func(result []byte) {
			for i := range j.Sums {
				j.Sums[i].AddPlanes(p.Group, result[i*size:][:size], device.Weighting{Sets: 1})
			}
		},
	})
}
