package gpu

import (
	"fmt"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/r1cs/testcircuit"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/synth"
)

// openTabled is openTest, with sign tables for keys of any size.
func openTabled(t *testing.T, room int, tupleSizes ...int) *cudaDevice {
	t.Helper()
	d := openTest(t, room)
	d.tuning.tupleSizes = tupleSizes
	return d
}

func plan(t *testing.T, d *cudaDevice, req backend.KeyRequest) *placement {
	t.Helper()
	d.placing.Lock()
	defer d.placing.Unlock()
	p, err := d.place(req)
	require.NoError(t, err)
	return p
}

// pauseAfter computes that many steps of a run.
func pauseAfter(t *testing.T, r backend.Run, steps int) {
	t.Helper()
	opts := backend.ComputeOptions{Preempt: func() bool { steps--; return steps < 0 }}
	require.ErrorIs(t, r.Compute(t.Context(), opts), backend.ErrPreempted)
}

func TestSumsFromSignTablesEqualTheCPUs(t *testing.T) {
	slow := devicetest.Slow(t)
	samples := map[string]testcircuit.Sample{
		"only a bit":  testcircuit.Build(t, func(b *synth.Builder) { b.Bit(true) }),
		"many passes": testcircuit.New(t, 7, 2),
	}
	if !slow {
		samples["hashes"] = hashes(t, 4)
	}
	for name, sample := range samples {
		source := newMemoryKey(t, sample.System)
		want := prove(t, load(t, cpu.Open(), source.request()), sample.Witness)
		for arithmetic, card := range devicetest.Arithmetics(t) {
			for _, size := range []int{3, 4} {
				t.Run(fmt.Sprintf("%s by %d in %s", name, size, arithmetic), func(t *testing.T) {
					tuning := testTuning
					tuning.tupleSizes = []int{size}
					d, err := openCard(card, 0, tuning)
					require.NoError(t, err)
					t.Cleanup(func() { require.NoError(t, d.Close()) })
					planned, err := d.PlanKey(source.request())
					require.NoError(t, err)
					k := load(t, d, source.request()).(*key)
					require.Equal(t, size, k.tables[snark.L].TupleSize)
					require.Zero(t, k.tables[snark.B1])
					used, _ := d.Memory()
					require.Equal(t, planned.DeviceBytes, used)
					requireSums(t, want, prove(t, k, sample.Witness))
				})
			}
		}
	}
}

func TestADevelopmentKeyWithSignTablesGivesAValidProof(t *testing.T) {
	sample := testcircuit.New(t, 2, 3)
	k, pk := loadDevelopment(t, openTabled(t, 0, 4), sample.System)
	require.Equal(t, 4, k.(*key).tupleSize)
	sums := prove(t, k, sample.Witness)
	proof := pk.VerifyingKey().Assemble(&sums, snark.Blinding{R: fr.NewElement(3), S: fr.NewElement(4)})
	require.NoError(t, pk.VerifyingKey().Verify(proof, sample.Inputs))
}

func TestPreemptionBetweenSignTablesKeepsTheSums(t *testing.T) {
	devicetest.Device(t)
	sample, other := testcircuit.New(t, 3, 1), testcircuit.New(t, 3, 2)
	source := newMemoryKey(t, sample.System)
	oracle := load(t, cpu.Open(), source.request())
	want, wantOther := prove(t, oracle, sample.Witness), prove(t, oracle, other.Witness)
	for _, size := range []int{3, 4} {
		k := load(t, openTabled(t, 0, size), source.request())
		// It starts over after L's table, and later goes on after A's.
		r := stage(t, k, sample.Witness)
		pauseAfter(t, r, 2)
		requireSums(t, wantOther, prove(t, k, other.Witness))
		pauseAfter(t, r, 2)
		require.Len(t, r.(*run).lackingPieces(false), 2, "B1 and B2")
		requireSums(t, want, finish(t, r, backend.ComputeOptions{}))
	}
}

func TestSignTablesLeaveHalfOfTheMemoryAndRoomForASecondKey(t *testing.T) {
	devicetest.Device(t)
	req := backend.KeyRequest{System: testcircuit.New(t, 200, 1).System, Slots: 1}
	d := openTest(t, 0)
	bare := plan(t, d, req)
	whole, twin := bare.deviceBytes()+d.loaderBytes(req.System), bare.deviceBytes()-bare.needs.bytes()
	_, by3 := bare.signTables(3)
	_, by4 := bare.signTables(4)
	require.Less(t, 2*by4, twin)

	for _, c := range []struct{ free, tupleSize int }{
		{0, 0}, {2*by3 - 1, 0}, {2 * by3, 3}, {2*by4 - 1, 3}, {2 * by4, 4}, {twin - 1, 4},
		{twin, 0}, {twin + by3 - 1, 0}, {twin + by3, 3}, {twin + by4 - 1, 3}, {twin + by4, 4},
	} {
		require.Equal(t, c.tupleSize, plan(t, openTabled(t, whole+c.free, 4, 3), req).tupleSize, "with %d bytes free", c.free)
	}

	streamed := plan(t, openTabled(t, leastRoom(t, req)+twin/2, 4, 3), req)
	require.Positive(t, streamed.report(false).StreamedBytes)
	require.Zero(t, streamed.tupleSize)

	d = openTabled(t, 0, 4, 3)
	d.tuning.leastTabledBits = bare.points[snark.L][bitPart].Count + 1
	require.Zero(t, plan(t, d, req).tupleSize)
}

func TestSignTablesMakeWayForAKeyThatNeedsTheirMemory(t *testing.T) {
	devicetest.Device(t)
	sample, larger := testcircuit.New(t, 5, 1), testcircuit.New(t, 12, 2)
	req, largerReq := newMemoryKey(t, sample.System).request(), newMemoryKey(t, larger.System).request()
	want := prove(t, load(t, cpu.Open(), req), sample.Witness)

	// The room holds just the two keys, without tables.
	bare := openTest(t, 0)
	bareFirst := load(t, bare, req).Placement()
	bareSecond, err := bare.PlanKey(largerReq)
	require.NoError(t, err)
	room := int(bareFirst.DeviceBytes+bareSecond.DeviceBytes) + bare.loaderBytes(larger.System)

	for _, size := range []int{3, 4} {
		d := openTabled(t, room, size)
		k := load(t, d, req).(*key)
		planned, err := d.PlanKey(largerReq)
		require.NoError(t, err)
		require.Equal(t, bareSecond, planned)
		require.Greater(t, k.Placement().DeviceBytes, bareFirst.DeviceBytes, "planning undoes nothing")

		// This run takes L from its table, and the others from doubled points.
		r := stage(t, k, sample.Witness)
		pauseAfter(t, r, 2)
		second := load(t, d, largerReq)
		require.Equal(t, [2]backend.Placement{bareFirst, bareSecond}, [2]backend.Placement{k.Placement(), second.Placement()})
		used, _ := d.Memory()
		require.Equal(t, bareFirst.DeviceBytes+bareSecond.DeviceBytes, used)
		requireSums(t, want, finish(t, r, backend.ComputeOptions{}))
		requireSums(t, want, prove(t, k, sample.Witness))
	}

	d := openTabled(t, 0, 4)
	k := load(t, d, req).(*key)
	load(t, d, largerReq)
	require.Equal(t, 4, k.tables[snark.L].TupleSize, "with room for both, the tables stay")
}
