package gpu

import (
	"slices"
	"sync"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
)

// The points of a witness's bits are summed in pieces, in any order, into running
// sums that belong to the run's slot. A streamed piece is added for every run
// that is staged and lacks it, so one pass over L, A and B serves all that wait.

// A subsetPiece is a range of the points of a section's bits.
type subsetPiece struct {
	section  snark.Section
	subset   device.Subset // without Points and Bits
	streamed bool
}

// cutSubsets makes one piece of each resident range, and a ring buffer's worth of
// the others.
func (k *key) cutSubsets() {
	for _, section := range querySections {
		points, ranks := &k.points[section][bitPart], k.circuit.bitRanks[section]
		cut := func(first, count int) {
			firstWord := ranks.wordOf(first)
			k.pieces = append(k.pieces, subsetPiece{section, device.Subset{
				Selection: k.circuit.bitScalars[section], First: first, Count: count,
				FirstWord: firstWord, Words: ranks.wordOf(first+count-1) + 1 - firstWord,
			}, first >= points.Resident})
		}
		if points.Resident > 0 {
			cut(0, points.Resident)
		}
		chunk := k.needs.sideChunk / points.Group.AffineBytes()
		for first := points.Resident; first < points.Count; first += chunk {
			cut(first, min(chunk, points.Count-first))
		}
	}
	clear(k.circuit.bitRanks[:])
}

// sumsOffset returns where a section's part begins, in an array that has `each`
// sums for every query. B2 is last, so the offset of snark.Sections is the size.
func sumsOffset(section snark.Section, each int) int {
	offset := int(section-snark.L) * each * device.G1.SumBytes()
	if section > snark.B2 {
		offset += each * (device.G2.SumBytes() - device.G1.SumBytes())
	}
	return offset
}

// A waitingRuns holds a key's runs that are staged and have not begun to compute.
// Its lock guards their subsetProgress.
type waitingRuns struct {
	sync.Mutex
	runs []*run
}

// subsetProgress says what has been enqueued into a run's running sums.
type subsetProgress struct {
	added []bool // by piece; nil until the sums are cleared
	// shared follows the last kernel that another run enqueued for this one.
	shared device.Event
	// offsets are what a halved section's running sums lack of twice its result.
	offsets [snark.Sections]device.Sum
}

func (w *waitingRuns) enter(r *run) {
	w.Lock()
	defer w.Unlock()
	w.runs = append(w.runs, r)
}

// leave waits for the kernels that others have enqueued for the run.
func (w *waitingRuns) leave(r *run) {
	w.Lock()
	w.runs = slices.DeleteFunc(w.runs, func(other *run) bool { return other == r })
	w.Unlock()
	if r.shared != nil {
		if r.shared.Wait() != nil {
			r.added = nil
		}
		r.shared.Free()
		r.shared = nil
	}
}

// clearSums readies the running sums, once.
func (r *run) clearSums(stream device.Stream) {
	if r.added == nil {
		stream.Fill(r.slot.partials, 0, sumsOffset(snark.Sections, r.key.partials))
		r.added = make([]bool, len(r.key.pieces))
	}
}

// lacks reports whether the run needs a piece that it has not been given.
func (r *run) lacks(number int) bool {
	return slices.Contains(r.queries, r.key.pieces[number].section) && (r.added == nil || !r.added[number])
}

// lackingPieces lists the resident or the streamed pieces that are still to add.
func (r *run) lackingPieces(streamed bool) (numbers []int) {
	for i, piece := range r.key.pieces {
		if piece.streamed == streamed && r.lacks(i) {
			numbers = append(numbers, i)
		}
	}
	return numbers
}

func (r *run) residentSubsetSteps() []device.Step {
	main, ws := r.key.device.main, r.key.workspace
	steps := []device.Step{{Issue: func() { r.clearSums(main) }}}
	for _, number := range r.lackingPieces(false) {
		steps = append(steps, device.Step{Issue: func() { r.addPiece(main, ws.mainCounter, number) }})
	}
	return steps
}

func (r *run) addPiece(stream device.Stream, counter device.Ptr, number int) {
	k, piece := r.key, r.key.pieces[number]
	points, subset := &k.points[piece.section][bitPart], piece.subset
	addFor := func(owner *run) {
		subset.Bits, owner.added[number] = owner.bits, true
		partials := owner.slot.partials.Add(sumsOffset(piece.section, k.partials))
		table := &k.tables[piece.section]
		owner.offsets[piece.section] = table.all
		r.trace.Kernels(stream, sectionNames[piece.section]+"-ones", func() {
			if table.Count == 0 {
				stream.AddSubset(points.Group, subset, partials, k.partials, counter)
				return
			}
			// A table is one resident piece. Those come first, while the scratch is idle.
			stream.PackSigns(k.workspace.scratch, subset)
			stream.AddSigned(points.Group, table.SignTable, k.workspace.scratch, partials, k.partials, counter)
		})
	}
	k.workspace.side.Use(stream, &r.trace, points, subset.First, subset.Count, func(address device.Ptr, arrived func()) {
		arrived()
		subset.Points = address
		addFor(r)
		if !piece.streamed {
			return
		}
		k.waiting.Lock()
		defer k.waiting.Unlock()
		for _, other := range k.waiting.runs {
			if !other.lacks(number) {
				continue
			}
			stream.After(other.uploaded)
			other.clearSums(stream)
			addFor(other)
			if other.shared != nil {
				other.shared.Free()
			}
			other.shared = stream.Record()
		}
	})
}

// spreadStreamedSubsets has each step also issue its share of the streamed pieces,
// on the side stream. They take longer to arrive than to add, so they would
// otherwise leave the card idle. A step waits for the share of the last but one,
// which keeps the side stream from falling behind a preemption.
func (r *run) spreadStreamedSubsets(steps []device.Step) {
	d, pieces := r.key.device, r.lackingPieces(true)
	if len(pieces) == 0 {
		return
	}
	total := 0.0
	for _, step := range steps {
		total += step.Cost
	}
	passed, given := 0.0, 0
	for i := range steps {
		passed += steps[i].Cost
		end := min(len(pieces), int(float64(len(pieces))*passed/total)+1)
		share, issue := pieces[given:end], steps[i].Issue
		given = end
		steps[i].Issue = func() {
			if i == 0 {
				follow(d.side, d.main)
			}
			if earlier := r.summed[i%2]; earlier != nil {
				d.main.After(earlier)
				earlier.Free()
			}
			issue()
			for _, number := range share {
				r.addPiece(d.side, r.key.workspace.sideCounter, number)
			}
			r.summed[i%2] = d.side.Record()
		}
	}
}

// subsetTotalStep spoils the running sums, so it is the last step, after which
// nothing can make the run start over.
func (r *run) subsetTotalStep() device.Step {
	k, totals, d := r.key, r.key.workspace.totals, r.key.device
	return device.Step{
		Issue: func() {
			follow(d.main, d.side)
			for _, section := range r.queries {
				partials := r.slot.partials.Add(sumsOffset(section, k.partials))
				r.trace.Kernels(d.main, sectionNames[section]+"-ones", func() {
					d.main.TotalSubset(groupOf(section), totals.Add(sumsOffset(section, 1)), partials, k.partials)
				})
			}
		},
		Result: totals, ResultBytes: sumsOffset(snark.Sections, 1),
		Fold: func(result []byte) {
			for _, section := range r.queries {
				group, total := groupOf(section), result[sumsOffset(section, 1):sumsOffset(section+1, 1)]
				if k.halved[section] {
					twice := r.offsets[section]
					twice.AddPlanes(group, total, 0)
					addHalf(&r.sums[section], group, twice)
				} else {
					r.sums[section].AddPlanes(group, total, 0)
				}
			}
		},
	}
}

// follow makes a stream's later work wait for the leader's earlier work.
func follow(stream, leader device.Stream) {
	event := leader.Record()
	stream.After(event)
	event.Free()
}
