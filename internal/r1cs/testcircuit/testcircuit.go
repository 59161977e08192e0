// Package testcircuit makes small seeded circuits for tests of keys and backends.
package testcircuit

import (
	"math/rand/v2"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/synth"
)

// A Sample is a circuit and a witness that satisfies it.
type Sample struct {
	Circuit *synth.Circuit
	System  *r1cs.System
	Witness *r1cs.Witness
	Inputs  []fr.Element // without ONE
}

// New returns a circuit of about 30 rows a pass, with values that depend on the
// seed. It has every kind of reference, wide values that are zero, one and −1,
// and inputs and variables both inside and outside the densities.
func New(t testing.TB, passes int, seed uint64) Sample {
	return Build(t, func(b *synth.Builder) {
		random := rand.New(rand.NewPCG(seed, 0))
		public, private, flag := b.Input(Scalar(random)), b.Num(Scalar(random)), b.Bit(seed%2 == 1)
		results := b.Map("pass", passes, func(b *synth.Builder, i int) synth.Num {
			random := rand.New(rand.NewPCG(seed, uint64(i)+1))
			bits := []synth.Bit{flag}
			for range 7 {
				bit := b.Bit(random.IntN(2) == 1)
				bits = append(bits, bit, b.Xor(bit, flag), b.And(bit, bits[len(bits)-1].Not()))
			}
			var special fr.Element
			special.SetInt64(int64(i%3 - 1))
			x := b.Mul(b.Add(b.Pack(bits), private), public)
			y := b.Linear(synth.Sum{x.Times(fr.NewElement(7)), b.Num(special).Term().Neg(), synth.Constant(fr.NewElement(5))})
			b.Inputize(y)
			return b.Mul(y, private)
		})
		b.Inputize(b.Mul(results[0], results[passes-1]))
	})
}

// Build compiles and assigns a definition.
func Build(t testing.TB, define synth.Definition) Sample {
	t.Helper()
	circuit, err := synth.Compile(define)
	require.NoError(t, err)
	w, err := circuit.Assign(t.Context(), define, synth.AssignOptions{})
	require.NoError(t, err)
	require.NoError(t, circuit.Check(t.Context(), w))
	return Sample{circuit, (*r1cs.Handle)(circuit).System(), (*r1cs.WitnessHandle)(w).Witness(), w.PublicInputs()}
}

// Scalar returns a random field element.
func Scalar(random *rand.Rand) (x fr.Element) {
	var b [2 * fr.Bytes]byte
	for i := range b {
		b[i] = byte(random.Uint32())
	}
	return *x.SetBytes(b[:])
}
