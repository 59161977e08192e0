package filecoin_test

import (
	"encoding/binary"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"testing"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil/task"
)

// forge writes a verifying key for the task's circuit to dir, and returns proofs that
// hold under it for the task's inputs alone. It knows every discrete logarithm, and so
// needs neither the circuit nor the minutes that a CPU takes to prove a seal.
//
// With α, β, γ and δ all 1, B = 1 and C = 1, a proof holds if A = 2 + Σ xᵢ·ICᵢ.
func forge(t *testing.T, dir string, parsed *task.Task) (joined []byte) {
	t.Helper()
	_, _, g1, g2 := bls12381.Generators()
	times := func(x fr.Element) *bls12381.G1Affine {
		return new(bls12381.G1Affine).ScalarMultiplicationBase(x.BigInt(new(big.Int)))
	}
	weight := func(input int) fr.Element { return fr.NewElement(uint64(1 + input*input)) }

	one, two := g1.RawBytes(), g2.RawBytes()
	key := slices.Concat(one[:], one[:], two[:], two[:], one[:], two[:])
	key = binary.BigEndian.AppendUint32(key, uint32(parsed.Proof.Inputs()))
	for i := range parsed.Proof.Inputs() {
		point := times(weight(i)).RawBytes()
		key = append(key, point[:]...)
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, parsed.Proof.VerifyingKeyFile()), key, 0o600))

	for _, inputs := range parsed.Inputs {
		sum := fr.NewElement(2)
		for i, x := range append([]fr.Element{fr.One()}, inputs...) {
			sum.Add(&sum, x.Mul(&x, new(weight(i))))
		}
		a, b, c := times(sum).Bytes(), g2.Bytes(), g1.Bytes()
		joined = slices.Concat(joined, a[:], b[:], c[:])
	}
	return joined
}
