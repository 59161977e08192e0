package gpu

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/r1cs/testcircuit"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

// leastRoom finds the smallest memory in which a key loads.
func leastRoom(t *testing.T, req backend.KeyRequest) int {
	return leastRoomFor(t, req, func(backend.Placement) bool { return true })
}

// leastRoomFor finds the smallest memory in which a key's placement is good enough.
func leastRoomFor(t *testing.T, req backend.KeyRequest, good func(backend.Placement) bool) int {
	low, high := 1, 1<<30
	for low < high {
		d, err := openCard(devicetest.Card(t), int64(contextBytes+(low+high)/2), testTuning)
		require.NoError(t, err)
		planned, err := d.PlanKey(req)
		if err != nil {
			require.ErrorIs(t, err, device.ErrNoRoom)
		}
		if err == nil && good(planned) {
			high = (low + high) / 2
		} else {
			low = (low+high)/2 + 1
		}
		require.NoError(t, d.Close())
	}
	return low
}

func pinned(t *testing.T, d *cudaDevice, sample testcircuit.Sample) *r1cs.Witness {
	buf, err := hostmem.Alloc(sample.System.WitnessBytes())
	require.NoError(t, err)
	copy(buf, sample.Witness.Buffer)
	unpin, err := d.Pin(buf)
	require.NoError(t, err)
	t.Cleanup(func() {
		unpin()
		hostmem.Free(buf)
	})
	return sample.System.WitnessIn(buf)
}

func TestKeysProveInAnyMemoryThatHoldsTheWorkspace(t *testing.T) {
	devicetest.Device(t)
	sample := testcircuit.New(t, 17, 1)
	source := newMemoryKey(t, sample.System)
	req := source.request()
	req.Slots = 1
	want := prove(t, load(t, cpu.Open(), req), sample.Witness)
	least, keyBytes := leastRoom(t, req), len(slices.Concat(source.sections[:]...))

	_, err := openTest(t, least-1).LoadKey(t.Context(), req)
	require.ErrorIs(t, err, device.ErrNoRoom)
	require.ErrorContains(t, err, "raise the VRAM limit")

	streamed := int64(keyBytes) + 1
	for _, percent := range []int{0, 20, 45, 70} {
		t.Run(fmt.Sprint(percent), func(t *testing.T) {
			d := openTest(t, least+keyBytes*percent/100)
			planned, err := d.PlanKey(req)
			require.NoError(t, err)
			k := load(t, d, req)
			require.Equal(t, planned, k.Placement())
			used, _ := d.Memory()
			require.Equal(t, planned.DeviceBytes, used)
			require.Less(t, planned.StreamedBytes, streamed)
			require.Positive(t, planned.StreamedBytes)
			streamed = planned.StreamedBytes

			require.Equal(t, percent == 0, k.(*key).hostWitness, "with no room, the witness stays on the host")
			require.NoError(t, k.SetPinned(percent != 20))
			requireSums(t, want, prove(t, k, pinned(t, d, sample)))
		})
	}
}

// streamedKeyOfThreeSlots also returns the same key on the CPU, and a sample for each slot.
func streamedKeyOfThreeSlots(t *testing.T) (*key, backend.Key, []testcircuit.Sample) {
	t.Helper()
	devicetest.Device(t)
	samples := []testcircuit.Sample{testcircuit.New(t, 17, 1), testcircuit.New(t, 17, 2), testcircuit.New(t, 17, 3)}
	source := newMemoryKey(t, samples[0].System)
	req, oracle := source.request(), load(t, cpu.Open(), source.request())
	req.Slots = 3
	k := load(t, openTest(t, leastRoom(t, req)+400_000), req).(*key)
	require.Equal(t, 3, k.slots)
	return k, oracle, samples
}

func TestOnePassOverStreamedBitsServesTheWaitingRuns(t *testing.T) {
	k, oracle, samples := streamedKeyOfThreeSlots(t)

	// The second run waits from the start, the third joins midway, and one that
	// shared a few pieces gives up its slot to it.
	runs := []backend.Run{stage(t, k, samples[0].Witness), stage(t, k, samples[1].Witness), stage(t, k, samples[0].Witness)}
	pieces, joined := len(runs[0].(*run).lackingPieces(true)), false
	require.Greater(t, pieces, 4)
	opts := backend.ComputeOptions{Preempt: func() bool {
		if !joined && len(runs[0].(*run).lackingPieces(true)) < pieces {
			runs[2].Release()
			runs[2], joined = stage(t, k, samples[2].Witness), true
		}
		return false
	}}
	requireSums(t, prove(t, oracle, samples[0].Witness), finish(t, runs[0], opts))
	require.Empty(t, runs[1].(*run).lackingPieces(true))
	require.InDelta(t, float64(pieces)/2, len(runs[2].(*run).lackingPieces(true)), float64(pieces)/2-1)
	for _, i := range []int{2, 1} {
		requireSums(t, prove(t, oracle, samples[i].Witness), finish(t, runs[i], backend.ComputeOptions{}))
	}
}

func TestCardsShareStreamedPoints(t *testing.T) {
	devicetest.Device(t)
	sample := testcircuit.New(t, 17, 1)
	source := newMemoryKey(t, sample.System)
	req, least, reserved := source.request(), leastRoom(t, source.request()), int64(0)
	req.ReserveHost = func(bytes int64) (func(), error) {
		reserved += bytes
		return func() { reserved -= bytes }, nil
	}
	first, err := openTest(t, least+20_000).LoadKey(t.Context(), req)
	require.NoError(t, err)
	req.Peers = []backend.Key{first}
	second, err := openTest(t, least+90_000).LoadKey(t.Context(), req)
	require.NoError(t, err)
	require.Positive(t, second.Placement().StreamedBytes)
	require.Zero(t, second.Placement().HostBytes)
	require.True(t, second.Placement().SharesHost)

	require.NoError(t, first.Close())
	require.Equal(t, first.Placement().HostBytes, reserved)
	requireSums(t, prove(t, load(t, cpu.Open(), source.request()), sample.Witness), prove(t, second, sample.Witness))
	require.NoError(t, second.Close())
	require.Zero(t, reserved)

	refusal := errors.New("no budget")
	req.Peers, req.ReserveHost = nil, func(int64) (func(), error) { return nil, refusal }
	_, err = openTest(t, least).LoadKey(t.Context(), req)
	require.ErrorIs(t, err, refusal)
}

func TestALargerKeyGrowsTheWorkspaceUnderTheOthers(t *testing.T) {
	d, sample := openTest(t, 0), testcircuit.New(t, 4, 1)
	k := load(t, d, newMemoryKey(t, sample.System).request())
	want := prove(t, k, sample.Witness)
	r, polls := stage(t, k, sample.Witness), 0
	require.ErrorIs(t, r.Compute(t.Context(), backend.ComputeOptions{Preempt: func() bool { polls++; return polls > 8 }}), backend.ErrPreempted)
	load(t, d, newMemoryKey(t, testcircuit.New(t, 20, 1).System).request())
	requireSums(t, want, finish(t, r, backend.ComputeOptions{}))
}

func TestDamagedPointsAreNamed(t *testing.T) {
	d, sample := openTest(t, 0), testcircuit.New(t, 9, 1)
	source := newMemoryKey(t, sample.System)
	for name, damage := range map[string]func(point []byte){
		"a flipped bit": func(point []byte) { point[len(point)-9] ^= 4 },
		"compressed":    func(point []byte) { point[0] |= 0x80 },
		"the identity":  func(point []byte) { clear(point); point[0] = 0x40 },
		"zeros":         func(point []byte) { clear(point) },
		"y plus p": func(point []byte) {
			y := point[len(point)-fp.Bytes:]
			sum := fp.Modulus()
			sum.Add(sum, fp.Modulus().SetBytes(y)).FillBytes(y)
		},
	} {
		for _, section := range []snark.Section{snark.H, snark.A, snark.B2} {
			index := section.Points(sample.System) - 2
			point := source.sections[section][index*section.PointBytes():][:section.PointBytes()]
			original := slices.Clone(point)
			damage(point)
			_, err := d.LoadKey(t.Context(), source.request())
			require.ErrorIs(t, err, snark.ErrBadKey, name)
			require.ErrorContains(t, err, fmt.Sprintf("test.params: point %d of %s ", index, section))
			copy(point, original)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := d.LoadKey(ctx, source.request())
	require.ErrorIs(t, err, context.Canceled)
}

func TestTheMultiplierWritesTheCPUsBytes(t *testing.T) {
	d := openTest(t, 0)
	scalars := append(devicetest.Scalars(1, 9), devicetest.EdgeScalars()...)
	for _, section := range []snark.Section{snark.L, snark.B2} {
		var outputs [][]byte
		for _, dev := range []backend.Device{d, cpu.Open()} {
			m, err := dev.NewMultiplier()
			require.NoError(t, err)
			output := make([]byte, len(scalars)*section.PointBytes())
			require.NoError(t, m.Multiply(section, scalars, output))
			require.NoError(t, m.Close())
			outputs = append(outputs, output)
		}
		require.Equal(t, outputs[1], outputs[0])
	}
}
