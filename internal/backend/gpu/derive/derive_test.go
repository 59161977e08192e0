package derive

import (
	"bytes"
	"context"
	"fmt"
	"math/big"
	"slices"
	"sync"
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
	copy(dst, k.sections[section][first*pointBytes:][:len(dst)])
	return nil
}

// A memoryFile is an unfinished file, and notes what a watcher is told.
type memoryFile struct {
	data       []byte
	checkpoint backend.Checkpoint
	// unflushed has the writes since the last checkpoint, as slices of data.
	unflushed [][]byte
	mu        sync.Mutex
	// These are optional. An error of beforeRecord is Record's, which then records nothing.
	beforeRecord func(next backend.Checkpoint) error
	progress     func(done, total int64)
	notes        string
}

func (*memoryFile) Name() string { return "sample.partial" }

func (f *memoryFile) ReadAt(dst []byte, offset int64) (int, error) {
	return copy(dst, f.data[offset:][:len(dst)]), nil
}

func (f *memoryFile) WriteAt(data []byte, offset int64) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	dst := f.data[offset:][:len(data)]
	f.unflushed = append(f.unflushed, dst)
	return copy(dst, data), nil
}

func (f *memoryFile) Resize(bytes int64) error {
	f.data = slices.Clip(append(f.data, make([]byte, bytes)...)[:bytes])
	return nil
}

func (f *memoryFile) Checkpoint() backend.Checkpoint { return f.checkpoint }

func (f *memoryFile) Record(next backend.Checkpoint) error {
	if f.beforeRecord != nil {
		if err := f.beforeRecord(next); err != nil {
			return err
		}
	}
	f.checkpoint, f.unflushed = next, nil
	return nil
}

func (f *memoryFile) Progress(done, total int64) {
	if f.progress != nil {
		f.progress(done, total)
	}
}

func (f *memoryFile) Notef(format string, args ...any) { f.notes += fmt.Sprintf(format+"\n", args...) }

// derive runs in just the VRAM that so many pieces need, and returns the points that were checked.
func (k *sampleKey) derive(ctx context.Context, t *testing.T, card device.Card, window, pieces int, file *memoryFile) ([]byte, error) {
	s := newShape(k.sys, window)
	s.pieces = pieces
	var checked bytes.Buffer
	memory := device.NewMemory(card, s.vram(k.sys, card.Properties().Multiprocessors))
	err := Run(ctx, card, memory, window, backend.DeriveRequest{System: k.sys, Source: k, File: file, Checked: &checked, Watcher: file})
	used, _ := memory.Usage()
	require.Zero(t, used)
	require.True(t, err != nil || bytes.HasPrefix(file.data, checked.Bytes()))
	return checked.Bytes(), err
}

// derived returns the points as the plain Go reference has them.
func (k *sampleKey) derived() []byte {
	return encode(slices.Concat(testcircuit.Derive(k.sys, k.h, k.l)))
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

func TestTheResultFollowsTheDefinitionInAnyPieces(t *testing.T) {
	t.Parallel()
	card, small := devicetest.Card(t), testcircuit.New(t, 1, 1).System
	// Equal points make butterflies double and cancel, and leave identities.
	equal := slices.Repeat([]fr.Element{fr.NewElement(5)}, 1<<small.LogDomain()-1)
	type sample struct {
		key    *sampleKey
		window int
		pieces []int
	}
	samples := map[string]sample{
		"one row":         {newSampleKey(testcircuit.Build(t, func(*synth.Builder) {}).System, nil), 9, []int{1}},
		"two rows":        {newSampleKey(testcircuit.Build(t, func(b *synth.Builder) { b.Bit(true) }).System, nil), 9, []int{1}},
		"four rows":       {newSampleKey(longColumns(t, 0), nil), 3, []int{1, 2}},
		"one window":      {newSampleKey(small, nil), 1 << 10, []int{1, 2, 4}},
		"equal points":    {newSampleKey(small, equal), 1 << 10, []int{1, 4}},
		"several windows": {newSampleKey(testcircuit.New(t, 2, 1).System, nil), 13, []int{1, 2, 4, 8}},
		"several batches": {newSampleKey(longColumns(t, 120), nil), 15, []int{1, 2}},
		"the most pieces": {newSampleKey(testcircuit.New(t, 5, 1).System, nil), 64, []int{mostPieces}},
	}
	if !devicetest.Slow(t) {
		samples["three rounds"] = sample{newSampleKey(longColumns(t, 3000), nil), 1 << 12, []int{1, 2}}
		samples["large"] = sample{newSampleKey(testcircuit.New(t, 1500, 1).System, nil), 20_000, []int{1, 2, 4, 8, 16}}
	}
	for name, s := range samples {
		want := s.key.derived()
		for _, pieces := range s.pieces {
			t.Run(fmt.Sprint(name, " in ", pieces), func(t *testing.T) {
				t.Parallel() // A small key's kernels leave most of a card idle.
				var done, total int64
				file := &memoryFile{progress: func(d, all int64) {
					require.Greater(t, d, done)
					done, total = d, all
				}}
				got, err := s.key.derive(t.Context(), t, card, s.window, pieces, file)
				require.NoError(t, err)
				require.EqualValues(t, pieces, file.checkpoint.Pieces)
				require.Equal(t, total, done)
				require.True(t, slices.Equal(want, got))
			})
		}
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
	t.Parallel()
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
		_, err := key.derive(t.Context(), t, faultyCard{card, &c.fault}, 16, 1, &memoryFile{})
		require.ErrorIs(t, err, backend.ErrWrongPoints)
		require.ErrorContains(t, err, "section "+c.section+" does not agree with sample.params", phase)
	}
}

func TestBadPointsAreRefused(t *testing.T) {
	t.Parallel()
	card, sys := devicetest.Card(t), longColumns(t, 5)
	key := newSampleKey(sys, nil)
	key.sections[snark.L][50] ^= 1
	_, err := key.derive(t.Context(), t, card, 8, 1, &memoryFile{})
	require.ErrorIs(t, err, snark.ErrBadKey)
	require.ErrorContains(t, err, "sample.params: point 0 of l")

	key = newSampleKey(sys, nil)
	key.sections[snark.H][7*pointBytes+50] ^= 1
	_, err = key.derive(t.Context(), t, card, 3, 2, &memoryFile{})
	require.ErrorContains(t, err, "sample.params: point 7 of h")

	outside := bls12381.GeneratePointNotInG1(fp.NewElement(7))
	key = newSampleKey(sys, nil)
	snark.EncodeG1(key.sections[snark.H][3*pointBytes:], new(bls12381.G1Affine).FromJacobian(&outside))
	_, err = key.derive(t.Context(), t, card, 8, 1, &memoryFile{})
	require.ErrorContains(t, err, "a point outside its group")
}

func TestCancellationEndsTheWorkAtTheNextLaunch(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	reports := 0
	file := &memoryFile{progress: func(_, _ int64) {
		if reports++; reports == 3 {
			cancel()
		}
	}}
	_, err := newSampleKey(longColumns(t, 12), nil).derive(ctx, t, devicetest.Card(t), 16, 1, file)
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, 3, reports)
	require.False(t, file.checkpoint.HasWork())
}
