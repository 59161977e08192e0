package r1cs

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"golang.org/x/sync/errgroup"
)

// Evaluate writes A·w, B·w and C·w to the first Rows elements of a, b and c,
// using every core.
func (s *System) Evaluate(ctx context.Context, w *Witness, a, b, c []fr.Element) error {
	return s.inParallel(ctx, func(in *Instance, from, to int) {
		for matrix, out := range [...][]fr.Element{A: a, B: b, C: c} {
			for row := from; row < to; row++ {
				out[in.FirstRow+row] = s.evaluateRow(w, in, matrix, row)
			}
		}
	})
}

// FirstUnsatisfied returns the first row that w breaks, or Rows if there is none. It uses every core, and
// fails if w is malformed or ctx ends.
func (s *System) FirstUnsatisfied(ctx context.Context, w *Witness) (int, error) {
	if err := s.checkLayout(w); err != nil {
		return 0, err
	}
	var mu sync.Mutex
	firstBad := s.Rows
	err := s.inParallel(ctx, func(in *Instance, from, to int) {
		for row := from; row < to; row++ {
			a, b, c := s.evaluateRow(w, in, A, row), s.evaluateRow(w, in, B, row), s.evaluateRow(w, in, C, row)
			if !a.Mul(&a, &b).Equal(&c) {
				mu.Lock()
				firstBad = min(firstBad, in.FirstRow+row)
				mu.Unlock()
				return
			}
		}
	})
	return firstBad, err
}

// checkLayout finds the faults in a witness that break no constraint, but make its
// proof invalid.
func (s *System) checkLayout(w *Witness) error {
	if len(w.Wide) != s.Inputs+s.WideAux || len(w.Bits) != len(s.IsWide) {
		return errors.New("the witness has the size of another circuit")
	}
	if !w.Wide[0].IsOne() {
		return errors.New("the witness does not start with the constant one")
	}
	for i, word := range w.Bits {
		if word&s.IsWide[i] != 0 || (i == s.Aux/64 && word>>(s.Aux%64) != 0) {
			return fmt.Errorf("word %d of the witness has a bit set that belongs to no boolean variable", i)
		}
	}
	return nil
}

func (s *System) evaluateRow(w *Witness, in *Instance, matrix, row int) fr.Element {
	var sum, product fr.Element
	for _, term := range s.Blocks[in.Block].Matrices[matrix].Row(row) {
		coefficient := &s.Coefficients[term.Coefficient]
		switch ref := in.Resolve(term.Ref); {
		case ref.Kind() == Bit:
			if w.Bits.Get(ref.Index()) {
				sum.Add(&sum, coefficient)
			}
		case term.Ref == One:
			sum.Add(&sum, coefficient)
		case term.Coefficient == 0:
			sum.Add(&sum, &w.Wide[ref.Index()])
		default:
			sum.Add(&sum, product.Mul(coefficient, &w.Wide[ref.Index()]))
		}
	}
	return sum
}

// inParallel calls visit on ranges of block rows that cover every instance.
func (s *System) inParallel(ctx context.Context, visit func(in *Instance, from, to int)) error {
	const rowsPerTask = 1 << 13
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range s.Instances {
		in := &s.Instances[i]
		rows := s.Blocks[in.Block].Rows
		for from := 0; from < rows && ctx.Err() == nil; from += rowsPerTask {
			group.Go(func() error {
				visit(in, from, min(from+rowsPerTask, rows))
				return nil
			})
		}
	}
	_ = group.Wait() // no task fails
	return ctx.Err()
}
