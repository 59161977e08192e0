package gpu

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/backendtest"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/backend/gpu/selftest"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/snark"
)

// chunked is a large key under testTuning, with several chunks in most sections.
var chunked = backendtest.Shape{LogDomain: 9, Rows: 300, Wires: 450, Committed: 310, Density: 0.75, ReversedH: true}

func onBothCurves(t *testing.T, test func(*testing.T, device.Curve)) {
	devicetest.Device(t)
	for _, curve := range device.Curves {
		t.Run(curve.String(), func(t *testing.T) { test(t, curve) })
	}
}

func knownRequest(source *backendtest.Key) backend.KeyRequest {
	return backend.KeyRequest{Key: source.KeySpec, Slots: 2}
}

// enqueueKnown uploads a pinned witness, and returns the sums that it must give.
func enqueueKnown(t *testing.T, k backend.Key, source *backendtest.Key, seed uint64) (backend.Run, snark.Sums) {
	t.Helper()
	scope := k.(*key).device.memory.NewScope()
	t.Cleanup(scope.Free)
	w, want := source.Witness(seed, scope.Host(source.WitnessBytes()))
	r := k.Enqueue(w, backend.RunOptions{SumUnused: true})
	require.NoError(t, r.Upload())
	return r, want
}

// finishKnown returns the run's spans.
func finishKnown(t *testing.T, r backend.Run, want snark.Sums) []device.Span {
	t.Helper()
	defer r.Release()
	require.NoError(t, r.Compute(t.Context(), backend.ComputeOptions{}))
	got, err := r.Collect()
	require.NoError(t, err)
	require.Equal(t, want, got)
	return r.Spans()
}

// checkKnown proves a witness, and returns the bytes of points that crossed the link.
func checkKnown(t *testing.T, k backend.Key, source *backendtest.Key, seed uint64) (streamed int64) {
	t.Helper()
	r, want := enqueueKnown(t, k, source, seed)
	return movedBytes(finishKnown(t, r, want))
}

func TestEdgesOverGivenRowsHaveTheirClosedForm(t *testing.T) {
	onBothCurves(t, func(t *testing.T, curve device.Curve) {
		d := openTest(t, 0)
		for name, shape := range backendtest.Edges {
			t.Run(name, func(t *testing.T) {
				source := backendtest.New(curve, shape)
				require.Zero(t, checkKnown(t, loadKey(t, d, knownRequest(source)), source, 1))
			})
		}
	})
}

func TestAKeyInMemoryEqualsTheCPUs(t *testing.T) {
	onBothCurves(t, func(t *testing.T, curve device.Curve) {
		shape := chunked
		if !devicetest.Slow(t) {
			shape = backendtest.Shape{LogDomain: 17, Rows: 100_000, Wires: 140_000, Committed: 50_000, Density: 0.75, ReversedH: true}
		}
		card, err := openCard(devicetest.Card(t), 0, nil, defaultTuning)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, card.Close()) })
		source := backendtest.New(curve, shape)
		w, want := source.Witness(1, nil)
		var names []string
		for _, d := range []backend.Device{cpu.Open(), card} {
			r := loadKey(t, d, knownRequest(source)).Enqueue(w, backend.RunOptions{SumUnused: true})
			require.NoError(t, r.Upload())
			names = nil
			for _, span := range finishKnown(t, r, want) {
				names = append(names, span.Name)
			}
		}
		require.Subset(t, names, []string{"witness", "constraints", "ntt", "h-sort", "l-add", "a-add", "b2-add", "pok-reduce", "result"})
	})
}

func TestAKeyInMemoryStreamsWhatDoesNotFit(t *testing.T) {
	onBothCurves(t, func(t *testing.T, curve device.Curve) {
		source := backendtest.New(curve, chunked)
		req, all := knownRequest(source), int64(len(slices.Concat(source.Memory...)))
		var done, total int64
		req.Progress = func(d, t int64) { done, total = d, t }
		least := leastVRAM(t, req)

		// With the least memory, the kernels read even the witness from the host.
		k := loadKey(t, openTest(t, least), req)
		require.Equal(t, [2]int64{all, all}, [2]int64{done, total})
		require.Equal(t, all, checkKnown(t, k, source, 1))
		require.Zero(t, k.(*key).witnesses[0].held)
		require.Zero(t, k.Placement().HostBytes)

		// Now part of H has room: some from the load, and the rest from the first run.
		limit := least + 2*source.WitnessBytes() + k.(*key).needs.wideChunk
		k = loadKey(t, openTest(t, limit), req)
		checkKnown(t, k, source, 2)
		streamed := checkKnown(t, k, source, 3)
		require.Equal(t, k.Placement().StreamedBytes, streamed)
		require.True(t, 0 < streamed && streamed < all, "%d of %d bytes", streamed, all)
		forecasts, err := predict(devicetest.Card(t), testTuning, int64(contextBytes+limit), []backend.KeyRequest{req})
		require.NoError(t, err)
		used, _ := k.(*key).device.Memory()
		require.Equal(t, [2]int64{used, streamed}, [2]int64{forecasts[0].VRAM, forecasts[0].PerRun})
	})
}

func TestARunOverGivenRowsIsPreemptedAndCancelled(t *testing.T) {
	onBothCurves(t, func(t *testing.T, curve device.Curve) {
		source := backendtest.New(curve, backendtest.Shape{LogDomain: 7, Rows: 90, Wires: 40, Committed: 10, Density: 0.5, ReversedH: true})
		req := knownRequest(source)
		k := loadKey(t, openTest(t, leastVRAM(t, req)+source.WitnessBytes()), req) // one slot, and few points

		// Every call of Compute is allowed one poll. In between, another run takes the slot and the
		// workspace, and is cancelled.
		r, want := enqueueKnown(t, k, source, 1)
		polls, pauses := 0, 0
		opts := backend.ComputeOptions{Preempt: func() bool { polls++; return polls%2 == 0 }}
		for err := r.Compute(t.Context(), opts); err != nil; err = r.Compute(t.Context(), opts) {
			require.ErrorIs(t, err, backend.ErrPreempted)
			if pauses++; pauses != 10 {
				continue
			}
			other, _ := enqueueKnown(t, k, source, 2)
			ctx, cancel := context.WithCancel(t.Context())
			require.ErrorIs(t, other.Compute(ctx, backend.ComputeOptions{Preempt: func() bool { cancel(); return false }}), context.Canceled)
			other.Release()
		}
		require.Greater(t, pauses, 20)
		finishKnown(t, r, want)
	})
}

func TestKeysWithAndWithoutCircuitsTakeEachOthersVRAMOver(t *testing.T) {
	f := newFixture(t, 5, 1)
	bn, bls := backendtest.New(device.BN254, chunked), backendtest.New(device.BLS12381, chunked)
	requests := []backend.KeyRequest{knownRequest(bn), knownRequest(bls), f.request()}
	forecasts, err := predict(devicetest.Card(t), testTuning, 1<<32, requests)
	require.NoError(t, err)
	// There is room for the largest key whole, and not for a second.
	d := openTest(t, int(forecasts[2].VRAM-forecasts[2].PointBytes-forecasts[0].PointBytes)-2*bn.WitnessBytes())
	var keys []backend.Key
	for _, req := range requests {
		keys = append(keys, loadKey(t, d, req))
	}
	require.Same(t, keys[0].(*key).workspace, keys[2].(*key).workspace)

	paused := stageWith(t, keys[2], pinned(t, d, f.samples[0]), skipB1)
	polls := 0
	require.ErrorIs(t, paused.Compute(t.Context(), backend.ComputeOptions{Preempt: func() bool { polls++; return polls > 8 }}), backend.ErrPreempted)
	require.Positive(t, checkKnown(t, keys[1], bls, 1))
	require.Positive(t, checkKnown(t, keys[0], bn, 1))
	require.Zero(t, checkKnown(t, keys[0], bn, 2), "the first run refilled its allocations")
	requireSums(t, f.want[0], finish(t, paused, backend.ComputeOptions{}))
}

// A forgetfulCard's streams skip the accumulation of BN254's G2 while broken is set.
type forgetfulCard struct {
	device.Card
	broken *bool
}

type forgetfulStream struct {
	device.Stream
	broken *bool
}

func (c forgetfulCard) NewStream(highPriority bool) (device.Stream, error) {
	stream, err := c.Card.NewStream(highPriority)
	return forgetfulStream{stream, c.broken}, err
}

func (s forgetfulStream) Accumulate(group device.Group, batch device.Batch, work device.Accumulation) {
	if *s.broken && group == device.BN254G2 {
		s.Fill(work.Buckets, 0, batch.Buckets()*group.SumBytes())
		return
	}
	s.Stream.Accumulate(group, batch, work)
}

func TestBN254KernelsAreTestedBeforeTheirFirstKey(t *testing.T) {
	broken := true
	d, err := openCard(forgetfulCard{devicetest.Card(t), &broken}, 0, nil, testTuning)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	shape := backendtest.Edges["a domain of two"]
	loadKey(t, d, knownRequest(backendtest.New(device.BLS12381, shape)))

	req := knownRequest(backendtest.New(device.BN254, shape))
	_, err = d.LoadKey(t.Context(), req)
	require.ErrorIs(t, err, device.ErrFault)
	require.ErrorIs(t, err, selftest.ErrWrong)
	broken = false
	loadKey(t, d, req)
	broken = true
	loadKey(t, d, req) // They are not tested again.
}

// paperKey has the sizes of a key in which every query has every wire, and no points.
func paperKey(curve device.Curve, logDomain, wires, committed int) *frontend.KeySpec {
	words := func(word uint64, bits int) []uint64 { return slices.Repeat([]uint64{word}, bits/64) }
	all, rest := append(words(math.MaxUint64, wires), words(0, committed)...), append(words(0, wires), words(math.MaxUint64, committed)...)
	return &frontend.KeySpec{
		Curve: curve.ID(), Rows: 1 << logDomain, Scalars: wires + committed, LogDomain: logDomain,
		Queries: []frontend.Query{{}, {HasPoint: all}, {HasPoint: all}, {HasPoint: all, G2: true}, {HasPoint: rest}},
	}
}

func TestTwoToThe24GivenRowsPlanWithin11GiB(t *testing.T) {
	const vram, rows = 11 << 30, 1 << 24
	for _, curve := range device.Curves {
		for _, size := range []struct{ wires, committed int }{{rows, 0}, {2 * rows, rows}} {
			req := backend.KeyRequest{Key: paperKey(curve, 24, size.wires, size.committed), Slots: 2}
			forecasts, err := PaperCard(vram).Forecast([]backend.KeyRequest{req})
			require.NoError(t, err)
			f := forecasts[0]
			t.Logf("%v, %+v: %+v", curve, size, f)
			require.True(t, f.WitnessOnCard && f.WholeH)
			require.Equal(t, curve == device.BN254 && size.wires == rows, f.ResidentBytes == f.PointBytes)
			s, err := newShape(paperCard{}, &defaultTuning, req)
			require.NoError(t, err)
			require.NoError(t, s.planMSMs(paperCard{}), "its MSMs fit the workspace")
		}
	}
}

func TestADomainBeyondTheCurvesRootsIsRefused(t *testing.T) {
	_, err := PaperCard(1 << 40).Forecast([]backend.KeyRequest{{Key: paperKey(device.BN254, 28, 64, 0)}})
	require.ErrorIs(t, err, device.ErrNoRoom)
	require.ErrorContains(t, err, "on BN254 the GPU backend takes at most 2^27 constraints")
}
