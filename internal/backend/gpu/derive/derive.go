// Package derive computes the derived form of a proving key from the plain one, on a
// card. snark.Derived defines that form.
//
// H' is a DFT of H. Two more DFTs turn H' into W, and a fourth turns H into U. Then
// L' = L + BᵀW + CᵀU. The card works on one array of Jacobian points, the pool, and all else
// waits in the unfinished file. Points enter and leave the card a window at a time: here a
// window is a range of consecutive points.
//
// The rows are cut into as few pieces as let one fit the pool. A DFT's inner levels stay within
// a piece. Its outer levels pair the same row of different pieces, so they stay within a tile,
// which is the same run of rows from every piece. A step takes one piece or tile through the
// pool, and ends in a checkpoint.
package derive

import (
	"context"
	"fmt"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/msm"
)

// A derivation is the state of one Run.
type derivation struct {
	backend.DeriveRequest
	shape
	card   device.Card
	stream device.Stream
	buffers
	// A window of encoded points, and one of scalars.
	pinned        []byte
	pinnedScalars []fr.Element
	checker       checker

	done, total int64 // in the unit of the costs in dft.go
}

// Run is backend.Deriver's Derive, within the given memory of a card. window is the number
// of points that it reads or writes at a time.
func Run(ctx context.Context, card device.Card, memory *device.Memory, window int, req backend.DeriveRequest) error {
	sys := req.System
	if sys.LogDomain() > device.MaxLogSize || sys.Inputs+sys.Aux > 1<<device.MaxLogSize {
		return fmt.Errorf("%w: a card derives keys of at most 2^%d constraints and as many variables", device.ErrNoRoom, device.MaxLogSize)
	}
	available, err := memory.Available()
	if err != nil {
		return device.Classify(card, err)
	}
	d := &derivation{DeriveRequest: req, card: card, shape: newShape(sys, window)}
	from, err := d.cut(card.Properties(), available)
	if err != nil {
		return err
	}
	scope := memory.NewScope()
	defer scope.Free()
	if err := d.allocate(scope); err != nil {
		return device.Classify(card, err)
	}
	return d.run(ctx, from)
}

// cut chooses the pieces, and returns the checkpoint to go on from. It keeps to the file's pieces if
// they fit, and otherwise takes the fewest that do.
func (d *derivation) cut(card device.Properties, available int) (backend.Checkpoint, error) {
	var fitting []shape
	needed := 0
	for s := range d.cuts() {
		if needed = s.vram(d.System, card.Multiprocessors); needed <= available {
			fitting = append(fitting, s)
		}
	}
	if len(fitting) == 0 {
		return backend.Checkpoint{}, fmt.Errorf("%w: deriving this key needs %s of GPU %d, and %s is left; free the card, or derive on a larger one and copy the file",
			device.ErrNoRoom, bytesize.Format(int64(needed)), card.Ordinal, bytesize.Format(int64(available)))
	}
	d.shape = fitting[0]
	from := d.File.Checkpoint()
	same := slices.IndexFunc(fitting, func(s shape) bool { return s.checkpoint(int(from.Steps)) == from })
	switch {
	case from.Complete:
		return from, nil
	case !from.HasWork():
	case same >= 0:
		d.shape = fitting[same]
		return from, nil
	default:
		d.Watcher.Notef("Starting over: %s was begun in pieces that do not fit the %s left on GPU %d",
			d.File.Name(), bytesize.Format(int64(available)), card.Ordinal)
	}
	return d.checkpoint(0), nil
}

func (s shape) checkpoint(steps int) backend.Checkpoint {
	return backend.Checkpoint{Pieces: uint32(s.pieces), Window: uint32(s.window), Steps: uint32(steps)}
}

func (d *derivation) allocate(scope *device.Scope) error {
	plan, err := msm.Planner(d.card).Plan(device.MSMProblem{Group: device.G1, Count: d.window}, d.scratchBytes())
	if err != nil {
		return err
	}
	_, bytes := d.layOut(0, d.System)
	d.buffers, _ = d.layOut(scope.Alloc(bytes), d.System)
	d.pinned, d.pinnedScalars = scope.Host(d.window*pointBytes), device.Values[fr.Element](scope.Host(d.window*fr.Bytes))
	d.checker = checker{plan: plan, results: scope.Host(2 * device.ResultBytes)}
	d.stream = scope.Stream(false)
	return scope.Err()
}

func (d *derivation) run(ctx context.Context, from backend.Checkpoint) error {
	shifted := d.System.ShiftedRows()
	steps := d.steps(shifted, int(from.Steps))
	first := min(int(from.Steps), len(steps))
	if from.Complete {
		first = len(steps)
	}
	d.done, d.total = costOf(steps[:first]), costOf(steps)+d.checkCost()
	if err := d.prepareFile(from); err != nil {
		return err
	}
	ofH, ofL, err := newIdentities(ctx, d.System, shifted)
	if err != nil {
		return err
	}
	defer ofL.close()
	d.stream.Fill(d.affine, 0, d.window*pointBytes)
	d.stream.Upload(d.coefficients, device.Bytes(d.System.Coefficients))

	for i := first; i < len(steps); i++ {
		for _, t := range steps[i] {
			if err := t.run(ctx); err != nil {
				return err
			}
		}
		reached := d.checkpoint(i + 1)
		reached.Complete = i+1 == len(steps)
		if err := d.File.Record(reached); err != nil {
			return err
		}
	}
	return d.check(ctx, ofH, ofL)
}

// prepareFile gives the file its size, and tells the user of it.
func (d *derivation) prepareFile(from backend.Checkpoint) error {
	r := d.regions()
	size := r.end.offset(0)
	if from.Complete {
		size = r.l.offset(d.variables)
	}
	if from.HasWork() {
		d.Watcher.Notef("Going on from %d%%, which was kept in %s", 100*d.done/d.total, d.File.Name())
	} else if err := d.File.Record(from); err != nil { // before the points of any other are touched
		return err
	} else if d.pieces > 1 {
		d.Watcher.Notef("The card takes the key in %d pieces, which needs %s of disk until it is done", d.pieces, bytesize.Format(size))
	}
	return d.File.Resize(size)
}

// finish waits for the card, and reports the given work as done.
func (d *derivation) finish(ctx context.Context, work int64) error {
	if err := d.stream.Sync(); err != nil {
		return device.Classify(d.card, err)
	}
	d.done += work
	d.Watcher.Progress(d.done, d.total)
	return ctx.Err()
}
