package gpu

import (
	"fmt"
	"math"
	"slices"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/gpu/drivers"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// arrays are a key's points: each section's wide part, then its bits. All of H
// counts as wide.
type arrays [snark.Sections][2]device.Points

const (
	widePart = iota
	bitPart
)

// each visits the arrays in a fixed order.
func (a *arrays) each(visit func(section snark.Section, part int, points *device.Points)) {
	for section := range a {
		for part := range a[section] {
			visit(snark.Section(section), part, &a[section][part])
		}
	}
}

func (a *arrays) bytes() (resident, streamed int) {
	a.each(func(_ snark.Section, _ int, p *device.Points) {
		resident += p.Resident * p.Group.AffineBytes()
		streamed += (p.Count - p.Resident) * p.Group.AffineBytes()
	})
	return resident, streamed
}

// A placement is the memory plan of one key on one card.
type placement struct {
	sys       *r1cs.System
	form      snark.Form
	workspace *workspace
	needs     needs
	points    arrays
	plans     [snark.Sections]device.MSMPlan
	// slots is the number of runs that may exist, and partials the number of running
	// sums that each has for a query's bits.
	slots, partials int
	// hostWitness has kernels read the witness from pinned host memory.
	hostWitness  bool
	circuitBytes int
	// tupleSize is that of the sign tables, or zero, and extraBytes what they add.
	tupleSize, extraBytes int
	// lenders are the keys that must undo their sign tables for this one to fit.
	lenders []*key
}

func (p *placement) deviceBytes() int {
	resident, _ := p.points.bytes()
	slotBytes := sumsOffset(snark.Sections, p.partials)
	if !p.hostWitness {
		slotBytes += p.sys.WitnessBytes()
	}
	return resident + p.extraBytes + p.circuitBytes + p.slots*slotBytes + p.workspace.growth(p.needs)
}

func (p *placement) report(shared bool) backend.Placement {
	usual := p.points
	clear(usual[snark.B1][:])
	_, streamed := usual.bytes()
	report := backend.Placement{Form: p.form, DeviceBytes: int64(p.deviceBytes()), StreamedBytes: int64(streamed), SharesHost: shared}
	if _, onHost := p.points.bytes(); !shared {
		report.HostBytes = int64(onHost)
	}
	return report
}

// place chooses the fastest placement that fits, as if no key had sign tables, and
// then its own tables. The caller holds d.placing.
func (d *cudaDevice) place(req backend.KeyRequest) (*placement, error) {
	sys := req.System
	if sys.LogDomain() > device.MaxLogSize || sys.Inputs+sys.Aux > 1<<device.MaxLogSize {
		return nil, fmt.Errorf("%w: the GPU backend takes at most 2^%d constraints and as many variables", device.ErrNoRoom, device.MaxLogSize)
	}
	available, err := d.memory.Available()
	if err != nil {
		return nil, d.classify(err)
	}
	inTables := 0
	for _, k := range d.tabled {
		inTables += k.extraBytes
	}
	p := d.residentPlacement(sys, req.Form, req.Slots)
	if err := d.fit(p, available+inTables); err != nil {
		return nil, err
	}

	spare, _ := d.allowance(p, available)
	free := spare - p.deviceBytes()
	if _, streamed := p.points.bytes(); streamed == 0 && !p.hostWitness {
		d.chooseTuples(p, free)
	}
	for _, k := range slices.Backward(d.tabled) {
		if free < 0 {
			p.lenders, free = append(p.lenders, k), free+k.extraBytes
		}
	}
	return p, nil
}

// allowance says how much of the available memory a key may have. What only speeds
// things up stays within spare; what is essential may take room.
func (d *cudaDevice) allowance(p *placement, available int) (spare, room int) {
	room = available - d.loaderBytes(p.sys)
	if p.workspace == &d.large {
		return min(room, available-d.tuning.reserve), room
	}
	return room, room
}

// fit plans a resident placement's MSMs, and streams what the memory cannot hold.
func (d *cudaDevice) fit(p *placement, available int) error {
	spare, room := d.allowance(p, available)
	leastScratch := p.needs.scratch
	for _, scratch := range []int{math.MaxInt, leastScratch} {
		if err := d.planMSMs(p, scratch); err != nil {
			return d.classify(err)
		}
		if p.deviceBytes() <= spare {
			return nil
		}
		p.needs.scratch = leastScratch
	}
	if !d.stream(p, spare, room) {
		return fmt.Errorf("%w: the circuit needs %s of GPU %d, and %s is left; raise the VRAM limit, or free the card",
			device.ErrNoRoom, bytesize.Format(int64(p.deviceBytes()+available-room)), d.info.Ordinal, bytesize.Format(int64(available)))
	}
	return d.classify(d.planMSMs(p, max(leastScratch, p.workspace.size.scratch)))
}

// residentPlacement has everything on the card, and as yet no plans.
func (d *cudaDevice) residentPlacement(sys *r1cs.System, form snark.Form, slots int) *placement {
	p := &placement{sys: sys, form: form, workspace: &d.large, slots: max(1, slots), circuitBytes: circuitBytes(sys, form)}
	if sys.LogDomain() <= d.tuning.smallLogSize {
		p.workspace = &d.small
	}
	if sys.WitnessBytes() >= d.tuning.largeWitness {
		p.slots = min(p.slots, 2)
	}
	p.points[snark.H][widePart].Count = form.Points(snark.H, sys)
	for _, section := range querySections {
		p.points[section][widePart].Count, p.points[section][bitPart].Count = query{sys, form, section}.counts()
	}
	p.points.each(func(section snark.Section, _ int, points *device.Points) {
		points.Group, points.Resident = groupOf(section), points.Count
	})

	// An MSM's least scratch is a little over 8 bytes a point, and a few buckets.
	const leastBucketBytes = 1 << 20
	vector := device.PreparedBytes(max(1<<sys.LogDomain(), sys.Inputs+sys.WideAux))
	p.needs = needs{
		logSize: sys.LogDomain(), tables: drivers.NTT(d.card).TableBytes(sys.LogDomain()),
		values: vector, scratch: max(vector, leastBucketBytes, device.SignBytes(sys.Aux)),
	}
	// Running sums come in blocks of 128, three to a multiprocessor at most.
	p.partials = 128 * min(3*d.card.Properties().Multiprocessors, sys.Aux/(128*128)+1)
	return p
}

// stream cuts the placement down to the workspace and one witness, if that, and
// spends what is left on points. It reports whether the placement fits.
func (d *cudaDevice) stream(p *placement, spare, room int) bool {
	var largest [2]int
	p.points.each(func(_ snark.Section, part int, points *device.Points) {
		points.Resident = 0
		largest[part] = max(largest[part], points.Count*points.Group.AffineBytes())
	})
	p.needs.sideChunk = min(d.tuning.subsetChunkBytes, largest[bitPart])
	for _, chunk := range d.tuning.chunkBytes {
		if p.needs.mainChunk = min(chunk, largest[widePart]); p.deviceBytes() <= spare {
			break
		}
	}
	for p.slots > 1 && p.deviceBytes() > room {
		p.slots--
	}
	p.hostWitness = p.deviceBytes() > room
	if p.deviceBytes() > room {
		return false
	}

	// Small wide parts come first, as they are cheap to keep and dear to stream. H is
	// next, since whole it allows wider windows. B1 is last, as few runs read it.
	left := max(0, spare-p.deviceBytes())
	keep := func(points *device.Points, unitBytes int) {
		size := points.Group.AffineBytes()
		if points.Resident > 0 {
			return
		}
		if points.Resident = points.Count; points.Count*size > left {
			points.Resident = left / unitBytes * (unitBytes / size)
		}
		left -= points.Resident * size
	}
	h := &p.points[snark.H][widePart]
	for _, section := range usualQueries {
		if points := &p.points[section][widePart]; points.Count < h.Count/8 {
			keep(points, p.needs.mainChunk)
		}
	}
	keep(h, p.needs.mainChunk)
	for _, sections := range [][]snark.Section{usualQueries, {snark.B1}} {
		for _, section := range sections {
			keep(&p.points[section][widePart], p.needs.mainChunk)
		}
		for _, section := range sections {
			keep(&p.points[section][bitPart], groupOf(section).AffineBytes())
		}
	}
	return true
}

// planMSMs plans within the given scratch, and raises the needs to what the plans take.
func (d *cudaDevice) planMSMs(p *placement, scratch int) error {
	for section := range snark.Sections {
		points := &p.points[section][widePart]
		problem := device.MSMProblem{Group: points.Group, Count: points.Count}
		if points.Resident < points.Count {
			problem.Chunk = p.needs.mainChunk / points.Group.AffineBytes()
		}
		plan, err := drivers.MSM(d.card).Plan(problem, scratch)
		if err != nil {
			return err
		}
		p.plans[section] = plan
		p.needs.scratch = max(p.needs.scratch, plan.ScratchBytes())
	}
	return nil
}

func (d *cudaDevice) PlanKey(req backend.KeyRequest) (backend.Placement, error) {
	d.placing.Lock()
	defer d.placing.Unlock()
	p, err := d.place(req)
	if err != nil {
		return backend.Placement{}, err
	}
	return p.report(peerStore(req.Peers, p) != nil), nil
}
