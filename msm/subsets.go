package msm

import (
	"math/bits"

	"github.com/kilnzk/kiln/internal/device"
)

// A subsetPlan sums k subsets of some points in one pass. A point's k memberships form its
// digit, and it is added once, to that digit's bucket. Subset s is then the sum of the buckets
// whose digit has bit s set, which is plane s of the usual reduction. That costs under 1/k
// additions for each point and subset.
type subsetPlan struct {
	device.MSMProblem
	batch device.Batch // over the first chunk
	// The scratch has the planes, the digits, the pieces, the buckets, then the kernels' own.
	digitsAt, piecesAt, bucketsAt, kernelsAt, scratchBytes int
}

// logMeanBucket sets the number of buckets from the size of a chunk. With 16 entries each,
// reading and writing the buckets costs a twentieth, and 2^20 points still fill a large card.
const logMeanBucket = 4

func (pl *planner) PlanSubsets(problem device.MSMProblem, subsets int) (device.SubsetPlan, error) {
	p := &subsetPlan{MSMProblem: problem}
	if problem.Count == 0 {
		return p, nil
	}
	count := batchPoints(problem)
	bucketBits := max(subsets, bits.Len(uint(count-1))-logMeanBucket, minWindowBits-1)
	p.batch = device.Batch{Count: count, Bits: bucketBits + 1, Windows: 1}
	kernelBytes, err := batchScratchBytes(pl.card, problem, p.batch)
	p.digitsAt = device.Align(p.batch.Bits * p.Group.SumBytes())
	p.piecesAt = p.digitsAt + device.PreparedBytes(count)
	p.bucketsAt = p.piecesAt + device.Align(p.batch.PieceBytes(p.Group))
	p.kernelsAt = p.bucketsAt + device.Align(p.batch.Buckets()*p.Group.SumBytes())
	p.scratchBytes = p.kernelsAt + kernelBytes
	return p, err
}

func (p *subsetPlan) ScratchBytes() int { return p.scratchBytes }

func (p *subsetPlan) Steps(j *device.SubsetJob) []device.Step {
	if p.Count == 0 {
		return nil
	}
	planes, digits, buckets, scratch := j.Scratch, j.Scratch.Add(p.digitsAt), j.Scratch.Add(p.bucketsAt), j.Scratch.Add(p.kernelsAt)
	steps := forEachChunk(p.MSMProblem, j.Skip, j.Feed, func(first, count int, points device.Ptr) {
		batch := p.batch
		batch.Count = count
		j.Trace.Kernels(j.Stream, j.Name, func() {
			j.Stream.SubsetDigits(digits, j.Subsets(first, count), batch.Bits)
			j.Stream.SortBatch(p.Group, batch, device.Digits{Prepared: digits}, scratch)
			j.Stream.Accumulate(p.Group, batch, device.Accumulation{Points: points, Buckets: buckets, Scratch: scratch, Resume: first > j.Skip})
		})
	})
	size := p.Group.SumBytes()
	return append(steps, device.Step{
		Issue: func() {
			j.Trace.Kernels(j.Stream, j.Name, func() {
				j.Stream.Reduce(p.Group, p.batch, j.Scratch.Add(p.piecesAt), buckets, scratch)
				j.Stream.SumPlanes(p.Group, p.batch, planes, j.Scratch.Add(p.piecesAt), scratch)
			})
		},
		Result: planes, ResultBytes: len(j.Sums) * size,
		Fold: func(result []byte) {
			for i := range j.Sums {
				j.Sums[i].AddPlanes(p.Group, result[i*size:][:size], device.Weighting{Sets: 1})
			}
		},
	})
}
