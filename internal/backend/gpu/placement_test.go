package gpu

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs/testcircuit"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/snark/keys"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

func TestShare(t *testing.T) {
	whole := func(bytes int, r evictionPolicy) request { return request{bytes, bytes, r} }
	cheap, costly := func(bytes int) holding { return holding{bytes, false} }, func(bytes int) holding { return holding{bytes, true} }
	for name, c := range map[string]struct {
		free            int
		requests        []request
		holdings        []holding
		grants, victims []int
	}{
		"free memory suffices":           {10, []request{whole(4, evictCheap), whole(6, evictCheap)}, []holding{cheap(9)}, []int{4, 6}, nil},
		"no more victims than needed":    {1, []request{whole(6, evictCheap)}, []holding{cheap(2), cheap(4), cheap(9)}, []int{6}, []int{0, 1}},
		"a part, in whole units":         {5, []request{{20, 4, evictCheap}}, []holding{cheap(6)}, []int{8}, []int{0}},
		"a later request takes the rest": {7, []request{{20, 4, evictCheap}, {9, 1, evictCheap}}, nil, []int{4, 3}, nil},
		"only free":                      {3, []request{{8, 2, evictNothing}}, []holding{cheap(9)}, []int{2}, nil},
		"costly ones are spared":         {0, []request{{8, 1, evictCheap}}, []holding{costly(5), cheap(3)}, []int{3}, []int{1}},
		"costly ones go last":            {0, []request{whole(6, evictAny)}, []holding{costly(5), costly(5), cheap(3)}, []int{6}, []int{2, 0}},
		"but not for a part":             {0, []request{{20, 1, evictAny}}, []holding{costly(5), cheap(3)}, []int{3}, []int{1}},
		"a victim's surplus is unused":   {1, []request{whole(2, evictAny), {8, 1, evictNothing}}, []holding{cheap(9)}, []int{2, 0}, []int{0}},
		"the reserve is restored":        {-3, []request{{9, 1, evictCheap}}, []holding{cheap(2), cheap(5)}, []int{4}, []int{0, 1}},
		"nothing granted, nothing goes":  {-3, []request{whole(0, evictAny), whole(9, evictCheap)}, []holding{cheap(5)}, []int{0, 0}, nil},
	} {
		grants, victims := grantRequests(c.free, c.requests, c.holdings)
		require.Equal(t, [][]int{c.grants, c.victims}, [][]int{grants, victims}, name)
	}
}

func TestKeysProveInAnyMemoryThatHoldsTheWorkspace(t *testing.T) {
	f := newFixture(t, 17, 1)
	req := f.request()
	least, keyBytes := leastVRAM(t, req), len(slices.Concat(f.sections[:]...))
	_, err := openTest(t, least-1).LoadKey(t.Context(), req)
	require.ErrorIs(t, err, device.ErrNoRoom)
	require.ErrorContains(t, err, "raise the VRAM limit")

	moved := int64(math.MaxInt64)
	for _, percent := range []int{0, 30, 60, 200} {
		t.Run(fmt.Sprint(percent), func(t *testing.T) {
			d := openTest(t, least+keyBytes*percent/100)
			planned, err := d.PlanKey(req)
			require.NoError(t, err)
			k := loadKey(t, d, req)
			require.Equal(t, planned, k.Placement())
			used, _ := d.Memory()
			require.Equal(t, planned.DeviceBytes, used)
			require.Zero(t, planned.HostBytes)

			require.NoError(t, k.SetPinned(percent != 30))
			f.check(t, k)
			now := f.check(t, k).moved
			require.Less(t, now, moved)
			require.Equal(t, percent == 200, now == 0)
			require.Equal(t, percent == 200, planned.StreamedBytes == 0)
			moved = now
		})
	}
}

func TestAWitnessThatDoesNotFitStaysOnTheHost(t *testing.T) {
	f := newFixture(t, 17, 1)
	d := openTest(t, 0)
	d.tuning.reserve = math.MaxInt / 2
	k := loadKey(t, d, f.request())
	f.check(t, k)
	require.Zero(t, k.(*key).heldBytes())

	r := stageWith(t, k, f.samples[0].Witness, skipB1)
	defer r.Release()
	require.ErrorIs(t, r.Compute(t.Context(), backend.ComputeOptions{}), device.ErrNoRoom, "this copy is not pinned")
}

func TestTheRunningKeyTakesTheCardOver(t *testing.T) {
	fixtures := []*fixture{newFixture(t, 12, 1), newFixture(t, 12, 1)}
	req := fixtures[0].request()
	s, err := newShape(paperCard{}, &testTuning, req)
	require.NoError(t, err)
	// One key fits whole, beside the circuit and the sparse arrays of the other.
	limit := leastVRAMFor(t, req, func(p backend.Placement) bool { return p.StreamedBytes == 0 }) + s.circuitBytes + 8000
	d := openTest(t, limit)
	keys := []backend.Key{loadKey(t, d, req), loadKey(t, d, fixtures[1].request())}
	for _, i := range []int{1, 0, 1} {
		require.Positive(t, fixtures[i].check(t, keys[i]).moved, "its first run refills the card")
		require.Zero(t, fixtures[i].check(t, keys[i]))
		require.Greater(t, keys[i].(*key).heldBytes(), 2*keys[1-i].(*key).heldBytes())
		require.Zero(t, keys[1-i].Placement().StreamedBytes, "the other would be resident too, if it ran")
	}

	// A run that loses its points between two steps starts over.
	r, polls := stageWith(t, keys[1], fixtures[1].samples[0].Witness, skipB1), 0
	require.ErrorIs(t, r.Compute(t.Context(), backend.ComputeOptions{Preempt: func() bool { polls++; return polls > 9 }}), backend.ErrPreempted)
	fixtures[0].check(t, keys[0])
	requireSums(t, fixtures[1].want[0], finish(t, r, backend.ComputeOptions{}))
}

func TestASmallKeyLoadsWithoutWaitingForALargePartition(t *testing.T) {
	large, small := newFixture(t, 5, 1), newFixture(t, 1, 1)
	d := openTest(t, 0)
	r, loaded := stageWith(t, loadKey(t, d, large.request()), large.samples[0].Witness, skipB1), false
	// A large load that needs the workspace is waiting meanwhile.
	var waiting errgroup.Group
	bigger := newMemoryKey(t, testcircuit.New(t, 20, 1).System)
	requireSums(t, large.want[0], finish(t, r, backend.ComputeOptions{Preempt: func() bool {
		if !loaded {
			waiting.Go(func() error {
				k, err := d.LoadKey(t.Context(), bigger.request())
				if err != nil {
					return err
				}
				return k.Close()
			})
			time.Sleep(20 * time.Millisecond)
			loadKey(t, d, small.request())
			loaded = true
		}
		return false
	}}))
	require.NoError(t, waiting.Wait())
}

func TestASmallKeyTakesWhatTheReserveLacks(t *testing.T) {
	large, small := newFixture(t, 17, 1), newFixture(t, 1, 1)
	whole := func(p backend.Placement) bool { return p.StreamedBytes == 0 }
	d := openTest(t, leastVRAM(t, large.request())+leastVRAMFor(t, small.request(), whole))
	largeKey := loadKey(t, d, large.request())
	require.Zero(t, largeKey.Placement().StreamedBytes)
	smallKey := loadKey(t, d, small.request())
	require.Positive(t, large.check(t, largeKey).moved)
	require.Zero(t, small.check(t, smallKey))
}

func TestCardsShareAComputedKeyInRAMOrOnDisk(t *testing.T) {
	sample := testcircuit.New(t, 9, 1)
	pk, err := keys.Development(t.Context(), sample.System)
	require.NoError(t, err)
	want := prove(t, loadKey(t, cpu.Open(), backend.KeyRequest{Key: pk.Spec()}), sample.Witness)
	keyBytes := pk.Size() - int64(len(pk.VerifyingKey().Bytes())) - 4*int64(snark.Sections)
	refusal, dir := errors.New("no budget"), t.TempDir()
	t.Setenv("TMPDIR", dir)
	var budget, reserved int64
	req := backend.KeyRequest{Key: pk.Spec(), ReserveHost: func(bytes int64) (func(), error) {
		if reserved+bytes > budget {
			return nil, refusal
		}
		reserved += bytes
		return func() { reserved -= bytes }, nil
	}}
	keys.ComputeOn(cpu.Open(), req.Key)
	least := leastVRAM(t, req)
	_, err = openTest(t, least).LoadKey(t.Context(), req)
	require.ErrorIs(t, err, refusal, "its scalars must fit")

	for _, inRAM := range []int64{keyBytes, 0} {
		budget = inRAM + keyBytes/2
		first, err := openTest(t, least).LoadKey(t.Context(), req)
		require.NoError(t, err)
		d := openTest(t, least)
		d.tuning.reserve = math.MaxInt / 2
		second, err := d.LoadKey(t.Context(), req)
		require.NoError(t, err)
		require.Equal(t, inRAM, reserved)
		require.NoError(t, first.Close())
		require.Positive(t, second.Placement().StreamedBytes)
		requireSums(t, want, prove(t, second, pinned(t, d, sample)))
		require.NoError(t, second.Close())
		require.Zero(t, reserved)
	}
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)

	t.Setenv("TMPDIR", dir+"/absent")
	_, err = openTest(t, least).LoadKey(t.Context(), req)
	require.True(t, hostmem.IsShortage(err))
	require.ErrorContains(t, err, "set TMPDIR")
}
