package gpu

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/solved"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/msm"
	"github.com/kilnzk/kiln/ntt"
)

// A block is VRAM that a key can do without: a prefix of an array, or a witness slot.
type block struct {
	wish
	// costly marks a small array that is scattered over its section, all of which is read
	// to refill it.
	costly bool
	// fixed marks points that have no other copy.
	fixed bool

	// These change under the workspace's inUse and uploading, and the device's placing.
	scope   *device.Scope
	address device.Ptr
	held    int // bytes
	// filled is the points that are valid. user is the run whose witness a slot has.
	filled int
	user   *run
}

// An array is the points of a section's wide variables, which need an MSM, or those of its
// bits, which are only summed. Either is in the file's order. All of H counts as wide.
type array struct {
	block
	section snark.Section
	isBits  bool
	// unused marks B1, which a card does not keep since nearly every run skips it.
	unused       bool
	group        device.Group
	count, chunk int
	// A wide array has a plan for when it is resident, and one for when it is not.
	resident, streamed device.MSMPlan
	subsets            device.SubsetPlan
}

func (a *array) problem(chunk int) device.MSMProblem {
	return device.MSMProblem{Group: a.group, Count: a.count, Chunk: chunk}
}

// heldRange returns the part of the array that has memory on the card.
func (a *array) heldRange() device.PointRange {
	return device.PointRange{Points: a.address, End: a.held / a.group.AffineBytes()}
}

// A shape is what a key would like to have on a card, whatever the card's memory.
type shape struct {
	// A key has either sys and form, or solved.
	sys       *r1cs.System
	form      snark.Form
	solved    *solved.Key
	curve     device.Curve
	logDomain int
	// A witness has witnessBytes, bitCount bit variables, and up to `scalars` for one MSM.
	witnessBytes, bitCount, scalars int
	small                           bool
	needs                           needs
	circuitBytes                    int
	// group is a backend.Placement's.
	group      int
	wide, bits [snark.Sections]array
	witnesses  []block
	// blocks are those that save transfers in a run that skips B1, most valuable first.
	blocks []*block
}

func newShape(card device.Card, t *tuning, req backend.KeyRequest) (*shape, error) {
	s := &shape{}
	measure := s.measureCircuit
	if req.Solved != nil {
		measure = s.measureSolved
	}
	if err := measure(card, req); err != nil {
		return nil, err
	}
	s.small = s.logDomain <= t.smallLogSize
	group := min(t.mostGrouped, t.groupBytes/max(1, s.bitmapBytes()))
	if group > 1 && !s.small && s.bits[snark.L].count >= t.leastGroupedBits && s.witnessBytes < t.hugeWitness {
		s.group = group
	}
	s.sizeWorkspace(t)
	for section := range snark.Sections {
		s.wide[section].init(s, section, false, s.needs.wideChunk)
		s.bits[section].init(s, section, true, s.needs.bitChunk)
	}
	s.rankBlocks(t, max(1, req.Slots))
	return s, s.planPasses(card)
}

// measureCircuit sets the sizes that follow from a compiled system.
func (s *shape) measureCircuit(card device.Card, req backend.KeyRequest) error {
	sys := req.System
	if sys.LogDomain() > device.MaxLogSize || sys.Inputs+sys.Aux > 1<<device.MaxLogSize {
		return fmt.Errorf("%w: the GPU backend takes at most 2^%d constraints and as many variables", device.ErrNoRoom, device.MaxLogSize)
	}
	s.sys, s.form, s.logDomain, s.circuitBytes = sys, req.Form, sys.LogDomain(), circuitBytes(sys, req.Form)
	s.witnessBytes, s.bitCount, s.scalars = sys.WitnessBytes(), sys.Aux, sys.Inputs+sys.WideAux
	s.needs.logSize, s.needs.tables = s.logDomain, ntt.Planner(card).TableBytes(s.curve, s.logDomain)
	s.wide[snark.H].count = req.Form.Points(snark.H, sys)
	for _, section := range querySections {
		s.wide[section].count, s.bits[section].count = query{sys, req.Form, section}.counts()
	}
	return nil
}

// pointSize returns the bytes of one of a section's points.
func (s *shape) pointSize(section snark.Section) int { return groupOf(s.curve, section).AffineBytes() }

func (s *shape) points(section snark.Section) int {
	return s.wide[section].count + s.bits[section].count
}

// bitmapBytes returns the size of a witness's bits on the card.
func (s *shape) bitmapBytes() int { return device.Align((s.bitCount + 63) / 64 * 8) }

func (s *shape) sizeWorkspace(t *tuning) {
	// An MSM's least scratch is a little over 8 bytes a point, and a few buckets. A small one is
	// faster with all its windows in one batch, which takes ten times its scalars.
	const leastScratch, mostForSpeed = 1 << 20, 512 << 20
	n := &s.needs
	n.values = device.PreparedBytes(max(1<<s.logDomain, s.scalars))
	n.scratch = max(n.values, leastScratch, min(10*n.values, mostForSpeed))
	// A chunk is whole points of any group, and aligned.
	const unit = 768
	n.wideChunk = min(t.wideChunkBytes, n.scratch*3/16) / unit * unit
	largest := 0
	for section := range snark.Sections {
		n.piece = max(n.piece, min(t.pieceBytes, s.points(section)*s.pointSize(section)))
		largest = max(largest, s.bits[section].count*s.pointSize(section))
	}
	n.bitChunk = min(t.bitChunkBytes, largest+unit) / unit * unit
	n.bitmaps, n.uploads = max(1, s.group)*s.bitmapBytes(), t.uploads
	if s.small {
		n.uploads = 2
	}
}

// init completes an array that has its count. It is sparse with under an eighth of its section.
func (a *array) init(s *shape, section snark.Section, isBits bool, chunkBytes int) {
	a.section, a.isBits, a.group = section, isBits, groupOf(s.curve, section)
	a.unused = section == snark.B1 && s.solved == nil
	a.chunk = chunkBytes / s.pointSize(section)
	a.wish = wish{bytes: a.count * s.pointSize(section), unit: chunkBytes, reach: cheapToo}
	if a.costly = 8*a.count < s.points(section); a.costly || section == snark.H {
		a.reach = costlyToo
	}
}

// rankBlocks puts first what a partition would otherwise read many times over: its witness,
// and the sparse arrays. H is next, since whole it allows wider windows. The bits are last,
// as a group reads them once.
func (s *shape) rankBlocks(t *tuning, slots int) {
	size := s.witnessBytes
	huge := size >= t.hugeWitness
	if huge {
		slots = min(slots, 2)
	}
	s.witnesses = make([]block, slots)
	var first, sparse, wide, second, bits []*block
	for i := range s.witnesses {
		slot := &s.witnesses[i]
		if slot.wish = (wish{bytes: size, unit: size, reach: costlyToo}); huge && i > 0 {
			slot.reach, second = cheapToo, append(second, slot)
		} else {
			first = append(first, slot)
		}
	}
	for a := range s.arrays() {
		switch {
		case a.count == 0 || a.unused:
		case a.costly:
			sparse = append(sparse, &a.block)
		case a.isBits:
			bits = append(bits, &a.block)
		default:
			wide = append(wide, &a.block)
		}
	}
	s.blocks = slices.Concat(first, sparse, wide, second, bits)
}

// arrays yields them all, by section.
func (s *shape) arrays() iter.Seq[*array] {
	return func(yield func(*array) bool) {
		for section := range snark.Sections {
			if !yield(&s.wide[section]) || !yield(&s.bits[section]) {
				return
			}
		}
	}
}

func (s *shape) planPasses(card device.Card) (err error) {
	for _, section := range querySections {
		a := &s.bits[section]
		if a.subsets, err = msm.Planner(card).PlanSubsets(a.problem(a.chunk), max(1, s.group)); err != nil {
			return device.Classify(card, err)
		}
		s.needs.passScratch = max(s.needs.passScratch, a.subsets.ScratchBytes())
	}
	return nil
}

// planMSMs plans within the scratch. A streamed MSM leaves its end to the ring.
func (s *shape) planMSMs(card device.Card) error {
	planner := msm.Planner(card)
	for section := range snark.Sections {
		a := &s.wide[section]
		plan := planner.PlanMerging
		if section == snark.H { // Its scalars do not repeat.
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

// pointBytes returns the size of all the key's points.
func (s *shape) pointBytes() (bytes int) {
	for a := range s.arrays() {
		bytes += a.bytes
	}
	return bytes
}

// streamedBytes returns what each pass and each run read from the host, if the blocks hold
// so many bytes.
func (s *shape) streamedBytes(held map[*block]int) (perPass, perRun int) {
	for a := range s.arrays() {
		missing := a.bytes - held[&a.block]
		if a.costly && missing > 0 {
			missing = s.points(a.section) * s.pointSize(a.section)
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
