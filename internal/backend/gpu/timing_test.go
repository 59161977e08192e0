package gpu

import (
	"testing"
	"time"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
)

// An idleRival does no work, in no time.
type idleRival struct{}

func (idleRival) MSM(_, _ device.Ptr, _ int) (bls12381.G1Jac, time.Duration, error) {
	return bls12381.G1Jac{}, 0, nil
}

func (idleRival) NTT(device.Ptr, int) (time.Duration, error) { return 0, nil }

func TestARivalsWrongResultsAreRefused(t *testing.T) {
	d := openTest(t, 0)
	_, err := CompareMSM(t.Context(), d, 3, 0, idleRival{})
	require.ErrorContains(t, err, "the rival's MSM gave a wrong result")
	_, err = CompareNTT(t.Context(), d, 6, 1, idleRival{})
	require.ErrorContains(t, err, "the rival: ")
	require.ErrorContains(t, err, "of an NTT is wrong")
}
