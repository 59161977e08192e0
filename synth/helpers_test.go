package synth

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/r1cs"
)

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func randomElement(rng *rand.Rand) fr.Element {
	return fr.Element{rng.Uint64(), rng.Uint64(), rng.Uint64(), rng.Uint64() >> 2}
}

func mustCompile(t testing.TB, define Definition) *Circuit {
	t.Helper()
	c, err := Compile(define)
	require.NoError(t, err)
	return c
}

// mustAssign fills a dirty buffer.
func mustAssign(t testing.TB, c *Circuit, define Definition, parallelism int) *Witness {
	t.Helper()
	dirty := bytes.Repeat([]byte{0xff}, c.WitnessBytes())
	w, err := c.Assign(t.Context(), define, AssignOptions{Buffer: dirty, Parallelism: parallelism})
	require.NoError(t, err)
	return w
}

func mustSatisfy(t testing.TB, define Definition) (*Circuit, *Witness) {
	t.Helper()
	c := mustCompile(t, define)
	w := mustAssign(t, c, define, 0)
	require.NoError(t, c.Check(t.Context(), w))
	return c, w
}

func mustDigest(t testing.TB, c *Circuit) string {
	t.Helper()
	digest, err := c.Digest(t.Context())
	require.NoError(t, err)
	return digest
}

func raw(w *Witness) *r1cs.Witness { return (*r1cs.WitnessHandle)(w).Witness() }

// requireRigid checks that a change to any one variable breaks a constraint.
func requireRigid(t *testing.T, c *Circuit, w *Witness) {
	t.Helper()
	values, one := raw(w), fr.One()
	for slot := 1; slot < len(values.Wide); slot++ {
		values.Wide[slot].Add(&values.Wide[slot], &one)
		require.Error(t, c.Check(t.Context(), w), "slot %d is free", slot)
		values.Wide[slot].Sub(&values.Wide[slot], &one)
	}
	for i := range c.Stats().Aux {
		if !c.system().IsWide.Get(i) {
			values.Bits[i/64] ^= 1 << (i % 64)
			require.Error(t, c.Check(t.Context(), w), "bit %d is free", i)
			values.Bits[i/64] ^= 1 << (i % 64)
		}
	}
}

// bitForms is the number of forms that bitOfForm takes.
const bitForms = 3

// bitOfForm returns a constant, a variable or a negated variable with the value.
func bitOfForm(b *Builder, form int, value bool) Bit {
	switch form {
	case 0:
		return ConstantBit(value)
	case 1:
		return b.Bit(value)
	}
	return b.Bit(!value).Not()
}
