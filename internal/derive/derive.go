// Package derive computes the derived form of a proving key from the plain one, on a
// card. backend.Derived defines that form.
//
// H' is a DFT of H. A second DFT, of -j H[j] / n², gives a point for each row, and those
// are pushed through the matrix C into L. Both DFTs run in one array of Jacobian points,
// the pool, and everything else passes through it a window at a time.
package derive

import (
	"context"
	"errors"
	"fmt"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/bytesize"
	"github.com/kilnzk/kiln/internal/gpuapi"
	"github.com/kilnzk/kiln/internal/gpuwork"
	"github.com/kilnzk/kiln/internal/pippenger"
	"github.com/kilnzk/kiln/internal/r1cs"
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
	stream gpuapi.Stream
	buffers
	staging []byte // a window of encoded points
	check   *checker

	done, total int64 // in the unit of the costs in dft.go
}

// A shape has the sizes of a derivation.
type shape struct {
	rows      int // of the domain
	variables int
	window    int
}

// buffers are places on the card.
type buffers struct {
	// pool holds a point for each row, then a window of L, then a batch's spare points.
	pool gpuapi.Ptr
	// affine and encoded each hold a window.
	affine, encoded, firstBad               gpuapi.Ptr
	coefficients, products, totals, entries gpuapi.Ptr
	// scalars and scratch serve the checker's MSMs.
	scalars, scratch gpuapi.Ptr
}

// Run is backend.Deriver's Derive, within the given memory of a card. window is the number
// of points that it reads or writes at a time.
func Run(ctx context.Context, card gpuapi.Card, memory *gpuwork.Memory, window int, req backend.DeriveRequest) error {
	sys := req.System
	if sys.LogDomain() > gpuwork.MaxLogSize || sys.Inputs+sys.Aux > 1<<gpuwork.MaxLogSize {
		return fmt.Errorf("%w: a card derives keys of at most 2^%d constraints and as many variables", backend.ErrNoRoom, gpuwork.MaxLogSize)
	}
	d := &derivation{DeriveRequest: req, shape: shape{rows: 1 << sys.LogDomain(), variables: sys.Inputs + sys.Aux}}
	d.window = min(window, max(d.rows, d.variables))
	scope := memory.NewScope()
	defer scope.Free()
	if err := d.allocate(card, memory, scope); err != nil {
		return err
	}
	return d.run(ctx)
}

func (d *derivation) allocate(card gpuapi.Card, memory *gpuwork.Memory, scope *gpuwork.Scope) error {
	const leastScratch = 1 << 20
	plan, err := pippenger.NewPlan(card, pippenger.Problem{Group: gpuapi.G1, Count: d.window}, leastScratch+256*d.window)
	if err != nil {
		return cardError(err)
	}
	_, bytes := d.layOut(0, d.System, plan.ScratchBytes)
	available, err := memory.Available()
	if err != nil {
		return cardError(err)
	}
	if needed := bytes + stackBytes*card.Properties().Multiprocessors; needed > available {
		return fmt.Errorf("%w: deriving this key needs %s of GPU %d, and %s is left; free the card, or derive on a larger one and copy the file",
			backend.ErrNoRoom, bytesize.Format(int64(needed)), card.Properties().Ordinal, bytesize.Format(int64(available)))
	}
	d.buffers, _ = d.layOut(scope.Alloc(bytes), d.System, plan.ScratchBytes)
	d.staging = scope.Host(d.window * pointBytes)
	d.check = &checker{scalars: gpuapi.Values[fr.Element](scope.Host(d.window * fr.Bytes)), results: scope.Host(2 * gpuwork.ResultBytes)}
	d.stream = scope.Stream(false)
	d.check.job = pippenger.Job{
		Plan: plan, Stream: d.stream, Prepared: d.scalars, Scratch: d.scratch,
		Points:  &gpuwork.Points{Group: gpuapi.G1, Count: d.window, Resident: d.window, Device: d.affine},
		Scalars: gpuapi.Scalars{A: d.scalars, Count: d.window, AScale: fr.One()},
		Sum:     &pippenger.Sum{},
	}
	return cardError(scope.Err())
}

// layOut places the buffers from base on, and returns their size.
func (s shape) layOut(base gpuapi.Ptr, sys *r1cs.System, scratchBytes int) (b buffers, bytes int) {
	take := func(size int) gpuapi.Ptr {
		address := base.Add(bytes)
		bytes += gpuwork.Align(size)
		return address
	}
	terms, partials := s.batchTerms(), s.batchPartials()
	b.pool = take((s.rows + s.window + terms + partials) * gpuapi.PoolPointBytes)
	b.affine, b.encoded, b.firstBad = take(s.window*pointBytes), take(s.window*pointBytes), take(4)
	b.coefficients, b.products = take(len(sys.Coefficients)*fr.Bytes), take(terms*productBytes)
	b.totals, b.entries = take((s.window+partials)*totalBytes), take((s.window+terms+partials)*entryBytes)
	b.scalars, b.scratch = take(pippenger.PreparedBytes(s.window)), take(scratchBytes)
	return b, bytes
}

func (d *derivation) run(ctx context.Context) error {
	plain, weighted := dftPasses(d.System.LogDomain(), false), dftPasses(d.System.LogDomain(), true)
	d.total = cost(plain) + cost(weighted) + windowCost*int64(3*d.rows+2*d.variables)
	ofH, ofL, err := newIdentities(ctx, d.System)
	if err != nil {
		return err
	}
	defer ofL.close()
	d.stream.Fill(d.affine, 0, d.window*pointBytes)

	if err := d.transformH(ctx, plain, ofH.plain); err != nil {
		return err
	}
	for first := 0; first < d.rows; first += d.window {
		if err := d.write(ctx, first, first, min(d.window, d.rows-first), ofH.derived); err != nil {
			return err
		}
	}
	if err := d.check.verify(backend.H, d.Source); err != nil {
		return err
	}

	if err := ofL.wait(); err != nil {
		return err
	}
	if err := d.transformH(ctx, weighted, ofL.quotient); err != nil {
		return err
	}
	if err := d.pushIntoL(ctx, ofL); err != nil {
		return err
	}
	return d.check.verify(backend.L, d.Source)
}

// finish waits for the card, and counts so much work as done.
func (d *derivation) finish(ctx context.Context, work int64) error {
	if err := d.stream.Sync(); err != nil {
		return cardError(err)
	}
	if d.done += work; d.Progress != nil {
		d.Progress(d.done, d.total)
	}
	return ctx.Err()
}

func cardError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, gpuapi.ErrOutOfMemory):
		return fmt.Errorf("%w: %w", backend.ErrNoRoom, err)
	default:
		return fmt.Errorf("%w: %w", backend.ErrFault, err)
	}
}
