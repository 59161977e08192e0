package msm

import (
	"cmp"
	"fmt"
	"iter"
	"math"

	"github.com/kilnzk/kiln/internal/device"
)

const (
	// The kernels' limits on the width of a binary window, and on the number of Eisenstein digits.
	minWindowBits, maxWindowBits = 4, 24
	minDigits, maxDigits         = 10, 32
	// maxBatchEntries keeps a batch short enough to be preempted after.
	maxBatchEntries = 1 << 27
)

// A plan is a choice of windows for a problem.
type plan struct {
	device.MSMProblem
	radix   device.Radix   // zero for binary digits
	batches []device.Batch // each over the first chunk
	// The scratch has the planes, the spilled words of digits, the pieces, the buckets, then the kernels'
	// own. internal/device/batch.go defines these words.
	spillAt, piecesAt, bucketsAt, kernelsAt, scratchBytes int

	threads float64
	tuning  device.Tuning
}

// A method is one combination of the planner's choices.
type method struct {
	windows, perBatch int
	eisenstein        bool
	// With joined, the windows of each batch have a copy of the points each.
	affine, joined, affineLines bool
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
	best, err := pl.cheapest(problem, pl.methods(problem), func(p *plan) bool { return p.scratchBytes <= scratchBytes })
	if best == nil {
		return nil, cmp.Or(err, fmt.Errorf("no MSM of %d points fits in %d bytes: %w", problem.Count, scratchBytes, device.ErrOutOfMemory))
	}
	return best, nil
}

// cheapest returns nil if no method's plan fits. Smaller batches take less memory and more time, so it
// shrinks a method's batches only while that method is the cheapest so far.
func (pl *planner) cheapest(problem device.MSMProblem, methods iter.Seq[method], fits func(*plan) bool) (best *plan, _ error) {
	bestCost := math.Inf(1)
	for m := range methods {
		for ; m.perBatch > 0; m.perBatch = nextBatchSize(m) {
			p := newPlan(pl.card, problem, m)
			cost := p.cost()
			if cost >= bestCost {
				break
			}
			if err := p.measure(pl.card); err != nil {
				return nil, err
			}
			if fits(p) {
				best, bestCost = p, cost
			}
		}
	}
	return best, nil
}

// methods yields those that need no copies, each with its largest batches. A streamed
// MSM has no affine sums: a chunk gives each bucket few entries. Nor has an MSM of scalars of up to 64
// bits: much of its work is in its top window, whose few buckets in use are too long for affine sums.
func (pl *planner) methods(problem device.MSMProblem) iter.Seq[method] {
	curve := problem.Group.Curve()
	canAffine := pl.card.Properties().Tuning.For(curve).AffineSums && problem.Chunk == 0 && (problem.Bits == 0 || problem.Bits > 64)
	var digits []method
	for windows := minDigits; problem.Uniform && windows <= maxDigits; windows++ {
		digits = append(digits, method{windows: windows, eisenstein: true})
	}
	for windows, most := windowCounts(curve); windows <= most; windows++ {
		digits = append(digits, method{windows: windows})
	}
	return func(yield func(method) bool) {
		for _, m := range digits {
			m.perBatch = min(m.windows, max(1, maxBatchEntries/batchPoints(problem)))
			if !yield(m) || canAffine && !m.yieldAffine(yield) {
				return
			}
		}
	}
}

// yieldAffine yields the method's variants with affine sums.
func (m method) yieldAffine(yield func(method) bool) bool {
	m.affine = true
	withLines := m
	withLines.affineLines = true
	return yield(m) && (!m.eisenstein || yield(withLines))
}

// nextBatchSize returns the fewest windows with which there are more batches, or zero if there can be no more.
func nextBatchSize(m method) int {
	if m.perBatch == 1 || m.joined {
		return 0
	}
	batches := (m.windows + m.perBatch - 2) / (m.perBatch - 1)
	return (m.windows + batches - 1) / batches
}

// windowCounts returns the range of the number of binary windows that cover a scalar between -r/2
// and r/2.
func windowCounts(curve device.Curve) (fewest, most int) {
	return (curve.ScalarBits() + maxWindowBits - 1) / maxWindowBits, curve.ScalarBits() / minWindowBits
}

// coveredBits returns the total width of so many binary windows. They take a spare bit if that gives
// them all one width, which saves summing a second family's planes.
func coveredBits(curve device.Curve, windows int) int {
	bits := curve.ScalarBits()
	if (bits+1)%windows == 0 {
		return bits + 1
	}
	return bits
}

// newPlan gives binary windows two adjacent widths, so that no short one is left with a few huge
// buckets. The plan has yet to be measured.
func newPlan(card device.Card, problem device.MSMProblem, m method) *plan {
	properties, curve := card.Properties(), problem.Group.Curve()
	p := &plan{MSMProblem: problem, threads: float64(properties.Multiprocessors * threadsPerMultiprocessor), tuning: properties.Tuning.For(curve)}
	batch := device.Batch{Count: batchPoints(problem), Affine: m.affine, Joined: m.joined, AffineLines: m.affineLines}
	add := func(width, count int) {
		for batch.Bits = width; count > 0; count -= batch.Windows {
			batch.Windows = min(count, m.perBatch)
			p.batches = append(p.batches, batch)
			batch.FirstBit += batch.Windows * width
		}
	}
	if bits := coveredBits(curve, m.windows); m.eisenstein {
		p.radix = curve.Radix(m.windows)
		batch.Side = p.radix.Side()
		add(p.radix.Bits(), m.windows)
	} else {
		add(bits/m.windows, m.windows-bits%m.windows)
		add(bits/m.windows+1, bits%m.windows)
	}
	return p
}

// endsFamily reports whether a batch is the last of its family, which is the batches whose windows have
// one width. A family has its planes summed together, since that takes as long for one window as for many.
func (p *plan) endsFamily(i int) bool {
	return i+1 == len(p.batches) || p.batches[i+1].Bits != p.batches[i].Bits
}

// family returns the batches of batch i's width that come before `end`, merged into one batch of no
// scalars with a window for each set.
func (p *plan) family(i, end int) device.Batch {
	family := p.batches[i]
	family.Count, family.Windows, family.Joined = 0, 0, false
	for _, batch := range p.batches[:end] {
		if batch.Bits == family.Bits {
			family.FirstBit, family.Windows = min(family.FirstBit, batch.FirstBit), family.Windows+batch.Sets()
		}
	}
	return family
}

func (p *plan) measure(card device.Card) error {
	var pieceBytes, buckets, kernelBytes int
	for i, batch := range p.batches {
		if p.endsFamily(i) {
			family := p.family(i, i+1)
			bytes, err := card.MSMScratchBytes(p.Group, family)
			if err != nil {
				return err
			}
			pieceBytes, kernelBytes = max(pieceBytes, family.PieceBytes(p.Group)), max(kernelBytes, bytes)
		}
		if p.streamed() {
			buckets += batch.Buckets()
		} else if !batch.Affine {
			buckets = max(buckets, batch.Buckets())
		}
		bytes, err := batchScratchBytes(card, p.MSMProblem, batch)
		if err != nil {
			return err
		}
		kernelBytes = max(kernelBytes, bytes)
	}
	p.spillAt = device.ResultBytes
	p.piecesAt = p.spillAt + device.Align(p.spillBytes(p.Count))
	p.bucketsAt = p.piecesAt + device.Align(pieceBytes)
	p.kernelsAt = p.bucketsAt + device.Align(buckets*p.Group.SumBytes())
	p.scratchBytes = p.kernelsAt + kernelBytes
	return nil
}

// spillBytes returns the size of count scalars' digits beyond their eight prepared words.
func (p *plan) spillBytes(count int) int {
	return device.PreparedBytes(count) / 8 * p.radix.SpillWords()
}

// batchScratchBytes returns what the kernels need for a batch over any chunk of a problem.
// A short last chunk has smaller tiles, and may have more of them.
func batchScratchBytes(card device.Card, problem device.MSMProblem, batch device.Batch) (int, error) {
	whole, wholeErr := card.MSMScratchBytes(problem.Group, batch)
	batch.Count = (problem.Count-1)%batch.Count + 1
	last, lastErr := card.MSMScratchBytes(problem.Group, batch)
	return max(whole, last), cmp.Or(wholeErr, lastErr)
}

// bias has the top bit of every binary window set.
func (p *plan) bias() (words [4]uint64) {
	for _, batch := range p.batches {
		for window := range batch.Windows {
			bit := batch.FirstBit + (window+1)*batch.Bits - 1
			words[bit/64] |= 1 << (bit % 64)
		}
	}
	return words
}
