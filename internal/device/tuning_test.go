package device

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCardsWithEnoughSharedMemoryTakeTheTensorField(t *testing.T) {
	for name, card := range map[string]struct {
		major, sharedKiB int
		tensor           bool
	}{
		"T4": {7, 64, false}, "A100": {8, 163, true}, "RTX 4090": {8, 99, true},
		"H100": {9, 227, true}, "RTX 5090": {12, 99, true},
	} {
		require.Equal(t, card.tensor, TuningFor(card.major, card.sharedKiB<<10).TensorField, name)
	}
}

func TestOnlyHopperTakesTheTensorNTT(t *testing.T) {
	hopper := TuningFor(9, 227<<10)
	require.True(t, hopper.TensorNTT)
	for _, other := range []Tuning{hopper.Consumer(), TuningFor(8, 163<<10), TuningFor(10, 227<<10)} {
		require.False(t, other.TensorNTT, other)
	}
}

func TestOnlyHopperAndItsLikeTakeAffineSums(t *testing.T) {
	for name, card := range map[string]struct {
		major, sharedKiB int
		affine           bool
	}{
		"A100": {8, 163, false}, "H100": {9, 227, true}, "B200": {10, 227, true}, "RTX 5090": {12, 99, false},
		"a later card, which runs the PTX of sm_120": {13, 227, false},
	} {
		tuning := TuningFor(card.major, card.sharedKiB<<10)
		require.Equal(t, card.affine, tuning.AffineSums, name)
		require.False(t, tuning.Consumer().AffineSums, name)
	}
}

func TestKernelSets(t *testing.T) {
	hopper, ada, turing := TuningFor(9, 227<<10), TuningFor(8, 99<<10), TuningFor(7, 64<<10)
	under := func(card Tuning, set string) Tuning {
		tuning, timed, err := card.WithKernels(set)
		require.Equal(t, set != "tensor" && set != "words", timed)
		require.NoError(t, err)
		return tuning
	}
	require.Equal(t, ada, under(hopper, "consumer"))
	require.Equal(t, hopper, under(hopper, ""))
	require.Equal(t, hopper, under(hopper, KernelSets[0]))
	require.Equal(t, hopper, under(hopper, "tensor"))
	require.Equal(t, "points in words, NTTs in words", under(hopper, "words").String())
	for _, set := range KernelSets {
		require.Equal(t, turing, under(turing, set))
	}
	require.ErrorContains(t, CheckKernelSet("fast"), `"fast"; use one of auto, consumer, tensor, words`)
}
