package gpu

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/msm"
	"github.com/kilnzk/kiln/ntt"
)

// A shape is the sizes and plans of a key on a card, and the allocations that it asks for. It depends
// on the VRAM of its tuning, but not on what other keys hold.
type shape struct {
	spec      *frontend.KeySpec
	sys       *r1cs.System // nil if the rows come with the witness
	curve     device.Curve
	logDomain int
	// A witness has witnessBytes: `scalars` wide values, and then the rows or bitCount bits.
	witnessBytes, bitCount, scalars int
	small                           bool
	needs                           needs
	// The quotient is made in 2^logParts parts; see parts.go. It takes more of them unless worthParts
	// bytes fit beside the workspace.
	logParts, worthParts int
	// The circuit takes circuitBytes on the card, and selectionBytes on the host.
	circuitBytes, selectionBytes int
	// maxGroupSize is backend.Placement.MaxGroupSize.
	maxGroupSize int
	wide, bits   []array // by query
	// appended is the wide array that H's MSM sums too when it uses its copies. It may be empty.
	appended  *array
	witnesses []allocation
	matrices  allocation
	bases     baseSet
	// allocations are those that save transfers in a usual run, most valuable first.
	allocations []*allocation
}

func newShape(card device.Card, t *tuning, req backend.KeyRequest) (*shape, error) {
	spec := req.Key
	s := &shape{
		spec: spec, sys: backend.SystemOf(spec), curve: device.CurveOf(spec.Curve), logDomain: spec.LogDomain, small: spec.LogDomain <= t.smallLogSize,
		witnessBytes: spec.WitnessBytes(), scalars: spec.Scalars, wide: make([]array, len(spec.Queries)), bits: make([]array, len(spec.Queries)),
	}
	if s.sys != nil {
		s.scalars, s.bitCount = s.scalars+s.sys.WideAux, s.sys.Aux
	}
	if most := s.curve.MaxLogTransform(); s.logDomain > most || spec.Scalars+s.bitCount > 1<<device.MaxLogSize {
		return nil, fmt.Errorf("%w: on %v the GPU backend takes at most 2^%d constraints and 2^%d variables", device.ErrNoRoom, s.curve, most, device.MaxLogSize)
	}
	if s.wide[hQuery].count = spec.PointCount(hQuery); spec.H == frontend.Derived {
		s.wide[hQuery].count = s.sys.Rows // The scalars of the domain's padding are zero.
	}
	for query := hQuery + 1; query < len(s.wide); query++ {
		s.wide[query].count, s.bits[query].count = densityOf(spec, query).counts()
	}
	s.appended = s.appendable()
	s.circuitBytes, s.selectionBytes = s.measureCircuit(card)
	if err := cmp.Or(s.planPasses(card, t), s.bases.plan(card, s, t.minBasis)); err != nil {
		return nil, err
	}
	for ; ; s.logParts++ {
		s.sizeWorkspace(card, t)
		for query := range s.wide {
			s.wide[query].init(s, query, false, s.needs.wideChunk)
		}
		if s.rankAllocations(t, max(1, req.Slots)); !s.needsMoreParts(t) {
			return s, nil
		}
	}
}

// pointSize returns the bytes of one of a query's points.
func (s *shape) pointSize(query int) int { return s.spec.PointBytes(query) }

func (s *shape) points(query int) int {
	return s.wide[query].count + s.bits[query].count
}

// scratchFor returns the scratch size of an MSM whose scalars take the given bytes. An MSM needs at least
// a little over 8 bytes a point, and a few buckets. A small one is faster with all its windows in one
// batch, which takes ten times the size of its scalars.
func scratchFor(scalarBytes int) int {
	const least, maxForSpeed = 1 << 20, 512 << 20
	return max(scalarBytes, least, min(10*scalarBytes, maxForSpeed))
}

// chunkUnit is whole points of any group, and aligned.
const chunkUnit = 768

func wholePoints(bytes int) int { return bytes / chunkUnit * chunkUnit }

func (s *shape) sizeWorkspace(card device.Card, t *tuning) {
	n := &s.needs
	if s.curve == workspaceCurve {
		n.logSize = s.logDomain
	}
	n.tables = ntt.Planner(card).TableBytes(workspaceCurve, n.logSize)
	longest := slices.MaxFunc(s.wide, func(a, b array) int { return a.count - b.count })
	n.values = device.PreparedBytes(max(1<<s.logDomain, longest.count))
	n.scratch = scratchFor(n.values >> s.logParts)
	n.wideChunk = wholePoints(min(t.wideChunkBytes, n.scratch*3/16))
	if s.logParts > 0 {
		n.wideChunk = wholePoints(min(n.wideChunk, t.partChunkBytes>>(s.logParts-1)))
		n.scratch += 2 * n.wideChunk
	}
	for query := range s.wide {
		n.piece = max(n.piece, min(t.pieceBytes, s.points(query)*s.pointSize(query)))
	}
	n.uploads = t.uploads
	if s.small {
		n.uploads = 2
	}
}

// arrays yields them all, by query.
func (s *shape) arrays() iter.Seq[*array] {
	return func(yield func(*array) bool) {
		for query := range s.wide {
			if !yield(&s.wide[query]) || !yield(&s.bits[query]) {
				return
			}
		}
	}
}

// planPasses completes the arrays of bits, and sizes their part of the workspace.
func (s *shape) planPasses(card device.Card, t *tuning) error {
	n, mostBits, largest, widest := &s.needs, 0, 0, 0
	for query, a := range s.bits {
		mostBits, largest = max(mostBits, a.count), max(largest, a.count*s.pointSize(query))
	}
	n.bitChunk = wholePoints(min(t.bitChunkBytes, largest+chunkUnit))
	for query := range s.bits {
		a := &s.bits[query]
		if a.init(s, query, true, n.bitChunk); a.count > 0 {
			widest = max(widest, densityOf(s.spec, query).widestChunk(a.chunk))
		}
	}
	group := min(t.maxGrouped, t.groupBytes/max(1, widest))
	if group > 1 && !s.small && mostBits >= t.minGroupedBits && s.witnessBytes < t.hugeWitness {
		s.maxGroupSize = group
	}
	n.bitmaps = max(1, s.maxGroupSize) * widest
	for query := range s.bits {
		a := &s.bits[query]
		for members := 1; members <= max(1, s.maxGroupSize); members++ {
			plan, err := msm.Planner(card).PlanSubsets(a.problem(a.chunk), members, t.windowSubsets)
			if err != nil {
				return device.Classify(card, err)
			}
			a.subsets, n.passScratch = append(a.subsets, plan), max(n.passScratch, plan.ScratchBytes())
		}
	}
	return nil
}

// planMSMs plans each MSM within the workspace's scratch. A streamed MSM leaves the end of that to the
// ring buffer of its points.
func (s *shape) planMSMs(card device.Card) error {
	planner := msm.Planner(card)
	for query := range s.wide {
		a := &s.wide[query]
		plan := planner.PlanMerging
		if query == hQuery { // Its scalars do not repeat.
			plan = planner.Plan
		}
		var residentErr, streamedErr error
		a.resident, residentErr = plan(a.problem(0), s.needs.scratch)
		a.streamed, streamedErr = plan(a.problem(a.chunk), s.ringOffset())
		if err := cmp.Or(residentErr, streamedErr); err != nil {
			return device.Classify(card, err)
		}
	}
	return nil
}

// ringOffset returns where in the scratch the two chunks of a streamed MSM lie.
func (s *shape) ringOffset() int { return s.needs.scratch - 2*s.needs.wideChunk }

// ringIsAlwaysFree reports whether the quotient leaves that memory alone.
func (s *shape) ringIsAlwaysFree() bool { return s.logParts > 0 }

// pointBytes returns the size of all the key's points.
func (s *shape) pointBytes() (bytes int) {
	for a := range s.arrays() {
		bytes += a.bytes
	}
	return bytes
}
