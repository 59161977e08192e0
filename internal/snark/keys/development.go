package keys

import (
	"context"
	"fmt"
	"sync"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/snark/derivative"
)

// Development returns the insecure key for sys from the public trapdoor. It
// computes the verifying key now, and the other points when they are read.
func Development(ctx context.Context, sys *r1cs.System) (*ProvingKey, error) {
	if sys.Inputs > snark.MaxInputs {
		return nil, fmt.Errorf("the circuit has %d inputs, and the limit is %d", sys.Inputs, snark.MaxInputs)
	}
	t := snark.DevelopmentTrapdoor()
	q, err := newQAP(sys, t.Tau)
	if err != nil {
		return nil, err
	}
	inputs := make([]fr.Element, sys.Inputs)
	if err := q.evaluate(ctx, inputs, weightsOver(&t, &t.Gamma)); err != nil {
		return nil, err
	}
	vk, err := snark.NewVerifyingKey(&t, inputs)
	if err != nil {
		return nil, err
	}
	return &ProvingKey{sys: sys, vk: vk}, nil
}

// weightsOver returns the weights of (β·u + α·v + w) / divisor.
func weightsOver(t *snark.Trapdoor, divisor *fr.Element) (w weights) {
	w.of[r1cs.C].Inverse(divisor)
	w.of[r1cs.A].Mul(&t.Beta, &w.of[r1cs.C])
	w.of[r1cs.B].Mul(&t.Alpha, &w.of[r1cs.C])
	return w
}

// A computedSource yields a development key's points: it computes their
// discrete logarithms and has a device multiply them. It holds the scalars of
// one section at a time, and only until that section has been read.
type computedSource struct {
	trapdoor   snark.Trapdoor
	form       snark.Form
	qap        *qap
	multiplier snark.Multiplier
	release    func()    // returns the host memory reserved for a table
	buffers    sync.Pool // of *[]fr.Element

	mu    sync.RWMutex
	table *scalarTable
}

// newComputedSource calls release when the source is closed, or at once if it fails.
func newComputedSource(sys *r1cs.System, form snark.Form, dev backend.Device, release func()) (frontend.Reader, error) {
	s := &computedSource{trapdoor: snark.DevelopmentTrapdoor(), form: form, release: release}
	s.buffers.New = func() any { return new([]fr.Element) }
	var err error
	if s.qap, err = newQAP(sys, s.trapdoor.Tau); err == nil {
		s.multiplier, err = dev.NewMultiplier()
	}
	if err != nil {
		s.release()
		return nil, err
	}
	return s, nil
}

// scalarBytes returns the most host memory that a computedSource holds.
func scalarBytes(sys *r1cs.System, form snark.Form) int64 {
	if form == snark.Derived {
		return int64(tableBytes(sys, true) + derivative.HeapBytes(1<<sys.LogDomain()))
	}
	return int64(tableBytes(sys, false))
}

func (s *computedSource) Name(int) string { return computedName }

func (s *computedSource) Identity() string { return "" }

func (s *computedSource) Close() error {
	s.dropTable()
	s.release()
	return s.multiplier.Close()
}

func (s *computedSource) ReadPoints(ctx context.Context, query, first int, dst []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	section := snark.Section(query)
	n := len(dst) / section.PointBytes()
	buffer := s.buffers.Get().(*[]fr.Element)
	defer s.buffers.Put(buffer)
	if len(*buffer) < n {
		*buffer = make([]fr.Element, n)
	}
	scalars := (*buffer)[:n]
	switch {
	case section != snark.H:
		if err := s.variableScalars(ctx, scalars, section, first); err != nil {
			return err
		}
	case s.form == snark.Derived:
		s.qap.derivedQuotient(scalars, first, &s.trapdoor.Delta)
	default:
		s.quotientScalars(scalars, first)
	}
	return s.multiplier.Multiply(section, scalars, dst)
}

// quotientScalars sets dst to τⁱ(τⁿ − 1)/δ for i from first on.
func (s *computedSource) quotientScalars(dst []fr.Element, first int) {
	x := power(s.trapdoor.Tau, first)
	x.Mul(&x, &s.qap.vanishing).Div(&x, &s.trapdoor.Delta)
	for i := range dst {
		dst[i] = x
		x.Mul(&x, &s.trapdoor.Tau)
	}
}

// variableScalars copies scalars of any section but H to dst.
func (s *computedSource) variableScalars(ctx context.Context, dst []fr.Element, section snark.Section, first int) error {
	for {
		done, last, err := s.gather(dst, section, first)
		if last {
			s.dropTable()
		}
		if done {
			return err
		}
		if err := s.makeTable(ctx, section); err != nil {
			return err
		}
	}
}

// gather copies from the table, if there is one for the section, and reports
// whether these were the last scalars that it is needed for.
func (s *computedSource) gather(dst []fr.Element, section snark.Section, first int) (done, last bool, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if !s.table.serves(section) {
		return false, false, nil
	}
	err = s.table.gather(dst, first)
	return true, s.table.unread.Add(-int64(len(dst))) <= 0, err
}

func (s *computedSource) makeTable(ctx context.Context, section snark.Section) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.table.serves(section) {
		s.table.free()
		s.table, err = newScalarTable(ctx, s.qap, &s.trapdoor, s.form, section)
	}
	return err
}

func (s *computedSource) dropTable() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.table.free()
	s.table = nil
}
