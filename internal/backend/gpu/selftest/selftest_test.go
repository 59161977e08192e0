package selftest

import (
	"cmp"
	"context"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

// A faultyCard zeroes some of the output of one call of a kernel, and counts its allocations.
type faultyCard struct {
	device.Card
	fault         int // which call, from 1
	calls         []string
	curves        []device.Curve // of each transform's tables and each MSM
	sorted        device.Sorted
	live, largest int
}

func (c *faultyCard) Alloc(bytes int) (device.Ptr, error) {
	c.live, c.largest = c.live+1, max(c.largest, bytes)
	return c.Card.Alloc(bytes)
}

func (c *faultyCard) Free(address device.Ptr) {
	c.live--
	c.Card.Free(address)
}

func (c *faultyCard) NewStream(highPriority bool) (device.Stream, error) {
	stream, err := c.Card.NewStream(highPriority)
	return faultyStream{stream, c}, err
}

type faultyStream struct {
	device.Stream
	card *faultyCard
}

func (s faultyStream) wrote(kernel string, output device.Ptr, bytes int) {
	if s.isFaulty(kernel) {
		s.Fill(output, 0, bytes)
	}
}

func (s faultyStream) isFaulty(kernel string) bool {
	s.card.calls = append(s.card.calls, kernel)
	return len(s.card.calls) == s.card.fault
}

func (s faultyStream) FillTwiddles(twiddles device.RootTable, root device.Scalar) {
	s.Stream.FillTwiddles(twiddles, root)
	s.card.curves = append(s.card.curves, twiddles.Curve)
	// Twiddle 1, and the twists, which follow the two levels and the low one's factors.
	if s.isFaulty("FillTwiddles") {
		s.Fill(twiddles.Table.Add(fr.Bytes), 0, 4)
		s.Fill(twiddles.Table.Add(5*fr.Bytes<<twiddles.LowBits+fr.Bytes<<twiddles.HighBits), 0, 64)
	}
}

func (s faultyStream) NTT(values device.Ptr, t device.Transform) {
	s.Stream.NTT(values, t)
	s.wrote("NTT", values.Add(1234*fr.Bytes), 4)
}

func (s faultyStream) TensorPass(pass device.TensorPass) {
	s.Stream.TensorPass(pass)
	if s.isFaulty("TensorPass") { // Some of its outputs are mostly zero.
		s.Fill(pass.Values.Add(1234*fr.Bytes), 0x5a, 4)
	}
}

func (s faultyStream) Differentiate(values device.Ptr, part device.Part, twiddles device.RootTable) {
	s.Stream.Differentiate(values, part, twiddles)
	s.wrote("Differentiate", values.Add(1234*fr.Bytes), 4)
}

func (s faultyStream) Evaluate(values device.Ptr, reversal int, block device.Block, witness device.Witness) {
	s.Stream.Evaluate(values, reversal, block, witness)
	s.wrote("Evaluate", values.Add(1000*fr.Bytes), 8*fr.Bytes)
}

func (s faultyStream) ProductRule(da, db device.Ptr, a, b device.Block, witness device.Witness) {
	s.Stream.ProductRule(da, db, a, b, witness)
	s.wrote("ProductRule", da.Add(1999*fr.Bytes), 4)
}

func (s faultyStream) FoldRows(values device.Ptr, fold device.Fold, block device.Block, witness device.Witness) {
	s.Stream.FoldRows(values, fold, block, witness)
	s.wrote("FoldRows", values.Add(123*fr.Bytes), 4)
}

func (s faultyStream) FoldedProductRule(da, db device.Ptr, fold device.Fold, a, b device.Block, witness device.Witness) {
	s.Stream.FoldedProductRule(da, db, fold, a, b, witness)
	s.wrote("FoldedProductRule", da.Add(1999*fr.Bytes), 4)
}

func (s faultyStream) SparseProduct(curve device.Curve, values device.Ptr, logSize int, matrix device.SparseMatrix, scalars device.Ptr) {
	s.Stream.SparseProduct(curve, values, logSize, matrix, scalars)
	s.wrote("SparseProduct", values.Add(fr.Bytes), 4)
}

func (s faultyStream) MergeScalars(curve device.Curve, bundles device.Bundles, scalars, table device.Ptr, span int, scratch device.Ptr) {
	s.Stream.MergeScalars(curve, bundles, scalars, table, span, scratch)
	s.wrote("MergeScalars", table, 4)
}

func (s faultyStream) MergePoints(group device.Group, bundles device.Bundles, points, table device.Ptr) {
	s.Stream.MergePoints(group, bundles, points, table)
	s.wrote("MergePoints", table.Add(130*group.AffineBytes()), 4)
}

func (s faultyStream) DecodePoints(d device.Decoding) {
	s.Stream.DecodePoints(d)
	s.wrote("DecodePoints", d.Members.Points.Add((d.Count-1)*d.Group.AffineBytes()), 4)
}

func (s faultyStream) PrepareScalars(curve device.Curve, dst device.Ptr, scalars device.Scalars, bias [4]uint64) {
	s.Stream.PrepareScalars(curve, dst, scalars, bias)
	s.card.curves = append(s.card.curves, curve)
	s.wrote("PrepareScalars", dst.Add((firstBit/32+1)*32*4), 4) // a word of the first scalar
}

func (s faultyStream) PrepareEisenstein(curve device.Curve, dst device.Digits, scalars device.Scalars, radix device.Radix) {
	s.Stream.PrepareEisenstein(curve, dst, scalars, radix)
	if s.isFaulty("PrepareEisenstein") { // The first scalar gets the digits of the second.
		for word := range dst.SpillWords {
			s.Copy(dst.Spill.Add(word*32*4), dst.Spill.Add(word*32*4+4), 4)
		}
	}
}

func (s faultyStream) CopyPoints(group device.Group, dst, points device.Ptr, count, factor int, scratch device.Ptr) {
	s.Stream.CopyPoints(group, dst, points, count, factor, scratch)
	s.wrote("CopyPoints", dst, group.AffineBytes())
}

func (s faultyStream) SortBatch(group device.Group, batch device.Batch, digits device.Digits, scratch device.Ptr) device.Sorted {
	s.card.sorted = s.Stream.SortBatch(group, batch, digits, scratch)
	s.wrote("SortBatch", cmp.Or(s.card.sorted.Diagonals, s.card.sorted.Entries), 16*4)
	return s.card.sorted
}

// Affine sums lie over the entries. A share before the last may have none.
func (s faultyStream) Accumulate(group device.Group, batch device.Batch, work device.Accumulation) {
	s.Stream.Accumulate(group, batch, work)
	if !batch.Affine {
		s.wrote("Accumulate", work.Buckets, batch.Buckets()*group.SumBytes())
	} else if work.Share+1 == batch.Windows/batch.Sets() {
		s.wrote("Accumulate", s.card.sorted.Entries, batch.Buckets()*group.AffineBytes())
	}
}

func (s faultyStream) Reduce(group device.Group, batch device.Batch, pieces, buckets, scratch device.Ptr) {
	s.Stream.Reduce(group, batch, pieces, buckets, scratch)
	s.wrote("Reduce", pieces, batch.PieceBytes(group))
}

func (s faultyStream) SumPlanes(group device.Group, batch device.Batch, planes, pieces, scratch device.Ptr) {
	s.Stream.SumPlanes(group, batch, planes, pieces, scratch)
	s.wrote("SumPlanes", planes, 4*group.SumBytes())
}

func TestASoundCardPassesUnderEveryTuning(t *testing.T) {
	for _, tuned := range devicetest.SharedSizes(t) {
		card := &faultyCard{Card: tuned}
		memory := device.NewMemory(card, 10<<30)
		// One by one, since Run would pass over a check that does not fit.
		for _, c := range append(checksFor(device.BLS12381, card.Properties()), checksFor(device.BN254, card.Properties())...) {
			require.NoError(t, c.on(card, memory), c.name)
		}
		require.Zero(t, card.live)
		_, peak := memory.Usage()
		t.Logf("%+v: %d MiB at most", card.Properties().Tuning, peak>>20)
	}
}

func TestAnyOneWrongKernelFailsTheCard(t *testing.T) {
	common := []string{"SparseProduct", "FillTwiddles", "NTT", "MergeScalars", "MergePoints", "PrepareScalars", "PrepareEisenstein", "SortBatch", "Accumulate", "Reduce", "SumPlanes"}
	for curve, own := range map[device.Curve][]string{
		device.BLS12381: {"Differentiate", "Evaluate", "ProductRule", "FoldRows", "FoldedProductRule", "DecodePoints"},
		device.BN254:    nil,
	} {
		var kernels []string
		for _, c := range checksFor(curve, devicetest.Card(t).Properties()) {
			sound := &faultyCard{Card: devicetest.Card(t)}
			require.NoError(t, c.on(sound, device.NewMemory(sound, 0)))
			kernels = append(kernels, sound.calls...)
			for i, kernel := range sound.calls {
				card := &faultyCard{Card: sound.Card, fault: i + 1}
				require.ErrorIs(t, c.on(card, device.NewMemory(card, 0)), ErrWrong, "%s: call %d, of %s on %s", c.name, i, kernel, curve)
				require.Zero(t, card.live)
			}
		}
		require.Subset(t, kernels, append(own, common...))
	}
}

// runAtOnce is Run with so many checks side by side. A faultyCard serves only one at a time.
func runAtOnce(ctx context.Context, card device.Card, curve device.Curve, memoryLimit, atOnce int) error {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(atOnce))
	return Run(ctx, card, curve, memoryLimit)
}

func TestOnlyTheCurveAskedForIsRun(t *testing.T) {
	card := &faultyCard{Card: devicetest.Card(t)}
	require.NoError(t, runAtOnce(t.Context(), card, device.BLS12381, math.MaxInt, 1))
	require.Equal(t, []device.Curve{device.BLS12381}, slices.Compact(card.curves))
	card.curves = nil
	require.NoError(t, runAtOnce(t.Context(), card, device.BN254, math.MaxInt, 1))
	require.Equal(t, []device.Curve{device.BN254}, slices.Compact(card.curves))
}

func TestChecksThatDoNotFitAreLeftOut(t *testing.T) {
	for _, limit := range []int{0, 40 << 10, 100 << 10, 300 << 20} {
		card := &faultyCard{Card: devicetest.Card(t)}
		require.NoError(t, runAtOnce(t.Context(), card, device.BLS12381, limit, 1))
		require.LessOrEqual(t, card.largest, limit)
		require.Zero(t, card.live)
	}
}

func TestRunStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, Run(ctx, devicetest.Card(t), device.BLS12381, math.MaxInt), context.Canceled)
}

// A cardWithoutG2 drops the last kernel of every MSM in G2.
type cardWithoutG2 struct{ device.Card }

type streamWithoutG2 struct{ device.Stream }

func (c cardWithoutG2) NewStream(highPriority bool) (device.Stream, error) {
	stream, err := c.Card.NewStream(highPriority)
	return streamWithoutG2{stream}, err
}

func (s streamWithoutG2) SumPlanes(group device.Group, batch device.Batch, planes, pieces, scratch device.Ptr) {
	if group == device.G2 {
		s.Fill(planes, 0, batch.Planes()*group.SumBytes())
		return
	}
	s.Stream.SumPlanes(group, batch, planes, pieces, scratch)
}

func TestChecksThatFitOnlyAloneStillRun(t *testing.T) {
	card := devicetest.Card(t)
	memory, checks := device.NewMemory(card, 0), checksFor(device.BLS12381, card.Properties())
	require.NoError(t, checks[slices.IndexFunc(checks, func(c check) bool { return c.name == "G2 MSM" })].on(card, memory))
	_, limit := memory.Usage()
	require.NoError(t, runAtOnce(t.Context(), card, device.BLS12381, limit, len(checks)))
	err := runAtOnce(t.Context(), cardWithoutG2{card}, device.BLS12381, limit, len(checks))
	require.ErrorIs(t, err, ErrWrong)
	require.ErrorContains(t, err, "G2 MSM: ")
	require.NotContains(t, err.Error(), "skewed")
}
