package cuda

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kilnzk/kiln/internal/device"
)

func TestOnlyStickyErrorsEndCUDA(t *testing.T) {
	for code, sticky := range map[int]bool{1: false, 2: false, 226: true, 700: true, 701: false, 702: true, 715: true, 719: true, 999: false} {
		err := errorOf(code, "text", "wait")
		assert.Equal(t, sticky, errors.Is(err, device.ErrLost), code)
		assert.Equal(t, code == 2, errors.Is(err, ErrOutOfMemory), code)
	}
}
