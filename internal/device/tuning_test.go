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
