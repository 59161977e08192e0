package gpu

import (
	"slices"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
)

// An allocation is VRAM that a key can do without: a prefix of an array, or a witness slot.
type allocation struct {
	request
	// costlyToRefill marks a small array whose points are scattered over its query, so that refilling it
	// reads the whole query.
	costlyToRefill bool

	// These change under the workspace's inUse and uploadMu, and the device's placementMu.
	scope   *device.Scope
	address device.Ptr
	held    int // bytes
	// filled counts the points that have been uploaded. user is the run whose witness a slot has.
	filled int
	user   *run
}

// An array is the points of a query's wide variables, which need an MSM, or those of its bit variables,
// which are only summed. Either is in the file's order. All of H counts as wide.
type array struct {
	allocation
	query  int
	isBits bool
	// unused is the query's Unused. A card does not keep it, since nearly every run skips it.
	unused bool
	// uniform says that the scalars look random, as those of H do, and those of the wide variables of a
	// circuit that stores its bit variables separately.
	uniform      bool
	group        device.Group
	count, chunk int
	// A wide array has a plan for when it is resident, and one for when it is not.
	resident, streamed device.MSMPlan
	// An array of bits has a plan for a group of one run, of two, and so on.
	subsets []device.SubsetPlan
}

func (a *array) problem(chunk int) device.MSMProblem {
	return device.MSMProblem{Group: a.group, Count: a.count, Chunk: chunk, Uniform: a.uniform}
}

// heldRange returns the part of the array that has memory on the card.
func (a *array) heldRange() device.PointRange {
	return device.PointRange{Points: a.address, End: a.held / a.group.AffineBytes()}
}

// init completes an array that has its count. An array with under an eighth of its query's points is
// sparse, and so costly to refill.
func (a *array) init(s *shape, query int, isBits bool, chunkBytes int) {
	a.query, a.isBits, a.group = query, isBits, backend.GroupOf(s.spec, query)
	a.unused = s.spec.Queries[query].Unused
	a.uniform = query == hQuery || s.sys != nil
	a.chunk = chunkBytes / s.pointSize(query)
	a.request = request{bytes: a.count * s.pointSize(query), unit: chunkBytes, policy: evictCheap}
	if a.costlyToRefill = 8*a.count < s.points(query); a.costlyToRefill || query == hQuery {
		a.policy = evictAny
	}
}

// rankAllocations orders the allocations by value. First comes what a partition would otherwise read many
// times over: its witness, the matrices and bases that spare the host a product or an MSM, and the sparse
// arrays. Then come the next runs' witnesses, and H, since it allows wider windows if it is whole. The
// points of bit variables are last, as a group reads them only once.
//
// A key in parts asks for nothing beyond H, or beyond a huge witness. Otherwise its traffic would rise on the
// next larger card, where the workspace takes more.
func (s *shape) rankAllocations(t *tuning, slots int) {
	size := s.witnessBytes
	huge := size >= t.hugeWitness
	if huge {
		slots = min(slots, 2)
	}
	s.witnesses = make([]allocation, slots)
	var first, sparse, next, wide, second, bits []*allocation
	for i := range s.witnesses {
		slot := &s.witnesses[i]
		switch slot.request = (request{bytes: size, unit: size, policy: evictAny}); {
		case i == 0:
			first = append(first, slot)
		case huge:
			slot.policy, second = evictCheap, append(second, slot)
		default:
			next = append(next, slot)
		}
	}
	for a := range s.arrays() {
		switch {
		case a.count == 0 || a.unused:
		case a.costlyToRefill:
			sparse = append(sparse, &a.allocation)
		case a.isBits:
			bits = append(bits, &a.allocation)
		default:
			wide = append(wide, &a.allocation)
		}
	}
	if bytes := matrixBytes(s.spec.Matrices); bytes > 0 {
		s.matrices.request, first = request{bytes: bytes, unit: bytes, policy: evictCheap}, append(first, &s.matrices)
	}
	if s.bases.bytes > 0 {
		first = append(first, &s.bases.allocation)
	}
	costly := slices.Concat(first, sparse, next)
	if huge { // The sparse arrays save more traffic for their size than such a witness.
		costly = slices.Concat(sparse, first)
	}
	h, inParts := &s.wide[hQuery], costly
	if !huge && h.count > 0 {
		inParts = append(inParts, &h.allocation)
	}
	if s.logParts > 0 { // Smaller parts cost more, and are taken only for the sparse arrays.
		s.allocations, s.worthParts = inParts, requestedBytes(sparse)
		return
	}
	// H counts even beside a huge witness, whose key must not enlarge the workspace that a seal key has halved.
	s.allocations, s.worthParts = slices.Concat(costly, wide, second, bits), max(requestedBytes(inParts), h.bytes)
}

func requestedBytes(allocations []*allocation) (bytes int) {
	for _, b := range allocations {
		bytes += b.bytes
	}
	return bytes
}

// streamedBytes returns what each pass and each run read from the host, if the allocations hold the given bytes.
func (s *shape) streamedBytes(held map[*allocation]int) (perPass, perRun int) {
	for a := range s.arrays() {
		missing := a.bytes - held[&a.allocation]
		if a.costlyToRefill && missing > 0 {
			missing = s.points(a.query) * s.pointSize(a.query)
		}
		switch {
		case a.unused:
		case a.isBits:
			perPass += missing
		default:
			perRun += missing
		}
	}
	return perPass, perRun
}
