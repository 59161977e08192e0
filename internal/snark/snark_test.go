package snark_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/fil/conformance"
	"github.com/kilnzk/kiln/internal/snark"
)

// A prf is the unread rest of a .prf file, which holds official verifying keys
// and proofs. Its integers are big-endian.
type prf struct {
	*testing.T
	*bytes.Buffer
}

func openPRF(t *testing.T, name string) prf {
	data, err := os.ReadFile(conformance.RealData(t, name))
	require.NoError(t, err)
	return prf{t, bytes.NewBuffer(data)}
}

func (p prf) count() int         { return int(binary.BigEndian.Uint64(p.Next(8))) }
func (p prf) proof() snark.Proof { return snark.Proof(p.Next(snark.ProofSize)) }

func (p prf) inputs(n int) []fr.Element {
	inputs := make([]fr.Element, n)
	for i := range inputs {
		require.NoError(p, inputs[i].SetBytesCanonical(p.Next(fr.Bytes)))
	}
	return inputs
}

func (p prf) key() *snark.VerifyingKey {
	size, err := snark.EncodedSize(p.Bytes())
	require.NoError(p, err)
	data := p.Next(size)
	vk, err := snark.ParseVerifyingKey(data)
	require.NoError(p, err)
	require.Equal(p, data, vk.Bytes())
	require.False(p, vk.Insecure())
	return vk
}

func requireOnlyValidFor(t *testing.T, vk *snark.VerifyingKey, proof snark.Proof, inputs []fr.Element, changeAt ...int) {
	require.NoError(t, vk.Verify(proof, inputs))
	one := fr.One()
	for _, i := range changeAt {
		changed := slices.Clone(inputs)
		changed[i].Add(&changed[i], &one)
		require.ErrorIs(t, vk.Verify(proof, changed), snark.ErrInvalidProof, "input %d", i)
	}
}

func TestOfficialSealProofs(t *testing.T) {
	file := openPRF(t, "seal32_x10.prf")
	proofs, inputs, vk := file.count(), file.count(), file.key()
	require.Equal(t, []int{10, 327}, []int{proofs, inputs})
	for i := range proofs {
		requireOnlyValidFor(t, vk, file.proof(), file.inputs(inputs), i*36, inputs-1)
	}
	require.Zero(t, file.Len())
}

func TestOfficialWinningPoSt(t *testing.T) {
	file := openPRF(t, "winning32.prf")
	proof, inputs, vk := file.proof(), file.inputs(file.count()), file.key()
	require.Len(t, inputs, 132)
	requireOnlyValidFor(t, vk, proof, inputs, 0, 1, 131)
}

func identities() (sums snark.Sums) {
	for section := range snark.Sections {
		sums = append(sums, make([]byte, section.PointBytes()))
	}
	return sums
}

// forgery returns a development key, and a proof made with its trapdoor: with no
// other sums, C needs −γ/δ times the inputs' logarithm.
func forgery(t testing.TB, blinding snark.Blinding) (*snark.VerifyingKey, snark.Proof, []fr.Element) {
	trapdoor := snark.DevelopmentTrapdoor()
	vk, err := snark.NewVerifyingKey(&trapdoor, []fr.Element{fr.NewElement(2), fr.NewElement(3)})
	require.NoError(t, err)
	logarithm := fr.NewElement(2 + 3*5)
	logarithm.Mul(&logarithm, &trapdoor.Gamma).Div(&logarithm, &trapdoor.Delta).Neg(&logarithm)
	sums := identities()
	device.Values[bls12381.G1Affine](sums[snark.L])[0].ScalarMultiplicationBase(logarithm.BigInt(fr.Modulus()))
	return vk, vk.Assemble(sums, blinding), []fr.Element{fr.NewElement(5)}
}

func TestBlindingChangesAProofButNotItsValidity(t *testing.T) {
	seen := map[snark.Proof]bool{}
	for range 3 {
		blinding, err := snark.RandomBlinding()
		require.NoError(t, err)
		require.NotEqual(t, blinding.R, blinding.S)
		vk, proof, inputs := forgery(t, blinding)
		requireOnlyValidFor(t, vk, proof, inputs, 0)
		seen[proof] = true
	}
	require.Len(t, seen, 3)
}

// Each of the two random scalars must do its part. Without s, the pairing of A and B would
// be a function of the witness; without t, A would be.
func TestRandomProofsShareNeitherANorItsPairingWithB(t *testing.T) {
	vk, _, _ := forgery(t, snark.Blinding{})
	as, pairings := map[bls12381.G1Affine]bool{}, map[bls12381.GT]bool{}
	for range 3 {
		proof, err := vk.AssembleRandom(identities())
		require.NoError(t, err)
		var a bls12381.G1Affine
		var b bls12381.G2Affine
		decoder := bls12381.NewDecoder(bytes.NewReader(proof[:]))
		require.NoError(t, decoder.Decode(&a))
		require.NoError(t, decoder.Decode(&b))
		pairing, err := bls12381.Pair([]bls12381.G1Affine{a}, []bls12381.G2Affine{b})
		require.NoError(t, err)
		as[a], pairings[pairing] = true, true
	}
	require.Len(t, as, 3)
	require.Len(t, pairings, 3)
}

func TestDevelopmentKeysAreRecognised(t *testing.T) {
	vk, _, _ := forgery(t, snark.Blinding{})
	parsed, err := snark.ParseVerifyingKey(vk.Bytes())
	require.NoError(t, err)
	require.True(t, parsed.Insecure())
	// Keys that exist would pass for secure ones if this changed.
	delta := snark.DevelopmentTrapdoor().Delta
	require.Equal(t, "58240d6e15ce6d28ec3826a6d48e13f12e323035bf44d626f12b425337916a95", delta.Text(16))
}

func outsideG1() *bls12381.G1Affine {
	p := bls12381.GeneratePointNotInG1(fp.NewElement(1))
	return new(bls12381.G1Affine).FromJacobian(&p)
}

func TestMalformedProofsAreRefused(t *testing.T) {
	vk, proof, inputs := forgery(t, snark.Blinding{})
	outside := outsideG1().Bytes()
	for want, change := range map[string]func(p *snark.Proof){
		"A is not a compressed point":    func(p *snark.Proof) { *p = snark.Proof{} },
		"B is the point at infinity":     func(p *snark.Proof) { clear(p[48:144]); p[48] = 0xc0 },
		"C is not a point of its group":  func(p *snark.Proof) { copy(p[144:], outside[:]) },
		"does not hold for these public": func(p *snark.Proof) { p[0] ^= 0x20 },
	} {
		changed := proof
		change(&changed)
		err := vk.Verify(changed, inputs)
		require.ErrorIs(t, err, snark.ErrInvalidProof)
		require.ErrorContains(t, err, want)
	}
	require.ErrorContains(t, vk.Verify(proof, nil), "0 public inputs")

	for i := range proof {
		changed := proof
		changed[i] ^= 1 << (i % 8)
		require.ErrorIs(t, vk.Verify(changed, inputs), snark.ErrInvalidProof, "byte %d", i)
	}
}

func TestMalformedVerifyingKeysAreRefused(t *testing.T) {
	vk, _, _ := forgery(t, snark.Blinding{})
	for want, change := range map[string]func(data []byte) []byte{
		"cut off: 100 bytes":            func(d []byte) []byte { return d[:100] },
		"cut off: 1059 bytes":           func(d []byte) []byte { return d[:len(d)-1] },
		"1 stray bytes":                 func(d []byte) []byte { return append(d, 0) },
		"claims 4278190082 inputs":      func(d []byte) []byte { d[snark.HeadBytes-4] = 0xff; return d },
		"alpha_g1 is outside":           func(d []byte) []byte { snark.EncodeG1(d, outsideG1()); return d },
		"input points is outside":       func(d []byte) []byte { snark.EncodeG1(d[snark.HeadBytes:], outsideG1()); return d },
		"beta_g1 is not on the curve":   func(d []byte) []byte { clear(d[96:192]); return d },
		"beta_g2 is the point at infin": func(d []byte) []byte { clear(d[192:384]); d[192] = 0x40; return d },
		"gamma_g2 has flag bits":        func(d []byte) []byte { d[384] |= 0x80; return d },
		"delta_g1 has a coordinate out": func(d []byte) []byte { d[576+48] = 0xff; return d },
	} {
		_, err := snark.ParseVerifyingKey(change(vk.Bytes()))
		require.ErrorContains(t, err, want)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		data := vk.Bytes()
		data[random.IntN(len(data))] ^= 1 << random.IntN(8)
		_, err := snark.ParseVerifyingKey(data)
		require.Error(t, err)
	}
}

func FuzzVerifyingKey(f *testing.F) {
	vk, _, _ := forgery(f, snark.Blinding{})
	f.Add(vk.Bytes())
	f.Add(vk.Bytes()[:snark.HeadBytes])
	f.Fuzz(func(t *testing.T, data []byte) {
		if parsed, err := snark.ParseVerifyingKey(data); err == nil {
			require.Equal(t, data, parsed.Bytes(), "a key has one encoding")
		}
	})
}

func FuzzProof(f *testing.F) {
	vk, valid, inputs := forgery(f, snark.Blinding{})
	f.Add(valid[:])
	f.Add([]byte{0xc0})
	// Negating both A and B is the one change to a valid proof that is in a fuzzer's reach.
	negated := valid
	negated[0] ^= 0x20
	negated[48] ^= 0x20
	f.Fuzz(func(t *testing.T, data []byte) {
		var proof snark.Proof
		copy(proof[:], data)
		if err := vk.Verify(proof, inputs); proof == valid || proof == negated {
			require.NoError(t, err)
		} else {
			require.ErrorIs(t, err, snark.ErrInvalidProof)
		}
	})
}

func BenchmarkVerify(b *testing.B) {
	vk, proof, inputs := forgery(b, snark.Blinding{})
	for b.Loop() {
		require.NoError(b, vk.Verify(proof, inputs))
	}
}
