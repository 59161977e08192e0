package derive

import (
	"context"
	"math"
	"math/big"
	"slices"
	"testing"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/r1cs/testcircuit"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/synth"
)

func encode(logs []fr.Element) []byte {
	encoded := make([]byte, len(logs)*pointBytes)
	for i, point := range devicetest.G1Points(logs) {
		snark.EncodeG1(encoded[i*pointBytes:], &point)
	}
	return encoded
}

// A sampleKey has points of known logarithms, unrelated to the circuit.
type sampleKey struct {
	frontend.Reader // of which only Name and ReadPoints are called

	sys      *r1cs.System
	h, l     []fr.Element
	sections [2][]byte
	// corrupt, if set, changes what is read from the scratch.
	corrupt func(encoded []byte)
}

func newSampleKey(sys *r1cs.System, h []fr.Element) *sampleKey {
	k := &sampleKey{sys: sys, h: h, l: devicetest.Scalars(2, sys.Aux)}
	if h == nil {
		k.h = devicetest.Scalars(1, 1<<sys.LogDomain()-1)
	}
	k.sections = [2][]byte{encode(k.h), encode(k.l)}
	return k
}

func (*sampleKey) Name(int) string { return "sample.params" }

func (k *sampleKey) ReadPoints(_ context.Context, section, first int, dst []byte) error {
	copy(dst, k.sections[section][first*pointBytes:])
	return nil
}

// A scratch is the output, as it is in a file.
type scratch struct {
	file    []byte
	corrupt func(encoded []byte)
}

func (s scratch) Put(data []byte, offset int64) error {
	copy(s.file[offset:][:len(data)], data)
	return nil
}

func (s scratch) ReadAt(dst []byte, offset int64) (int, error) {
	if copy(dst, s.file[offset:][:len(dst)]); s.corrupt != nil {
		s.corrupt(dst)
	}
	return len(dst), nil
}

// derive returns what was written. All memory must have been freed by then.
func (k *sampleKey) derive(ctx context.Context, t *testing.T, card device.Card, window int, progress func(done, total int64)) (written []byte, err error) {
	memory, hBytes := device.NewMemory(card, math.MaxInt), pointBytes<<k.sys.LogDomain()
	file := make([]byte, hBytes+(k.sys.Inputs+k.sys.Aux)*pointBytes)
	written = file[:0]
	err = Run(ctx, card, memory, window, backend.DeriveRequest{
		System: k.sys, Source: k, Scratch: scratch{file, k.corrupt}, ScratchOffset: int64(hBytes), Progress: progress,
		Write: func(encoded []byte) error {
			written = append(written, encoded...)
			return nil
		},
	})
	used, _ := memory.Usage()
	require.Zero(t, used)
	return written, err
}

// longColumns has variables with terms of B and C in all rows but two, which are shifted,
// under all kinds of coefficient.
func longColumns(t *testing.T, rows int) *r1cs.System {
	return testcircuit.Build(t, func(b *synth.Builder) {
		zero, public := b.Num(fr.Element{}), b.Input(fr.Element{})
		b.Bit(false)
		b.Bit(true)
		for i := range rows {
			var coefficient fr.Element
			coefficient.SetInt64([]int64{1, -1, 1, -3}[i%4])
			sum := synth.Sum{zero.Term(), public.Times(coefficient)}
			b.Enforce(synth.Sum{zero.Term()}, sum, sum)
		}
	}).System
}

func TestTheResultFollowsTheDefinition(t *testing.T) {
	card, small := devicetest.Card(t), testcircuit.New(t, 1, 1).System
	// Equal points make butterflies double and cancel, and leave identities.
	equal := slices.Repeat([]fr.Element{fr.NewElement(5)}, 1<<small.LogDomain()-1)
	type sample struct {
		key    *sampleKey
		window int
	}
	samples := map[string]sample{
		"one row":         {newSampleKey(testcircuit.Build(t, func(*synth.Builder) {}).System, nil), 9},
		"two rows":        {newSampleKey(testcircuit.Build(t, func(b *synth.Builder) { b.Bit(true) }).System, nil), 9},
		"one window":      {newSampleKey(small, nil), 1 << 10},
		"equal points":    {newSampleKey(small, equal), 1 << 10},
		"several windows": {newSampleKey(testcircuit.New(t, 2, 1).System, nil), 50},
		"several batches": {newSampleKey(longColumns(t, 120), nil), 45},
	}
	if !devicetest.Slow(t) {
		samples["three rounds"] = sample{newSampleKey(longColumns(t, 3000), nil), 1 << 12}
		samples["large"] = sample{newSampleKey(testcircuit.New(t, 1500, 1).System, nil), 20_000}
	}
	for name, s := range samples {
		t.Run(name, func(t *testing.T) {
			var done, total int64
			got, err := s.key.derive(t.Context(), t, card, s.window, func(d, all int64) {
				require.Greater(t, d, done)
				done, total = d, all
			})
			require.NoError(t, err)
			require.Equal(t, total, done)
			require.True(t, slices.Equal(encode(slices.Concat(testcircuit.Derive(s.key.sys, s.key.h, s.key.l))), got))
		})
	}
}

func TestProductsAtTheEdgesOfTheDigits(t *testing.T) {
	b := devicetest.NewBench(t)
	scalars := devicetest.EdgeScalars()
	// Every a + bu with small a and b, and with the largest, for u the parameter's square.
	u := power(fr.NewElement(0xd201000000010000), 2)
	for i := range 100 {
		low, high := fr.NewElement(uint64(i%10)), fr.NewElement(uint64(i/10))
		scalars = append(scalars, *high.Mul(&high, &u).Add(&high, &low))
	}
	var largest fr.Element
	largest.SetBigInt(new(big.Int).Rsh(fr.Modulus(), 1))
	for i := range uint64(9) {
		less := fr.NewElement(i)
		scalars = append(scalars, *less.Sub(&largest, &less))
	}
	logs := []fr.Element{devicetest.Scalars(1, 1)[0], {}}
	products, want := []product{{1, 5}}, []fr.Element{{}}
	for i, scalar := range scalars {
		products, want = append(products, product{0, uint32(i)}), append(want, *scalar.Mul(&scalar, &logs[0]))
	}

	pool, affine := b.Alloc((2+len(products))*device.PoolPointBytes), b.Alloc(len(products)*pointBytes)
	b.LoadPool(pool, devicetest.Put(b, devicetest.G1Points(logs)), 0, 2, 0)
	b.MultiplyInPool(pool, 2, devicetest.Put(b, products), len(products), devicetest.Put(b, scalars))
	b.StorePool(affine, pool.Add(2*device.PoolPointBytes), len(products))
	require.Equal(t, devicetest.G1Points(want), devicetest.Get[bls12381.G1Affine](b, affine, len(products)))
}

// A faultyCard leaves out items of one launch: of a DFT's pass, or of additions.
type (
	faultyCard struct {
		device.Card
		fault *fault
	}
	faultyStream struct {
		device.Stream
		*fault
	}
	// A fault breaks one launch of its kind, after the given number of correct ones.
	fault struct {
		kind  device.DFTPassKind
		after int
	}
)

const additions device.DFTPassKind = -1

func (f *fault) fires(kind device.DFTPassKind) bool {
	if kind != f.kind {
		return false
	}
	f.after--
	return f.after == -1
}

func (c faultyCard) NewStream(highPriority bool) (device.Stream, error) {
	stream, err := c.Card.NewStream(highPriority)
	return faultyStream{stream, c.fault}, err
}

func (s faultyStream) PointDFT(pass device.DFTPass) {
	if s.fires(pass.Kind) {
		// The first item of some passes does nothing.
		skipped := min(2, pass.Count)
		pass.First, pass.Count = pass.First+skipped, pass.Count-skipped
	}
	s.Stream.PointDFT(pass)
}

func (s faultyStream) AddInPool(pool, totals device.Ptr, count int, entries device.Ptr) {
	if s.fires(additions) {
		count--
	}
	s.Stream.AddInPool(pool, totals, count, entries)
}

func TestTheCheckFindsAFaultInEachPhase(t *testing.T) {
	card, key := devicetest.Card(t), newSampleKey(longColumns(t, 4), nil)
	for phase, c := range map[string]struct {
		fault   fault
		section string
	}{
		"the DFT of H":       {fault{device.Rotate, 0}, "h"},
		"the choice of rows": {fault{additions, 0}, "l"},
		"the mirror":         {fault{device.Mirror, 0}, "l"},
		"the push through B": {fault{additions, 1}, "l"},
		"the weights of U":   {fault{device.Weigh, 1}, "l"},
		"the push through C": {fault{additions, 2}, "l"},
	} {
		_, err := key.derive(t.Context(), t, faultyCard{card, &c.fault}, 16, nil)
		require.ErrorContains(t, err, "section "+c.section+" does not agree with sample.params", phase)
	}
}

func TestDamageToTheScratchIsFound(t *testing.T) {
	card, key := devicetest.Card(t), newSampleKey(longColumns(t, 2), nil)
	key.corrupt = func(encoded []byte) { encoded[pointBytes+50] ^= 1 }
	_, err := key.derive(t.Context(), t, card, 8, nil)
	require.ErrorContains(t, err, "point 1 of the unfinished section l")
	require.NotErrorIs(t, err, snark.ErrBadKey)

	key.corrupt = func(encoded []byte) { copy(encoded[pointBytes:], key.sections[snark.H][:pointBytes]) }
	_, err = key.derive(t.Context(), t, card, 8, nil)
	require.ErrorContains(t, err, "section l does not agree")
}

func TestBadPointsAreRefused(t *testing.T) {
	card, sys := devicetest.Card(t), longColumns(t, 5)
	key := newSampleKey(sys, nil)
	key.sections[snark.L][50] ^= 1
	_, err := key.derive(t.Context(), t, card, 8, nil)
	require.ErrorIs(t, err, snark.ErrBadKey)
	require.ErrorContains(t, err, "sample.params: point 0 of l")

	outside := bls12381.GeneratePointNotInG1(fp.NewElement(7))
	key = newSampleKey(sys, nil)
	snark.EncodeG1(key.sections[snark.H][3*pointBytes:], new(bls12381.G1Affine).FromJacobian(&outside))
	_, err = key.derive(t.Context(), t, card, 8, nil)
	require.ErrorContains(t, err, "a point outside its group")
}

func TestCancellationEndsTheWorkAtTheNextLaunch(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	reports := 0
	written, err := newSampleKey(longColumns(t, 12), nil).derive(ctx, t, devicetest.Card(t), 16, func(_, _ int64) {
		if reports++; reports == 3 {
			cancel()
		}
	})
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, 3, reports)
	require.Empty(t, written)
}

func TestTheLargestCircuitsFitACardOf24GB(t *testing.T) {
	card := devicetest.Card(t)
	sys := &r1cs.System{Rows: 1 << 27, Inputs: 1, Aux: 1 << 27}
	err := Run(t.Context(), card, device.NewMemory(card, 16<<30), 1<<21, backend.DeriveRequest{System: sys})
	require.ErrorIs(t, err, device.ErrNoRoom)
	require.ErrorContains(t, err, "derive on a larger one")
	require.Regexp(t, `needs (19|20)\.\d+ ?GiB`, err.Error())
}
