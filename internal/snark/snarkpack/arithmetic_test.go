package snarkpack

import (
	"math/rand/v2"
	"testing"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"
)

func randomScalars(seed byte, n int) []fr.Element {
	source, all := rand.NewChaCha8([32]byte{seed}), make([]fr.Element, n)
	for i := range all {
		var b [fr.Bytes]byte
		_, _ = source.Read(b[:]) // documented never to fail
		all[i].SetBytes(b[:])
	}
	return all
}

func multiplesOfGenerators(scalars []fr.Element) ([]g1, []g2) {
	_, _, g, h := bls12381.Generators()
	return bls12381.BatchScalarMultiplicationG1(&g, scalars), bls12381.BatchScalarMultiplicationG2(&h, scalars)
}

func TestPairEqualsGnarks(t *testing.T) {
	const n = 35 // the last slice is short
	p, q := multiplesOfGenerators(randomScalars(1, 2*n))
	p[3], q[5], p[9], q[9], q[n-1] = g1{}, g2{}, g1{}, g2{}, g2{}
	p[7], q[7] = p[6], q[6]
	var shared, alone gt
	require.NoError(t, pair(t.Context(), []column{
		{q[:n], []term{{p[:n], &shared}, {p[n:], &alone}}},
		{q[n:], []term{{p[n:], &shared}}},
	}))
	want, err := bls12381.Pair(p, q)
	require.NoError(t, err)
	require.Equal(t, want, shared)
	want, err = bls12381.Pair(p[n:], q[:n])
	require.NoError(t, err)
	require.Equal(t, want, alone)
}

func TestMultiplesEqualGnarks(t *testing.T) {
	_, q := multiplesOfGenerators(randomScalars(2, 3))
	scalars := append(randomScalars(3, 4), fr.One(), fr.NewElement(2), fr.NewElement(seed-1), fr.NewElement(seed+1))
	for _, k := range append(scalars, powers(fr.NewElement(seed), 5)...) {
		for _, k := range []fr.Element{k, *new(fr.Element).Neg(&k)} {
			for i, got := range multiples(q, k) {
				require.Equal(t, *new(g2).ScalarMultiplication(&q[i], integer(k)), got, "k = %v", &k)
			}
		}
	}
}

func TestQuotient(t *testing.T) {
	values := randomScalars(4, 5)
	z, x := values[0], values[1]
	for _, f := range []polynomial{{0, values[2:3]}, {0, values[2:]}, {8, values[2:]}} {
		quotient := fr.Vector(f.quotient(z))
		got, want := quotient.InnerProduct(powers(x, len(quotient))), f.at(x)
		got.Mul(&got, new(fr.Element).Sub(&x, &z)).Add(&got, new(f.at(z)))
		require.Equal(t, want, got)
	}
}

func TestSizes(t *testing.T) {
	for n, want := range map[int][2]int{1: {2, 5236}, 2: {2, 5236}, 3: {4, 8212}, 64: {64, 20116}, 126: {128, 23092}, 8190: {8192, 40948}} {
		require.Equal(t, want, [2]int{Padded(n), Size(n)})
	}
}
