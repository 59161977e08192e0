package backend_test

import (
	"math/big"
	"testing"

	"github.com/consensys/gnark-crypto/ecc"
	blsfp "github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	bn254fp "github.com/consensys/gnark-crypto/ecc/bn254/fp"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/backendtest"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
)

func TestCheckAcceptsEveryEdge(t *testing.T) {
	for _, curve := range device.Curves {
		for name, shape := range backendtest.Edges {
			require.NoError(t, backend.Check(t.Context(), backendtest.New(curve, shape).KeySpec), "%v: %s", curve, name)
		}
	}
}

func TestCheckNamesTheDamage(t *testing.T) {
	moduli := map[ecc.ID]*big.Int{ecc.BLS12_381: blsfp.Modulus(), ecc.BN254: bn254fp.Modulus()}
	for want, damage := range map[string]func(*frontend.KeySpec){
		"domain of 2^40":                    func(k *frontend.KeySpec) { k.LogDomain = 40 },
		"cannot hold 9 constraints":         func(k *frontend.KeySpec) { k.Rows = 9 },
		"has 6 points, and needs 7":         func(k *frontend.KeySpec) { k.Memory[0] = k.Memory[0][k.PointBytes(0):] },
		"query a has 6 points, and needs 5": func(k *frontend.KeySpec) { k.Queries[2].HasPoint[0] &^= 1 },
		"density of query a":                func(k *frontend.KeySpec) { k.Queries[2].HasPoint = []uint64{} },
		"density of query b2":               func(k *frontend.KeySpec) { k.Queries[3].HasPoint[0] |= 1 << 8 },
		"point 5 of query b2":               func(k *frontend.KeySpec) { k.Memory[3][5*k.PointBytes(3)] ^= 1 },
		"point 0 of query pok":              func(k *frontend.KeySpec) { k.Memory[4][0] ^= 1 },
		"Curve must be":                     func(k *frontend.KeySpec) { k.Curve = ecc.BW6_761 },
		"AddedToH cannot be G2":             func(k *frontend.KeySpec) { k.Queries[1].AddedToH, k.Queries[1].G2 = true, true },
		"first query must be H":             func(k *frontend.KeySpec) { k.Queries = nil },
		"Derived without a Circuit":         func(k *frontend.KeySpec) { k.H = frontend.Derived },
		"Memory for each query":             func(k *frontend.KeySpec) { k.Memory = k.Memory[1:] },
		"Encoding is unknown":               func(k *frontend.KeySpec) { k.Encoding = 7 },
		"point 0 of query l": func(k *frontend.KeySpec) { // x + p, which is on the curve modulo p
			p := moduli[k.Curve]
			x := device.Values[big.Word](k.Memory[1])[:len(p.Bits())]
			copy(x, new(big.Int).Add(p, new(big.Int).SetBits(x)).Bits())
		},
	} {
		for _, curve := range device.Curves {
			k := backendtest.New(curve, backendtest.Shape{LogDomain: 3, Rows: 7, Wires: 6, Committed: 2, Density: 1})
			damage(k.KeySpec)
			err := backend.Check(t.Context(), k.KeySpec)
			require.ErrorIs(t, err, snark.ErrBadKey, want)
			require.ErrorContains(t, err, want)
			require.ErrorContains(t, err, "the proving key")
		}
	}
}

func TestCheckKeepsMatricesWithinTheirArrays(t *testing.T) {
	for name, damage := range map[string]func(*frontend.Matrices, uint32){
		"a start":       func(m *frontend.Matrices, _ uint32) { m.Starts[3] = 1 << 63 },
		"no start":      func(m *frontend.Matrices, _ uint32) { m.Starts = m.Starts[1:] },
		"a count":       func(m *frontend.Matrices, _ uint32) { m.Words[1] = 1<<32 - 1 },
		"the last term": func(m *frontend.Matrices, _ uint32) { m.Words = m.Words[:len(m.Words)-1] },
		"a coefficient": func(m *frontend.Matrices, _ uint32) { m.Words[3] = uint32(len(m.Coefficients) / device.ScalarBytes) },
		"a scalar":      func(m *frontend.Matrices, scalars uint32) { m.Words[4] = scalars },
	} {
		k := backendtest.New(device.BLS12381, backendtest.Edges["sparse rows"])
		damage(k.Matrices, uint32(k.Scalars))
		require.ErrorIs(t, backend.Check(t.Context(), k.KeySpec), snark.ErrBadKey, name)
	}
}
