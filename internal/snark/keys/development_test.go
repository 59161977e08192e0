package keys

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr/fft"
	"github.com/consensys/gnark-crypto/utils"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/r1cs/testcircuit"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/synth"
)

// logarithms is a device whose multiplier writes each scalar in its point's place.
type logarithms struct{ backend.Device }

func (l logarithms) NewMultiplier() (snark.Multiplier, error) { return l, nil }
func (logarithms) Close() error                               { return nil }

func (logarithms) Multiply(section snark.Section, scalars []fr.Element, dst []byte) error {
	for i := range scalars {
		fr.LittleEndian.PutElement((*[fr.Bytes]byte)(dst[i*section.PointBytes():]), scalars[i])
	}
	return nil
}

// textbookScalars computes a key's logarithms from the definition, with the
// Lagrange basis as the inverse transform of τ's powers.
func textbookScalars(sys *r1cs.System) (sections [snark.Sections][]fr.Element) {
	t, n, one := snark.DevelopmentTrapdoor(), 1<<sys.LogDomain(), fr.One()
	basis := make([]fr.Element, n)
	fft.BuildExpTable(t.Tau, basis)
	vanishing := power(t.Tau, n)
	vanishing.Sub(&vanishing, &one)
	for _, x := range basis[:n-1] {
		sections[snark.H] = append(sections[snark.H], *x.Mul(&x, &vanishing).Div(&x, &t.Delta))
	}
	fft.NewDomain(uint64(n)).FFTInverse(basis, fft.DIF)
	utils.BitReverse(basis)

	polynomials := make([][3]fr.Element, sys.Inputs+sys.Aux)
	for i := range sys.Instances {
		in := &sys.Instances[i]
		for m, matrix := range sys.Blocks[in.Block].Matrices {
			for row := range sys.Blocks[in.Block].Rows {
				for _, term := range matrix.Row(row) {
					sum := &polynomials[numberOf(sys, sys.Variable(in, term.Ref))][m]
					sum.Add(sum, new(fr.Element).Mul(&sys.Coefficients[term.Coefficient], &basis[in.FirstRow+row]))
				}
			}
		}
	}
	for i, p := range polynomials {
		u, v, w := p[r1cs.A], p[r1cs.B], p[r1cs.C]
		sections[snark.A], sections[snark.B1] = append(sections[snark.A], u), append(sections[snark.B1], v)
		if i >= sys.Inputs {
			w.Add(&w, u.Mul(&u, &t.Beta)).Add(&w, v.Mul(&v, &t.Alpha)).Div(&w, &t.Delta)
			sections[snark.L] = append(sections[snark.L], w)
		}
	}
	for s := range sections {
		sections[s] = slices.DeleteFunc(sections[s], func(x fr.Element) bool { return x.IsZero() })
	}
	sections[snark.B2] = sections[snark.B1]
	return sections
}

func openLogarithms(t testing.TB, sys *r1cs.System, form snark.Form) *computedSource {
	src, err := newComputedSource(sys, form, logarithms{}, func() {})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, src.Close()) })
	return src.(*computedSource)
}

func scalarsIn(section snark.Section, data []byte) (scalars []fr.Element) {
	for point := range slices.Chunk(data, section.PointBytes()) {
		x, _ := fr.LittleEndian.Element((*[fr.Bytes]byte)(point))
		scalars = append(scalars, x)
	}
	return scalars
}

func TestScalarsFollowTheDefinition(t *testing.T) {
	longBlock := testcircuit.Build(t, func(b *synth.Builder) {
		x := b.Input(fr.One())
		for range rowBatch + 7 {
			x = b.Mul(x, x)
		}
	})
	for _, sample := range []testcircuit.Sample{testcircuit.New(t, 1, 1), testcircuit.New(t, 40, 1), longBlock} {
		want, spec := textbookScalars(sample.System), backend.CircuitSpec(sample.System, snark.Plain, nil)
		for _, chunk := range []int{3, 64, 1 << 20} {
			var got [snark.Sections][]fr.Element
			for s := range snark.Sections {
				got[s] = make([]fr.Element, spec.PointCount(int(s)))
			}
			src := openLogarithms(t, sample.System, snark.Plain)
			scan := backend.Scan{Key: spec, Reader: src, Chunk: chunk}
			require.NoError(t, scan.Run(t.Context(), func(query, first int, data []byte) error {
				copy(got[query][first:], scalarsIn(snark.Section(query), data))
				return nil
			}))
			require.Equal(t, want, got, "chunks of %d", chunk)
			require.Nil(t, src.table, "the last read frees the table")
		}
	}
}

func TestPointsCanBeReadInAnyOrderAndAgain(t *testing.T) {
	sys := testcircuit.New(t, 12, 1).System
	want, src := textbookScalars(sys), openLogarithms(t, sys, snark.Plain)
	random := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		s := snark.Section(random.IntN(int(snark.Sections)))
		first := random.IntN(len(want[s]))
		n := 1 + random.IntN(len(want[s])-first)
		data := make([]byte, n*s.PointBytes())
		require.NoError(t, src.ReadPoints(t.Context(), int(s), first, data))
		require.Equal(t, want[s][first:first+n], scalarsIn(s, data))
	}
}

func TestAnUnconstrainedVariableIsNamed(t *testing.T) {
	sample := testcircuit.Build(t, func(b *synth.Builder) {
		b.Bit(true)
		b.Num(fr.One())
	})
	key, err := Development(t.Context(), sample.System)
	require.NoError(t, err)
	_, err = cpu.Open().LoadKey(t.Context(), backend.KeyRequest{Key: key.Spec()})
	require.ErrorIs(t, err, snark.ErrBadKey)
	require.ErrorContains(t, err, "private variable 1 appears in no constraint")
}

func TestDevelopmentHonoursCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Development(ctx, testcircuit.New(t, 1, 1).System)
	require.ErrorIs(t, err, context.Canceled)
}
