package msm

import (
	"cmp"
	"fmt"
	"math"

	"github.com/kilnzk/kiln/internal/device"
)

const (
	// The kernels take windows of these widths.
	leastWindowBits, mostWindowBits = 4, 24
	// maxBatchEntries keeps a batch short enough to be preempted after.
	maxBatchEntries = 1 << 27
)

// The cost model, in mixed G1 additions of a card that is kept full. It is fitted to an
// H100 and an H200, at 2^20 to 2^27 points of BLS12-381.
const (
	g2Factor = 3.3
	// sortCost is for one entry. resumeCost is for reading a streamed bucket and writing it back.
	sortCost, resumeCost = 0.05, 0.35
	// A fresh bucket's first entry is only copied, and its second is added to an affine point.
	freshSaving = 1.3
	// Launches and the tail of a reduction cost as much as this many additions by
	// every thread of the card.
	sortLatency, reduceLatency = 4, 20
	threadsPerMultiprocessor   = 384
)

// A plan is a choice of windows for a problem.
type plan struct {
	device.MSMProblem
	batches                   []device.Batch // each over the first chunk
	scratchBytes, bucketBytes int
	threads                   float64
	tuning                    device.Tuning
}

func (p *plan) ScratchBytes() int { return p.scratchBytes }

func (p *plan) streamed() bool { return p.Chunk > 0 }

func batchPoints(problem device.MSMProblem) int {
	return min(cmp.Or(problem.Chunk, problem.Count), problem.Count)
}

func (pl *planner) Plan(problem device.MSMProblem, scratchBytes int) (device.MSMPlan, error) {
	if problem.Count == 0 {
		return &plan{MSMProblem: problem}, nil
	}
	var best *plan
	bestCost := math.Inf(1)
	fewest, most := windowCounts(problem.Group.Curve())
	for windows := fewest; windows <= most; windows++ {
		for perBatch := min(windows, max(1, maxBatchEntries/batchPoints(problem))); perBatch > 0; perBatch /= 2 {
			// Chains and larger batches save time, and cost memory.
			plain := withWindows(pl.card, problem, windows, perBatch)
			for _, p := range []*plan{plain.withChains(), plain} {
				cost := p.cost()
				if cost >= bestCost {
					continue
				}
				if err := p.measure(pl.card); err != nil {
					return nil, err
				}
				if p.scratchBytes <= scratchBytes {
					best, bestCost = p, cost
				}
			}
		}
	}
	if best == nil {
		return nil, fmt.Errorf("no MSM of %d points fits in %d bytes: %w", problem.Count, scratchBytes, device.ErrOutOfMemory)
	}
	return best, nil
}

// windowCounts returns the range of the number of windows that cover a scalar between -r/2 and r/2.
func windowCounts(curve device.Curve) (fewest, most int) {
	return (curve.ScalarBits() + mostWindowBits - 1) / mostWindowBits, curve.ScalarBits() / leastWindowBits
}

// withWindows covers the scalar with windows of two adjacent widths, so that no
// short window is left with a few huge buckets.
func withWindows(card device.Card, problem device.MSMProblem, windows, perBatch int) *plan {
	properties, curve := card.Properties(), problem.Group.Curve()
	p := &plan{MSMProblem: problem, threads: float64(properties.Multiprocessors * threadsPerMultiprocessor), tuning: properties.Tuning.For(curve)}
	bit, scalarBits := 0, curve.ScalarBits()
	add := func(width, count int) {
		for count > 0 {
			n := min(count, perBatch)
			p.batches = append(p.batches, device.Batch{Count: batchPoints(problem), FirstBit: bit, Bits: width, Windows: n})
			bit += n * width
			count -= n
		}
	}
	add(scalarBits/windows, windows-scalarBits%windows)
	add(scalarBits/windows+1, scalarBits%windows)
	return p
}

// measure lays the scratch out as the planes, the buckets, then the kernels' own.
func (p *plan) measure(card device.Card) error {
	kernelBytes := 0
	p.bucketBytes = 0
	for _, batch := range p.batches {
		if bytes := batch.Buckets() * p.Group.SumBytes(); p.streamed() {
			p.bucketBytes += bytes
		} else {
			p.bucketBytes = max(p.bucketBytes, bytes)
		}
		bytes, err := batchScratchBytes(card, p.MSMProblem, batch)
		if err != nil {
			return err
		}
		kernelBytes = max(kernelBytes, bytes)
	}
	p.bucketBytes = device.Align(p.bucketBytes)
	p.scratchBytes = device.ResultBytes + p.bucketBytes + kernelBytes
	return nil
}

// batchScratchBytes returns what the kernels need for a batch over any chunk of a problem.
// A short last chunk has smaller tiles, and may have more of them.
func batchScratchBytes(card device.Card, problem device.MSMProblem, batch device.Batch) (int, error) {
	whole, wholeErr := card.MSMScratchBytes(problem.Group, batch)
	batch.Count = (problem.Count-1)%batch.Count + 1
	last, lastErr := card.MSMScratchBytes(problem.Group, batch)
	return max(whole, last), cmp.Or(wholeErr, lastErr)
}

func (p *plan) cost() float64 {
	total := 0.0
	for _, batch := range p.batches {
		total += p.accumulateCost(batch)*float64(p.Count)/float64(batch.Count) + p.reduceCost(batch)
	}
	return total
}

func (p *plan) accumulateCost(batch device.Batch) float64 {
	additions := p.runningSumsCost(batch)
	if batch.ChainLength > 0 {
		additions = p.chainsCost(batch, batch.ChainLength)
	}
	return additions + sortCost*float64(batch.Count*batch.Windows) + sortLatency*p.threads
}

// entries returns the expected number of a batch's nonzero digits.
func (p *plan) entries(batch device.Batch) float64 {
	return max(1, float64(batch.Count*batch.Windows)*(1-p.ZeroShare))
}

// runningSumsCost returns the cost of summing each of a batch's buckets in one thread.
func (p *plan) runningSumsCost(batch device.Batch) float64 {
	entries, buckets := p.entries(batch), float64(batch.Buckets())
	// However few the tasks, the card waits for the longest; however many, it is part
	// idle during the last.
	wave := min(128, entries/buckets) * p.threads
	additions := max(entries+wave/5, wave)
	if p.streamed() {
		additions += resumeCost * buckets
	} else {
		additions -= freshSaving * min(buckets, entries/2)
	}
	return additionCost(p.Group) * additions
}

func (p *plan) reduceCost(batch device.Batch) float64 {
	return additionCost(p.Group) * (p.tuning.ReduceCost*float64(batch.Buckets()) + reduceLatency*p.threads)
}

// additionCost returns the cost of a mixed addition, with G1's as one.
func additionCost(group device.Group) float64 {
	if group.Degree() == 2 {
		return g2Factor
	}
	return 1
}

// bias has the top bit of every window set.
func (p *plan) bias() (words [4]uint64) {
	for _, batch := range p.batches {
		for window := range batch.Windows {
			bit := batch.FirstBit + (window+1)*batch.Bits - 1
			words[bit/64] |= 1 << (bit % 64)
		}
	}
	return words
}
