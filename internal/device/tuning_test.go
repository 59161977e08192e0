package device

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyCardsWithFastFP64TakeLimbs(t *testing.T) {
	for name, card := range map[string]struct {
		major, fp64Ratio int
		limbs            bool
	}{
		"T4": {7, 32, false}, "A100": {8, 2, false}, "RTX 4090": {8, 64, false},
		"H100": {9, 2, true}, "B200": {10, 2, true}, "RTX 5090": {12, 64, false},
	} {
		require.Equal(t, card.limbs, TuningFor(card.major, card.fp64Ratio).Limbs, name)
	}
}

func TestKernelSets(t *testing.T) {
	hopper, turing := TuningFor(9, 2), TuningFor(7, 32)
	hopper.SharedBytes, turing.SharedBytes = 227<<10, 64<<10
	under := func(card Tuning, set string) Tuning {
		tuning, err := card.WithKernels(set)
		require.NoError(t, err)
		return tuning
	}
	ada := TuningFor(8, 64)
	ada.SharedBytes = 99 << 10
	require.Equal(t, ada, under(hopper, "consumer"))
	require.Equal(t, hopper, under(hopper, ""))
	require.Equal(t, hopper, under(hopper, KernelSets[0]))
	for _, set := range KernelSets {
		require.Equal(t, turing, under(turing, set))
	}
	require.ErrorContains(t, CheckKernelSet("fast"), `"fast"; use auto or consumer`)
}
