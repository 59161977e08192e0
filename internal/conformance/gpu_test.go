//go:build cuda

package conformance_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/gpu"
)

func TestGPUProofsEqualBellpersons(t *testing.T) {
	cards, err := gpu.Devices()
	require.NotErrorIs(t, err, backend.ErrFault)
	if len(cards) == 0 {
		t.Skipf("there is no card (%v)", err)
	}
	testProofsEqualBellpersons(t, engine.CUDA)
}
