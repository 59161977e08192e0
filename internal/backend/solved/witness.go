package solved

import (
	"bytes"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
)

// A Witness is the scalars of one proof. It is a view of one buffer, so that it reaches a card
// in one copy.
type Witness struct {
	// Wires has one for each wire, and Committed one for each point of Key.Knowledge.
	Wires, Committed []byte
	// A, B and C have one for each row, and a·b = c.
	A, B, C []byte

	buffer []byte
}

// Bytes returns the whole buffer: Wires, Committed, A, B and C.
func (w *Witness) Bytes() []byte { return w.buffer }

// WitnessBytes returns the size of the buffer behind a witness.
func (k *Key) WitnessBytes() int {
	return (k.Wires + k.Points(Knowledge) + 3*k.Rows) * device.ScalarBytes
}

// WitnessIn lays a witness over buf, which must be 8-byte aligned and hold WitnessBytes. The
// contents are left as they are.
func (k *Key) WitnessIn(buf []byte) *Witness {
	w := &Witness{buffer: buf[:k.WitnessBytes()]}
	take := func(scalars int) (part []byte) {
		size := scalars * device.ScalarBytes
		part, buf = buf[:size:size], buf[size:]
		return part
	}
	w.Wires, w.Committed = take(k.Wires), take(k.Points(Knowledge))
	w.A, w.B, w.C = take(k.Rows), take(k.Rows), take(k.Rows)
	return w
}

// Sums are a proof's multi-scalar products, one point each, before the key's α, β and δ and
// the blinding are added.
type Sums struct{ H, L, A, B2, Knowledge []byte }

// Sums converts a device's result for each section.
func (k *Key) Sums(sums *[snark.Sections]device.Sum) Sums {
	sum := func(section snark.Section) []byte { return sums[section].Affine(k.Group(section)) }
	return Sums{H: sum(snark.H), L: sum(snark.L), A: sum(snark.A), B2: sum(snark.B2), Knowledge: sum(Knowledge)}
}

// Equal compares the sums as points.
func (s *Sums) Equal(other *Sums) bool {
	return bytes.Equal(s.H, other.H) && bytes.Equal(s.L, other.L) && bytes.Equal(s.A, other.A) &&
		bytes.Equal(s.B2, other.B2) && bytes.Equal(s.Knowledge, other.Knowledge)
}
