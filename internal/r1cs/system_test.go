package r1cs

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"
)

func matrixOf(rows ...[]Term) Matrix {
	m := Matrix{RowStart: []uint32{0}}
	for _, row := range rows {
		m.Terms = append(m.Terms, row...)
		m.RowStart = append(m.RowStart, uint32(len(m.Terms)))
	}
	return m
}

// chain returns a system with one input, x, and twice a block that allocates a bit b
// and a number z, and states (3b + 2y)·y = z + 1. y is x, and then the first z.
func chain() (*System, *Witness) {
	const one, two, three = 0, 2, 1
	s := &System{
		Coefficients: []fr.Element{one: fr.One(), two: fr.NewElement(2), three: fr.NewElement(3)},
		Blocks: []Block{
			{Inputs: 1, Matrices: [3]Matrix{matrixOf(), matrixOf(), matrixOf()}},
			{Rows: 1, Aux: 2, WideAux: []uint32{1}, Matrices: [3]Matrix{
				matrixOf([]Term{{Bit, three}, {Import, two}}),
				matrixOf([]Term{{Import, one}}),
				matrixOf([]Term{{Wide, one}, {One, one}}),
			}},
			{Rows: 2, Matrices: [3]Matrix{matrixOf([]Term{{One, one}}, []Term{{Import, one}}), matrixOf(nil, nil), matrixOf(nil, nil)}},
		},
		Instances: []Instance{
			{Block: 0, FirstInput: 1, FirstWide: 2},
			{Block: 1, FirstInput: 2, FirstWide: 2, Imports: []Ref{Input | 1}},
			{Block: 1, FirstRow: 1, FirstInput: 2, FirstAux: 2, FirstWide: 3, Imports: []Ref{Wide | 2}},
			{Block: 2, FirstRow: 2, FirstInput: 2, FirstAux: 4, FirstWide: 4, Imports: []Ref{Input | 1}},
		},
		Rows: 4, Inputs: 2, Aux: 4, WideAux: 2,
		Scopes: []Scope{{Name: "link", Rows: 1}, {Name: "link", FirstRow: 1, Rows: 1, Children: []Scope{{Name: "inner", Rows: 1}}}},
	}
	s.SetDensities()
	w := s.WitnessIn(make([]byte, s.WitnessBytes()))
	copy(w.Wide, elements(1, 2, 13, 337))
	w.Bits.Set(0)
	return s, w
}

func elements(values ...uint64) (out []fr.Element) {
	for _, value := range values {
		out = append(out, fr.NewElement(value))
	}
	return out
}

func TestEvaluate(t *testing.T) {
	s, w := chain()
	a, b, c := elements(9, 9, 9, 9), elements(9, 9, 9, 9), elements(9, 9, 9, 9)
	require.NoError(t, s.Evaluate(t.Context(), w, a, b, c))
	require.Equal(t, elements(7, 26, 1, 2), a)
	require.Equal(t, elements(2, 13, 0, 0), b)
	require.Equal(t, elements(14, 338, 0, 0), c)
}

func TestDensities(t *testing.T) {
	s, _ := chain()
	require.Equal(t, []Bitmap{{0b1010}, {0b0111}, {0b0010}, {0b10}}, []Bitmap{s.IsWide, s.InA, s.InB, s.InputInB})
}

func TestFirstUnsatisfied(t *testing.T) {
	s, w := chain()
	row, err := s.FirstUnsatisfied(t.Context(), w)
	require.NoError(t, err)
	require.Equal(t, s.Rows, row)
	for want, broken := range []struct {
		scope   string
		corrupt func(w *Witness)
	}{
		{"link[0]", func(w *Witness) { w.Wide[2].SetOne() }},
		{"link[1]/inner", func(w *Witness) { w.Bits.Set(2) }},
	} {
		_, w := chain()
		broken.corrupt(w)
		row, err := s.FirstUnsatisfied(t.Context(), w)
		require.NoError(t, err)
		require.Equal(t, want, row)
		scope, offset := s.Locate(row)
		require.Equal(t, broken.scope, scope)
		require.Zero(t, offset)
	}
	for want, corrupt := range map[string]func(w *Witness){
		"constant one":    func(w *Witness) { w.Wide[0].SetZero() },
		"word 0":          func(w *Witness) { w.Bits.Set(1) },
		"has a bit set":   func(w *Witness) { w.Bits.Set(4) },
		"size of another": func(w *Witness) { w.Wide = w.Wide[1:] },
	} {
		_, w := chain()
		corrupt(w)
		_, err := s.FirstUnsatisfied(t.Context(), w)
		require.ErrorContains(t, err, want)
	}
}

func TestDigestIsTheDocumentedStream(t *testing.T) {
	const input = uint32(InputFlag)
	stream, err := binary.Append(nil, binary.LittleEndian, []uint32{
		2, input + 1, 0, 0, 1, 1, input + 1, 2, 2, input, 2, 1, 2,
		2, 1, 0, 2, 1, 1, 1, 2, 2, input, 2, 3, 2,
		1, input, 2, 0, 0,
		1, input + 1, 2, 0, 0,
	})
	require.NoError(t, err)
	stream, err = binary.Append(stream, binary.LittleEndian, []uint64{2, 0, 0, 0, 3, 0, 0, 0, 1, 0, 0, 0, 4, 2, 4})
	require.NoError(t, err)
	want := sha256.Sum256(stream)

	s, _ := chain()
	got, err := s.Digest(t.Context())
	require.NoError(t, err)
	require.Equal(t, hex.EncodeToString(want[:]), got)
}

func TestCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	s, w := chain()
	_, err := s.FirstUnsatisfied(ctx, w)
	require.ErrorIs(t, err, context.Canceled)
	_, err = s.Digest(ctx)
	require.ErrorIs(t, err, context.Canceled)
}

func TestOrAtEqualsSet(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		offset, n := rng.IntN(130), rng.IntN(130)
		src, want, got := NewBitmap(n), NewBitmap(offset+n), NewBitmap(offset+n)
		for i := range n {
			if rng.IntN(2) == 1 {
				src.Set(i)
				want.Set(offset + i)
			}
		}
		got.orAt(offset, src)
		require.Equal(t, want, got)
	}
}
