package snarkpack

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"runtime"
	"slices"
	"testing"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil/conformance"
	"github.com/kilnzk/kiln/internal/snark"
)

// A fixture has valid proofs under the key in which every logarithm is 1. With one input x,
// that takes ab = 2 + x + c.
type fixture struct {
	Statement
	srs    *SRS
	proofs []snark.Proof
}

func newFixture(t testing.TB, n int) *fixture {
	one := fr.One()
	key, err := snark.NewVerifyingKey(&snark.Trapdoor{Alpha: one, Beta: one, Gamma: one, Delta: one}, []fr.Element{one, one})
	require.NoError(t, err)
	f := &fixture{Statement: Statement{Key: key, Binding: [32]byte{7}}}
	f.srs, err = Development()
	require.NoError(t, err)
	for abc := range slices.Chunk(randomScalars(5, 3*n), 3) {
		var x fr.Element
		x.Mul(&abc[0], &abc[1]).Sub(&x, &abc[2]).Sub(&x, new(fr.NewElement(2)))
		p, q := multiplesOfGenerators(abc)
		f.Inputs = append(f.Inputs, []fr.Element{x})
		f.proofs = append(f.proofs, snark.Proof(message{}.g1(p[0]).g2(q[1]).g1(p[2])))
	}
	return f
}

func (f *fixture) aggregate(t testing.TB) ([]byte, error) {
	return Aggregate(t.Context(), f.srs, &f.Statement, f.proofs)
}

func (f *fixture) mustAggregate(t testing.TB) []byte {
	data, err := f.aggregate(t)
	require.NoError(t, err)
	return data
}

// another replaces an element with another of its group.
func another(value any) {
	switch value := value.(type) {
	case *g1:
		value.Double(value)
	case *g2:
		value.Double(value)
	case *gt:
		value.Square(value)
	}
}

func TestEveryChangedElementIsRefused(t *testing.T) {
	f := newFixture(t, 3)
	data := f.mustAggregate(t)
	p, err := decode(t.Context(), data, 3)
	require.NoError(t, err)
	require.Len(t, p.fields(), 6+2*12+11)
	for i := range p.fields() {
		changed := *p
		changed.rounds = slices.Clone(p.rounds)
		another(changed.fields()[i].value)
		encoded, err := changed.encode()
		require.NoError(t, err)
		require.ErrorIs(t, Verify(t.Context(), f.srs, &f.Statement, encoded), errFalse, "element %d", i)
	}
}

// A changed element also changes the challenges, which alone would get it refused. Here
// they stay, so that each of the verifier's equations must do its own part.
func TestEachProductIsChecked(t *testing.T) {
	f := newFixture(t, 2)
	p, err := decode(t.Context(), f.mustAggregate(t), 2)
	require.NoError(t, err)
	challenges := newTranscript(&p.claim, f.Binding)
	challenges.addClaim(&p.claim)
	folded, err := p.foldClaim(t.Context(), challenges)
	require.NoError(t, err)
	require.NoError(t, run(t.Context(), p.checkProducts(challenges, folded)))
	for i := range 6 {
		changed := *folded
		another([]any{&changed.comAB[0], &changed.comAB[1], &changed.comC[0], &changed.comC[1], &changed.ab, &changed.c}[i])
		require.ErrorIs(t, run(t.Context(), p.checkProducts(challenges, &changed)), errFalse, "product %d", i)
	}
}

func TestAnotherStatementIsRefused(t *testing.T) {
	f := newFixture(t, 3)
	data := f.mustAggregate(t)
	require.NoError(t, Verify(t.Context(), f.srs, &f.Statement, append(data, '\n')), "the chain ignores what follows")
	for name, change := range map[string]func(*Statement){
		"binding":    func(s *Statement) { s.Binding[31]++ },
		"order":      func(s *Statement) { s.Inputs[0], s.Inputs[1] = s.Inputs[1], s.Inputs[0] },
		"last input": func(s *Statement) { s.Inputs[2] = s.Inputs[0] },
		"padding":    func(s *Statement) { s.Inputs = append(s.Inputs, s.Inputs[0]) },
		"fewer":      func(s *Statement) { s.Inputs = s.Inputs[:2] },
		"more":       func(s *Statement) { s.Inputs = append(s.Inputs, s.Inputs[2], s.Inputs[2]) },
	} {
		other := f.Statement
		other.Inputs = slices.Clone(f.Inputs)
		change(&other)
		require.ErrorIs(t, Verify(t.Context(), f.srs, &other, data), snark.ErrInvalidProof, name)
	}
	otherSRS, err := newSRS("another", 4, secrets{developmentSecrets()[0], fr.NewElement(5)})
	require.NoError(t, err)
	require.ErrorIs(t, Verify(t.Context(), otherSRS, &f.Statement, data), errFalse)
}

func TestBadProofsAreNamed(t *testing.T) {
	for name, spoil := range map[string]func(proofs []snark.Proof){
		"swapped":   func(proofs []snark.Proof) { proofs[1], proofs[4] = proofs[4], proofs[1] },
		"malformed": func(proofs []snark.Proof) { proofs[1], proofs[4] = snark.Proof{}, proofs[0] },
	} {
		f := newFixture(t, 5)
		spoil(f.proofs)
		data, err := f.aggregate(t)
		require.Nil(t, data, name)
		var faults ProofsError
		require.ErrorAs(t, err, &faults, name)
		for i, fault := range faults {
			require.Equal(t, i == 1 || i == 4, fault != nil, "%s: proof %d", name, i)
		}
	}
}

func TestEqualProofsAggregate(t *testing.T) {
	f := newFixture(t, 1)
	f.proofs, f.Inputs = slices.Repeat(f.proofs, 4), slices.Repeat(f.Inputs, 4)
	require.NoError(t, Verify(t.Context(), f.srs, &f.Statement, f.mustAggregate(t)))
}

func TestCancellationBlamesNobody(t *testing.T) {
	f := newFixture(t, 2)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Aggregate(ctx, f.srs, &f.Statement, f.proofs)
	require.Equal(t, context.Canceled, err)
	f.mustAggregate(t)
}

func TestRealAggregateRoundTrips(t *testing.T) {
	data, err := os.ReadFile(conformance.RealData(t, "aggregate-512.bin"))
	require.NoError(t, err)
	p, err := decode(t.Context(), data, 512)
	require.NoError(t, err)
	again, err := p.encode()
	require.NoError(t, err)
	require.Equal(t, data, again)
}

func TestMalformedElementsAreRefused(t *testing.T) {
	data := newFixture(t, 2).mustAggregate(t)
	const firstG1, lastG2 = 5 * gtBytes, 5236 - 2*g1Bytes - g2Bytes
	outside1 := new(g1).FromJacobian(new(bls12381.GeneratePointNotInG1(*new(fp.Element).SetUint64(3))))
	outside2 := new(g2).FromJacobian(new(bls12381.GeneratePointNotInG2(*new(bls12381.E2).SetString("3", "5"))))
	for name, c := range map[string]struct {
		at    int
		patch []byte
	}{
		"coordinate above p": {0, bytes.Repeat([]byte{0xff}, 48)},
		"outside GT":         {0, make([]byte, 48)},
		"minus one":          {0, make([]byte, gtBytes)},
		"outside G1":         {firstG1, message{}.g1(*outside1)},
		"outside G2":         {lastG2, message{}.g2(*outside2)},
		"uncompressed":       {firstG1, []byte{data[firstG1] & 0x1f}},
		"stray infinity":     {firstG1, []byte{0xc0}},
	} {
		changed := slices.Clone(data)
		copy(changed[c.at:], c.patch)
		_, err := decode(t.Context(), changed, 2)
		require.ErrorIs(t, err, snark.ErrInvalidProof, name)
		require.ErrorContains(t, err, fmt.Sprint("at byte ", c.at, " is malformed"), name)
	}
}

func TestClaimedCountAllocatesNothing(t *testing.T) {
	data := make([]byte, Size(MaxProofs))
	binary.LittleEndian.PutUint32(data[productsBytes:], 1<<31)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := decode(t.Context(), data, 2)
	runtime.ReadMemStats(&after)
	require.ErrorContains(t, err, "claims to hold 2147483648 proofs")
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(len(data)))
}

// Whatever decodes has one encoding, and only the true aggregate verifies.
func FuzzDecode(f *testing.F) {
	valid := newFixture(f, 2)
	aggregate := valid.mustAggregate(f)
	f.Add(aggregate, uint16(1))
	f.Add(aggregate[:len(aggregate)-1], uint16(1))
	f.Add(aggregate, uint16(MaxProofs-1))
	f.Add([]byte{}, uint16(0))
	f.Fuzz(func(t *testing.T, data []byte, count uint16) {
		n := 1 + int(count)%MaxProofs
		p, err := decode(t.Context(), data, n)
		if err != nil {
			require.ErrorIs(t, err, snark.ErrInvalidProof)
			return
		}
		again, err := p.encode()
		require.NoError(t, err)
		require.Equal(t, data[:Size(n)], again)
		require.Equal(t, bytes.Equal(again, aggregate), Verify(t.Context(), valid.srs, &valid.Statement, data) == nil)
	})
}
