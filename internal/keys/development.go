package keys

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"sort"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/hostmem"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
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
	w[r1cs.C].Inverse(divisor)
	w[r1cs.A].Mul(&t.Beta, &w[r1cs.C])
	w[r1cs.B].Mul(&t.Alpha, &w[r1cs.C])
	return w
}

// A computedSource yields a development key's points: it computes their
// discrete logarithms and has a device multiply them. It holds the scalars of
// one section at a time, and only until that section has been read.
type computedSource struct {
	trapdoor   snark.Trapdoor
	qap        *qap
	multiplier backend.Multiplier
	release    func()    // returns the host memory reserved for a table
	buffers    sync.Pool // of *[]fr.Element

	mu    sync.RWMutex
	table *scalarTable
}

func newComputedSource(sys *r1cs.System, dev backend.Device, reserve reserver) (source, error) {
	s := &computedSource{trapdoor: snark.DevelopmentTrapdoor(), release: func() {}}
	s.buffers.New = func() any { return new([]fr.Element) }
	var err error
	if s.qap, err = newQAP(sys, s.trapdoor.Tau); err != nil {
		return nil, err
	}
	if reserve != nil {
		if s.release, err = reserve(int64(tableBytes(sys))); err != nil {
			return nil, err
		}
	}
	if s.multiplier, err = dev.NewMultiplier(); err != nil {
		s.release()
		return nil, err
	}
	return s, nil
}

func (s *computedSource) Name() string { return computedName }

func (s *computedSource) Close() error {
	s.dropTable()
	s.release()
	return s.multiplier.Close()
}

func (s *computedSource) ReadPoints(ctx context.Context, section backend.Section, first int, dst []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	n := len(dst) / section.PointBytes()
	buffer := s.buffers.Get().(*[]fr.Element)
	defer s.buffers.Put(buffer)
	if len(*buffer) < n {
		*buffer = make([]fr.Element, n)
	}
	scalars := (*buffer)[:n]
	if section == backend.H {
		s.quotientScalars(scalars, first)
	} else if err := s.variableScalars(ctx, scalars, section, first); err != nil {
		return err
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
func (s *computedSource) variableScalars(ctx context.Context, dst []fr.Element, section backend.Section, first int) error {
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
func (s *computedSource) gather(dst []fr.Element, section backend.Section, first int) (done, last bool, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if !s.table.serves(section) {
		return false, false, nil
	}
	err = s.table.gather(dst, first)
	return true, s.table.unread.Add(-int64(len(dst))) <= 0, err
}

func (s *computedSource) makeTable(ctx context.Context, section backend.Section) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.table.serves(section) {
		s.table.free()
		s.table, err = newScalarTable(ctx, s.qap, &s.trapdoor, section)
	}
	return err
}

func (s *computedSource) dropTable() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.table.free()
	s.table = nil
}

// A scalarTable holds a section's scalars for every variable, outside the Go
// heap, and knows which of them have a point. B1's table also serves B2.
type scalarTable struct {
	section backend.Section
	memory  []byte
	inputs  []fr.Element // only those that have a point
	aux     []fr.Element
	dense   r1cs.Bitmap // the aux variables that have a point; nil means all
	rank    []int32     // the set bits of dense before each word
	unread  atomic.Int64
}

func tableBytes(sys *r1cs.System) int { return (sys.Inputs + sys.Aux) * fr.Bytes }

func newScalarTable(ctx context.Context, q *qap, trapdoor *snark.Trapdoor, section backend.Section) (*scalarTable, error) {
	sys := q.sys
	memory, err := hostmem.Alloc(tableBytes(sys))
	if err != nil {
		return nil, err
	}
	all := unsafe.Slice((*fr.Element)(unsafe.Pointer(&memory[0])), sys.Inputs+sys.Aux)
	t := &scalarTable{section: min(section, backend.B1), memory: memory, aux: all[sys.Inputs:]}
	t.unread.Store(int64(section.Points(sys)))

	var w weights
	hasPoint := func(int) bool { return section == backend.A }
	switch section {
	case backend.L:
		w = weightsOver(trapdoor, &trapdoor.Delta)
	case backend.A:
		w[r1cs.A], t.dense = fr.One(), sys.InA
	case backend.B1:
		t.unread.Add(int64(backend.B2.Points(sys)))
		fallthrough
	default:
		w[r1cs.B], t.dense, hasPoint = fr.One(), sys.InB, sys.InputInB.Get
	}
	if err := q.evaluate(ctx, all, w); err != nil {
		t.free()
		return nil, err
	}
	for i := range sys.Inputs {
		if hasPoint(i) {
			t.inputs = append(t.inputs, all[i])
		}
	}
	t.rank = make([]int32, len(t.dense))
	for i := 1; i < len(t.dense); i++ {
		t.rank[i] = t.rank[i-1] + int32(bits.OnesCount64(t.dense[i-1]))
	}
	return t, nil
}

func (t *scalarTable) serves(section backend.Section) bool {
	return t != nil && t.section == min(section, backend.B1)
}

func (t *scalarTable) free() {
	if t != nil {
		hostmem.Free(t.memory)
	}
}

// errUnconstrained is bellperson's refusal too: such a variable's point in L
// would be infinity, which a key cannot hold.
var errUnconstrained = errors.New("appears in no constraint")

// gather sets dst to the scalars of the section's points from first on.
func (t *scalarTable) gather(dst []fr.Element, first int) error {
	if t.section == backend.L {
		for i := range dst {
			if dst[i] = t.aux[first+i]; dst[i].IsZero() {
				return fmt.Errorf("private variable %d %w", first+i, errUnconstrained)
			}
		}
		return nil
	}
	dst = dst[copy(dst, t.inputs[min(first, len(t.inputs)):]):]
	if len(dst) == 0 {
		return nil
	}
	skip := max(first-len(t.inputs), 0)
	word := sort.Search(len(t.rank), func(i int) bool { return int(t.rank[i]) > skip }) - 1
	for i := int(t.rank[word]) - skip; i < len(dst); word++ {
		for set := t.dense[word]; set != 0 && i < len(dst); set &= set - 1 {
			if i >= 0 {
				dst[i] = t.aux[word*64+bits.TrailingZeros64(set)]
			}
			i++
		}
	}
	return nil
}
