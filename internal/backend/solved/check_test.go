package solved_test

import (
	"math/big"
	"testing"

	blsfp "github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	bn254fp "github.com/consensys/gnark-crypto/ecc/bn254/fp"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend/solved"
	"github.com/kilnzk/kiln/internal/backend/solved/solvedtest"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
)

func TestCheckAcceptsEveryEdge(t *testing.T) {
	for _, curve := range device.Curves {
		for name, shape := range solvedtest.Edges {
			require.NoError(t, solvedtest.New(curve, shape).Check(t.Context()), "%v: %s", curve, name)
		}
	}
}

func TestCheckNamesTheDamage(t *testing.T) {
	moduli := map[device.Curve]*big.Int{device.BLS12381: blsfp.Modulus(), device.BN254: bn254fp.Modulus()}
	for want, damage := range map[string]func(*solved.Key){
		"root of unity":                   func(k *solved.Key) { k.Root = k.Curve.Inverse(k.Root) },
		"domain of 2^40":                  func(k *solved.Key) { k.LogDomain = 40 },
		"cannot hold 9 constraints":       func(k *solved.Key) { k.Rows = 9 },
		"has 6 points, and needs 7":       func(k *solved.Key) { k.H = k.H[k.PointBytes(snark.H):] },
		"A has 6 points, and needs 5":     func(k *solved.Key) { k.A.Wires[0] &^= 1 },
		"density of A":                    func(k *solved.Key) { k.A.Wires = nil },
		"density of B in G2":              func(k *solved.Key) { k.B2.Wires.Set(6) },
		"point 5 of B in G2":              func(k *solved.Key) { k.B2.Points[5*k.PointBytes(snark.B2)] ^= 1 },
		"point 0 of the commitment keys ": func(k *solved.Key) { k.Knowledge[0] ^= 1 },
		"point 0 of L": func(k *solved.Key) { // x + p, which is on the curve modulo p
			p := moduli[k.Curve]
			x := device.Values[big.Word](k.L.Points)[:len(p.Bits())]
			copy(x, new(big.Int).Add(p, new(big.Int).SetBits(x)).Bits())
		},
	} {
		for _, curve := range device.Curves {
			k := solvedtest.New(curve, solvedtest.Shape{LogDomain: 3, Rows: 7, Wires: 6, Committed: 2, Density: 1})
			damage(k.Key)
			err := k.Check(t.Context())
			require.ErrorIs(t, err, snark.ErrBadKey, want)
			require.ErrorContains(t, err, want)
			require.ErrorContains(t, err, k.Name)
		}
	}
}
