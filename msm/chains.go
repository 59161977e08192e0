package msm

import (
	"math"
	"slices"

	"github.com/kilnzk/kiln/internal/device"
)

// The costs of affine chains, in mixed additions of their group. They are fitted like the rest of
// the cost model.
const (
	// chainCost is for one entry, with its share of the layout.
	chainCost = 0.72
	// cutCost is for a partial sum that the end of a chain leaves, which is stored and then added
	// in XYZZ. taskCost is for the one that each bucket has anyway.
	cutCost, taskCost = 0.55, 0.3
	// A round's inversion, and the further launches, cost as much as this many additions by every
	// thread of the card.
	roundLatency, chainsLatency = 3, 4
	// The costs hold while the card is full: with this many chains or more for each warp.
	leastChains = 16
)

// chainsCost returns the cost of summing a batch's buckets in chains of the given length.
func (p *plan) chainsCost(batch device.Batch, length int) float64 {
	entries, rounds := p.entries(batch), float64(length)
	additions := (chainCost+cutCost/rounds)*entries + taskCost*float64(batch.Buckets())
	return additionCost(p.Group) * (additions + (roundLatency*rounds+chainsLatency)*p.threads)
}

// chainLength returns the length at which chainsCost is least, or zero if the batch is cheaper
// without chains. A streamed MSM takes none: a chunk gives each bucket few entries.
func (p *plan) chainLength(batch device.Batch) int {
	entries := p.entries(batch)
	length := int(math.Ceil(math.Sqrt(cutCost * entries / (roundLatency * p.threads))))
	full := entries >= leastChains*float64(length)*p.threads
	if !p.tuning.Chains || p.streamed() || !full || p.chainsCost(batch, length) >= p.runningSumsCost(batch) {
		return 0
	}
	return length
}

// withChains returns the plan with chains for the batches that gain by them.
func (p *plan) withChains() *plan {
	chained := *p
	chained.batches = slices.Clone(p.batches)
	for i, batch := range p.batches {
		chained.batches[i].ChainLength = p.chainLength(batch)
	}
	return &chained
}
