package msm

import (
	"math"

	"github.com/kilnzk/kiln/internal/device"
)

// The cost model, in mixed G1 additions of a card that is kept full. It is fitted to an H100 and
// an H200, at 2^16 to 2^27 points of BLS12-381.
const (
	g2Factor = 3.3
	// These are for one entry, and one scalar's Eisenstein digit.
	sortCost, layoutCost, digitCost = 0.04, 0.015, 0.005
	// storeCost is for writing a running sum to its bucket, and resumeCost for reading it first.
	storeCost, resumeCost = 0.35, 0.15
	// joinCost is what joining a cell's running sums costs beyond its two additions.
	joinCost = 0.8
	// These are for an affine addition, for starting and storing an affine sum, and for joining the
	// three of a cell.
	affineCost, taskCost, affineJoinCost = 0.72, 0.25, 2.3
	// These are for adding an affine cell to both its lines, in running sums and in affine ones.
	linesCost, affineLinesCost = 2.2, 1.6
	// These are for a zero digit, and for a bucket of a window that has no others, in running sums and in affine ones.
	scanCost, emptySumCost, emptyAffineCost = 0.02, 1.2, 0.3

	// Launches and short grids cost as much as this many additions by every thread of the card. A round's
	// inversion is in Fp in either group, so that and the sort are in G1's additions.
	sortLatency, roundLatency                   = 8, 2.8
	reduceLatency, affineLatency, planesLatency = 14, 12, 14
	joinTilesLatency                            = 50
	// pieceRounds is the number of rounds in the affine sums of lines.
	pieceRounds = 16

	threadsPerMultiprocessor = 384
)

func (p *plan) cost() float64 {
	total := 0.0
	if p.radix.Base > 0 {
		total = digitCost * float64(p.Count*p.radix.Windows)
	}
	for i, batch := range p.batches {
		used, idle := p.splitAtLongestScalar(batch)
		total += p.idleCost(idle)
		if used.Windows > 0 {
			total += p.accumulateCost(used)*float64(p.Count)/float64(batch.Count) + p.reduceCost(used)
		} else {
			total += (sortLatency + reduceLatency) * p.threads
		}
		if p.endsFamily(i) {
			total += p.planesCost(p.family(i, i+1))
		}
	}
	return total
}

// splitAtLongestScalar returns the windows of a batch that are expected to have digits, and the others.
func (p *plan) splitAtLongestScalar(batch device.Batch) (used, idle device.Batch) {
	used, idle = batch, batch
	if p.Bits > 0 { // A signed digit can carry into the next bit.
		used.Windows = min(max(0, p.Bits+batch.Bits-batch.FirstBit)/batch.Bits, batch.Windows)
	}
	idle.Windows -= used.Windows
	return used, idle
}

// idleCost is for windows whose digits are all zero.
func (p *plan) idleCost(batch device.Batch) float64 {
	if batch.Windows == 0 {
		return 0
	}
	perBucket := emptySumCost
	if batch.Affine {
		perBucket = emptyAffineCost
	}
	return scanCost*float64(p.Count*batch.Windows) + additionCost(p.Group)*perBucket*float64(batch.Buckets())
}

// entries returns the expected number of a batch's nonzero digits.
func (p *plan) entries(batch device.Batch) float64 {
	return max(1, float64(batch.Count*batch.Windows)*(1-p.ZeroShare))
}

func (p *plan) accumulateCost(batch device.Batch) float64 {
	entries, buckets := p.entries(batch), float64(batch.Buckets())
	// The lengths of buckets have a Poisson distribution.
	mean := entries / buckets
	firsts := -buckets * math.Expm1(-mean)
	longest := min(255, mean+2*math.Sqrt(mean))
	cost := sortCost*float64(batch.Count*batch.Windows) + sortLatency*p.threads
	if batch.Affine {
		// Each call of Accumulate has a round for each entry of its longest tasks.
		rounds := longest * float64(batch.Windows/batch.Sets())
		sums := roundLatency*rounds*p.threads + additionCost(p.Group)*(affineCost*(entries-firsts)+taskCost*firsts)
		return cost + layoutCost*entries + max(sums, p.tilesLatency(batch))
	}
	// However few the tasks, the card waits for the longest; however many, it is partly idle during the
	// last wave.
	wave := longest * p.threads
	additions := max(entries+wave/4, wave)
	if p.streamed() {
		additions += (storeCost + resumeCost) * firsts
	} else { // A fresh bucket's first entry is only copied.
		additions += storeCost*buckets - firsts
	}
	return cost + additionCost(p.Group)*additions
}

// tilesLatency returns the least that affine sums of skewed scalars cost. Those leave some bucket long
// enough to be cut up, so one block has a round for each entry of a tile, and the tiles are then merged.
func (p *plan) tilesLatency(batch device.Batch) float64 {
	if p.Uniform {
		return 0
	}
	tile := min(max(2*batch.Count*batch.Windows/batch.Buckets()+16, 64), 255) // as in cuda/src/msm/batch.cuh
	return (roundLatency*float64(tile) + joinTilesLatency*additionCost(p.Group)) * p.threads
}

func (p *plan) reduceCost(batch device.Batch) float64 {
	lines, joining, latency := p.tuning.ReduceCost, p.tuning.ReduceCost+joinCost, float64(reduceLatency)
	switch {
	case batch.AffineLines:
		lines, joining, latency = 0, affineJoinCost, affineLatency
	case batch.Affine:
		lines, joining, latency = linesCost, affineJoinCost, reduceLatency+affineLatency
	}
	perBucket := lines
	if batch.Side > 0 {
		perBucket = (lines + joining) / 3
	}
	return additionCost(p.Group) * (perBucket*float64(batch.Buckets()) + latency*p.threads)
}

func (p *plan) planesCost(family device.Batch) float64 {
	additions := planesLatency * p.threads
	if !family.AffineLines {
		return additionCost(p.Group) * additions
	}
	additions += affineLinesCost*float64(family.Buckets()/3) + reduceLatency*p.threads
	return additionCost(p.Group)*additions + roundLatency*pieceRounds*p.threads
}

// additionCost returns the cost of a mixed addition, with G1's as one.
func additionCost(group device.Group) float64 {
	if group.Degree() == 2 {
		return g2Factor
	}
	return 1
}
