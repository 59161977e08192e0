package keys

import (
	"context"
	"fmt"
	"math/bits"
	"sort"
	"sync/atomic"
	"unsafe"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

// A scalarTable holds a section's scalars for every variable, outside the Go
// heap, and knows which of them have a point. B1's table also serves B2.
type scalarTable struct {
	section snark.Section
	memory  []byte
	inputs  []fr.Element // only those that have a point
	aux     []fr.Element
	dense   r1cs.Bitmap // the aux variables that have a point; nil means all
	rank    []int32     // the set bits of dense before each word
	unread  atomic.Int64
}

// tableBytes returns the size of a table. That of L' is the largest, as it also holds W.
func tableBytes(sys *r1cs.System, derivedL bool) int {
	if derivedL {
		return (shiftOffset(sys) + 1<<sys.LogDomain()) * fr.Bytes
	}
	return (sys.Inputs + sys.Aux) * fr.Bytes
}

func newScalarTable(ctx context.Context, q *qap, trapdoor *snark.Trapdoor, form snark.Form, section snark.Section) (*scalarTable, error) {
	sys, derivedL := q.sys, form.Replaces(section)
	memory, err := hostmem.Alloc(tableBytes(sys, derivedL))
	if err != nil {
		return nil, err
	}
	buf := unsafe.Slice((*fr.Element)(unsafe.Pointer(&memory[0])), len(memory)/fr.Bytes)
	all := buf[:sys.Inputs+sys.Aux]
	t := &scalarTable{section: min(section, snark.B1), memory: memory, aux: all[sys.Inputs:]}
	points := int64(backend.CircuitSpec(sys, form, nil).PointCount(int(section)))
	t.unread.Store(points)

	var w weights
	hasPoint := func(int) bool { return section == snark.A || derivedL }
	switch section {
	case snark.L:
		w = weightsOver(trapdoor, &trapdoor.Delta)
	case snark.A:
		w.of[r1cs.A], t.dense = fr.One(), sys.InA
	case snark.B1:
		t.unread.Add(points) // B2 has as many
		fallthrough
	default:
		w.of[r1cs.B], t.dense, hasPoint = fr.One(), sys.InB, sys.InputInB.Get
	}
	if derivedL {
		err = q.evaluateDerived(ctx, buf, w, &trapdoor.Delta)
	} else {
		err = q.evaluate(ctx, all, w)
	}
	if err != nil {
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

func (t *scalarTable) serves(section snark.Section) bool {
	return t != nil && t.section == min(section, snark.B1)
}

func (t *scalarTable) free() {
	if t != nil {
		hostmem.Free(t.memory)
	}
}

// gather sets dst to the scalars of the section's points from first on.
func (t *scalarTable) gather(dst []fr.Element, first int) error {
	dst = dst[copy(dst, t.inputs[min(first, len(t.inputs)):]):]
	skip := max(first-len(t.inputs), 0)
	if t.section == snark.L {
		for i := range dst {
			if dst[i] = t.aux[skip+i]; dst[i].IsZero() {
				// Its point would be infinity, which bellperson refuses too.
				return snark.BlameKey(computedName, fmt.Errorf("the circuit's private variable %d appears in no constraint", skip+i))
			}
		}
		return nil
	}
	if len(dst) == 0 {
		return nil
	}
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
