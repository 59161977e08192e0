// Package derive computes the derived form of a proving key from the plain one, on a
// card. snark.Derived defines that form.
//
// H' is a DFT of H. Two more DFTs turn H' into W, and a fourth turns H into U. Then
// L' = L + BᵀW + CᵀU. All DFTs run in one array of Jacobian points, the pool, so L + BᵀW
// waits in the request's scratch while U is computed. Points enter and leave the card a
// window at a time: here a window is a range of consecutive points.
package derive

import (
	"context"
	"fmt"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/msm"
)

const (
	pointBytes = 96
	// stackBytes is what the driver takes on each multiprocessor for the tables of a
	// scalar multiplication, which live on the threads' stacks.
	stackBytes = 5 << 20
)

// A derivation is the state of one Run.
type derivation struct {
	backend.DeriveRequest
	shape
	card   device.Card
	stream device.Stream
	buffers
	pinned []byte // a window of encoded points
	check  *checker

	done, total int64 // in the unit of the costs in dft.go
}

// A shape has the sizes of a derivation.
type shape struct {
	rows      int // of the domain
	variables int
	window    int
}

// buffers are addresses on the card.
type buffers struct {
	// pool holds a point for each row, then a window of L, then a batch's spare points.
	pool device.Ptr
	// affine and encoded each hold a window.
	affine, encoded, firstBad               device.Ptr
	coefficients, products, totals, entries device.Ptr
	// scalars and scratch serve the checker's MSMs.
	scalars, scratch device.Ptr
}

// Run is backend.Deriver's Derive, within the given memory of a card. window is the number
// of points that it reads or writes at a time.
func Run(ctx context.Context, card device.Card, memory *device.Memory, window int, req backend.DeriveRequest) error {
	sys := req.System
	if sys.LogDomain() > device.MaxLogSize || sys.Inputs+sys.Aux > 1<<device.MaxLogSize {
		return fmt.Errorf("%w: a card derives keys of at most 2^%d constraints and as many variables", device.ErrNoRoom, device.MaxLogSize)
	}
	d := &derivation{DeriveRequest: req, card: card, shape: shape{rows: 1 << sys.LogDomain(), variables: sys.Inputs + sys.Aux}}
	d.window = min(window, max(d.rows, d.variables))
	scope := memory.NewScope()
	defer scope.Free()
	if err := d.allocate(memory, scope); err != nil {
		return err
	}
	return d.run(ctx)
}

func (d *derivation) allocate(memory *device.Memory, scope *device.Scope) error {
	const leastScratch = 1 << 20
	plan, err := msm.Planner(d.card).Plan(device.MSMProblem{Group: device.G1, Count: d.window}, leastScratch+256*d.window)
	if err != nil {
		return device.Classify(d.card, err)
	}
	_, bytes := d.layOut(0, d.System, plan.ScratchBytes())
	available, err := memory.Available()
	if err != nil {
		return device.Classify(d.card, err)
	}
	if needed := bytes + stackBytes*d.card.Properties().Multiprocessors; needed > available {
		return fmt.Errorf("%w: deriving this key needs %s of GPU %d, and %s is left; free the card, or derive on a larger one and copy the file",
			device.ErrNoRoom, bytesize.Format(int64(needed)), d.card.Properties().Ordinal, bytesize.Format(int64(available)))
	}
	d.buffers, _ = d.layOut(scope.Alloc(bytes), d.System, plan.ScratchBytes())
	d.pinned = scope.Host(d.window * pointBytes)
	d.check = &checker{card: d.card, plan: plan, scalars: device.Values[fr.Element](scope.Host(d.window * fr.Bytes)), results: scope.Host(2 * device.ResultBytes)}
	d.stream = scope.Stream(false)
	d.check.job = device.MSMJob{
		Stream: d.stream, Prepared: d.scalars, Scratch: d.scratch,
		Points:  d.affine,
		Scalars: device.Scalars{A: d.scalars, Count: d.window, AScale: fr.One()},
		Sum:     &device.Sum{},
	}
	return device.Classify(d.card, scope.Err())
}

// layOut places the buffers from base on, and returns their size.
func (s shape) layOut(base device.Ptr, sys *r1cs.System, scratchBytes int) (b buffers, bytes int) {
	p := device.Packer{Next: base}
	terms, partials := s.batchTerms(), s.batchPartials()
	b.pool = p.Take((s.rows + s.window + terms + partials) * device.PoolPointBytes)
	b.affine, b.encoded, b.firstBad = p.Take(s.window*pointBytes), p.Take(s.window*pointBytes), p.Take(4)
	b.coefficients, b.products = p.Take(len(sys.Coefficients)*fr.Bytes), p.Take(terms*productBytes)
	b.totals, b.entries = p.Take((s.window+partials)*totalBytes), p.Take((s.window+terms+partials)*entryBytes)
	b.scalars, b.scratch = p.Take(device.PreparedBytes(s.window)), p.Take(scratchBytes)
	return b, int(p.Next - base)
}

func (d *derivation) run(ctx context.Context) error {
	passes := newPasses(d.System.LogDomain())
	// Each row's point and each variable's goes through a window four times.
	d.total = cost(passes.toH) + cost(passes.toW) + cost(passes.toU) + 4*windowCost*int64(d.rows+d.variables)
	shifted := d.System.ShiftedRows()
	ofH, ofL, err := newIdentities(ctx, d.System, shifted)
	if err != nil {
		return err
	}
	defer ofL.close()
	d.stream.Fill(d.affine, 0, d.window*pointBytes)
	d.stream.Upload(d.coefficients, device.Bytes(d.System.Coefficients))

	if err := d.deriveH(ctx, passes.toH, ofH); err != nil {
		return err
	}
	if err := d.addShareOfB(ctx, passes.toW, shifted, ofL); err != nil {
		return err
	}
	if err := d.addShareOfC(ctx, passes.toU, ofL); err != nil {
		return err
	}
	return d.check.verify(snark.L, d.Source)
}

// deriveH writes H', and leaves it in the pool.
func (d *derivation) deriveH(ctx context.Context, passes []device.DFTPass, identity *identityOfH) error {
	if err := d.transformH(ctx, passes, identity.plain); err != nil {
		return err
	}
	for first := 0; first < d.rows; first += d.window {
		if err := d.write(ctx, first, first, min(d.window, d.rows-first), identity.derived); err != nil {
			return err
		}
	}
	return d.check.verify(snark.H, d.Source)
}

// addShareOfB turns the pool's H' into W, and leaves L + BᵀW in the scratch.
func (d *derivation) addShareOfB(ctx context.Context, passes []device.DFTPass, shifted r1cs.Bitmap, identity *identityOfL) error {
	if err := identity.work.Wait(); err != nil {
		return err
	}
	if err := d.keepRows(ctx, shifted, identity.shareOfB); err != nil {
		return err
	}
	identity.startShareOfC()
	if err := d.transform(ctx, passes); err != nil {
		return err
	}
	return d.push(r1cs.B,
		func(first, count int) error { return d.read(ctx, snark.L, first, count, identity.plain) },
		func(first, count int) error { return d.stash(ctx, first, count) })
}

// addShareOfC adds CᵀU to the points in the scratch, and writes the result, which is L'.
func (d *derivation) addShareOfC(ctx context.Context, passes []device.DFTPass, identity *identityOfL) error {
	if err := identity.work.Wait(); err != nil {
		return err
	}
	if err := d.transformH(ctx, passes, identity.shareOfC); err != nil {
		return err
	}
	return d.push(r1cs.C,
		func(first, count int) error { return d.unstash(ctx, first, count) },
		func(first, count int) error { return d.write(ctx, d.rows, first, count, identity.derived) })
}

// finish waits for the card, and reports the given work as done.
func (d *derivation) finish(ctx context.Context, work int64) error {
	if err := d.stream.Sync(); err != nil {
		return device.Classify(d.card, err)
	}
	if d.done += work; d.Progress != nil {
		d.Progress(d.done, d.total)
	}
	return ctx.Err()
}
