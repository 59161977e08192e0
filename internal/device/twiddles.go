package device

import (
	"math/big"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
)

// MaxLogSize bounds transforms and MSMs, whose indexes must leave room in 32 bits.
const MaxLogSize = 28

// Twiddles serves transforms of both directions, up to some size.
type Twiddles struct{ forward, inverse RootTable }

// twiddleLayout keeps the low table as small as the strided passes allow.
func twiddleLayout(logSize int) (layout RootTable, bytes int) {
	high := min(logSize, 9)
	layout = RootTable{LowBits: logSize - high, HighBits: high}
	return layout, Align((5<<layout.LowBits + 1<<layout.HighBits) * fr.Bytes)
}

// TwiddleBytes returns the memory that NewTwiddles fills.
func TwiddleBytes(logSize int) int {
	_, bytes := twiddleLayout(logSize)
	return 2 * bytes
}

// NewTwiddles enqueues the making of tables for sizes up to 2^logSize.
func NewTwiddles(stream Stream, memory Ptr, logSize int) Twiddles {
	layout, bytes := twiddleLayout(logSize)
	t := Twiddles{layout, layout}
	t.forward.Table, t.inverse.Table = memory, memory.Add(bytes)
	root := RootOfUnity(logSize + 1)
	stream.FillTwiddles(t.forward, root)
	stream.FillTwiddles(t.inverse, *root.Inverse(&root))
	return t
}

// Forward describes the transform from coefficients to bit-reversed values.
func (t Twiddles) Forward(logSize int, coset bool) Transform {
	return Transform{LogSize: logSize, Coset: coset, Twiddles: t.forward}
}

// Inverse describes the way back, which also multiplies by the size.
func (t Twiddles) Inverse(logSize int, coset bool) Transform {
	return Transform{LogSize: logSize, Inverse: true, Coset: coset, Twiddles: t.inverse}
}

// Differentiate enqueues the two transforms that replace the values of P on the
// domain, in natural order, by those of n x P'(x).
func (t Twiddles) Differentiate(stream Stream, values Ptr, logSize int) {
	stream.Differentiate(values, logSize, t.forward, t.inverse)
}

// RootOfUnity returns 7^((r-1)/2^logOrder), the root that Filecoin's keys assume.
func RootOfUnity(logOrder int) fr.Element {
	root := fr.NewElement(7)
	return *root.Exp(root, new(big.Int).Rsh(fr.Modulus(), uint(logOrder)))
}
