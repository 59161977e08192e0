package gpu

import (
	"slices"
	"strings"
	"testing"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/r1cs/testcircuit"
	"github.com/kilnzk/kiln/internal/snark"
)

var skipB1 = backend.StageOptions{SkipB1: true}

func withoutB1(sums snark.Sums) snark.Sums {
	sums.B1 = bls12381.G1Jac{}
	return sums
}

func TestB1IsTheFirstToLeaveTheCard(t *testing.T) {
	devicetest.Device(t)
	sample := testcircuit.New(t, 50, 1)
	source := newMemoryKey(t, sample.System)
	req := source.request()
	whole := leastRoomFor(t, req, func(p backend.Placement) bool { return p.HostBytes == 0 })
	k := load(t, openTest(t, whole-1), req)
	require.Positive(t, k.Placement().HostBytes)
	require.Zero(t, k.Placement().StreamedBytes)
	require.False(t, k.Placement().SharesHost)

	want, r := prove(t, load(t, cpu.Open(), req), sample.Witness), stageWith(t, k, sample.Witness, skipB1)
	require.NoError(t, r.Compute(t.Context(), backend.ComputeOptions{}))
	got, err := r.Collect()
	require.NoError(t, err)
	for _, span := range r.Spans() {
		require.False(t, strings.HasPrefix(span.Name, "b1-") || span.Kind == device.UploadSpan && span.Name != "witness", span.Name)
	}
	r.Release()
	requireSums(t, withoutB1(want), got)
	requireSums(t, want, prove(t, k, sample.Witness))
}

func TestRunsWithAndWithoutB1ShareAPass(t *testing.T) {
	k, oracle, samples := streamedKeyOfThreeSlots(t)
	var wants []snark.Sums
	for _, sample := range samples {
		wants = append(wants, prove(t, oracle, sample.Witness))
	}
	var ofB1 []int
	for i, piece := range k.pieces {
		if piece.streamed && piece.section == snark.B1 {
			ofB1 = append(ofB1, i)
		}
	}
	require.NotEmpty(t, ofB1)

	first := stageWith(t, k, samples[0].Witness, skipB1)
	with, last := stage(t, k, samples[1].Witness).(*run), stageWith(t, k, samples[2].Witness, skipB1).(*run)
	require.NotEmpty(t, last.lackingPieces(true))
	requireSums(t, withoutB1(wants[0]), finish(t, first, backend.ComputeOptions{}))
	require.Equal(t, ofB1, with.lackingPieces(true), "the first run's pass served all but B1")
	require.Empty(t, last.lackingPieces(true))
	requireSums(t, wants[1], finish(t, with, backend.ComputeOptions{}))
	require.False(t, slices.ContainsFunc(ofB1, func(i int) bool { return last.added[i] }), "B1 was added for a run that skips it")
	requireSums(t, withoutB1(wants[2]), finish(t, last, backend.ComputeOptions{}))
}
