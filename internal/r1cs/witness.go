package r1cs

import (
	"unsafe"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
)

// A Witness assigns every variable of a system. It is a view of one buffer, so
// that it reaches a card in one copy.
type Witness struct {
	// Buffer is Wide followed by Bits.
	Buffer []byte
	// Wide holds the inputs, ONE first, then the wide aux variables in order, in
	// Montgomery form.
	Wide []fr.Element
	// Bits has one bit for each aux variable; that of a wide one is zero.
	Bits Bitmap
}

// WitnessBytes returns the size of the buffer behind a witness.
func (s *System) WitnessBytes() int {
	return (s.Inputs+s.WideAux)*fr.Bytes + (s.Aux+63)/64*8
}

// WitnessIn lays a witness over buf, which must be 8-byte aligned and hold
// WitnessBytes. The contents are left as they are.
func (s *System) WitnessIn(buf []byte) *Witness {
	buf = buf[:s.WitnessBytes()]
	w := &Witness{Buffer: buf}
	w.Wide = unsafe.Slice((*fr.Element)(unsafe.Pointer(&buf[0])), s.Inputs+s.WideAux)
	if rest := buf[len(w.Wide)*fr.Bytes:]; len(rest) > 0 {
		w.Bits = unsafe.Slice((*uint64)(unsafe.Pointer(&rest[0])), len(rest)/8)
	}
	return w
}
