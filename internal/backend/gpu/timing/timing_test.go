package timing

import (
	"context"
	"testing"
	"time"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

// An idlePeer does no work, in no time.
type idlePeer struct{}

func (idlePeer) MSM(_, _ device.Ptr, _ int) (bls12381.G1Jac, time.Duration, error) {
	return bls12381.G1Jac{}, 0, nil
}

func (idlePeer) NTT(device.Ptr, int) (time.Duration, error) { return 0, nil }

func TestAPeersWrongResultsAreRefused(t *testing.T) {
	b := Bench{Card: devicetest.Card(t), NewMultiplier: cpu.Open().NewMultiplier, Peer: idlePeer{}}
	_, err := b.G1(t.Context(), 3)
	require.ErrorContains(t, err, "the peer's MSM gave a wrong result")
	_, err = b.NTT(t.Context(), 6)
	require.ErrorContains(t, err, "the peer: ")
	require.ErrorContains(t, err, "of an NTT is wrong")
}

func TestTimedKernelsCheckOut(t *testing.T) {
	b := Bench{Card: devicetest.Card(t), NewMultiplier: cpu.Open().NewMultiplier, Repeats: 2}
	for _, kernel := range []func(context.Context, int) (Times, error){b.G1, b.G2, b.NTT} {
		times, err := kernel(t.Context(), 5)
		require.NoError(t, err)
		require.Len(t, times.Ours, 2)
	}
	b.VRAMLimit = 1000
	_, err := b.G1(t.Context(), 5)
	require.ErrorIs(t, err, device.ErrNoRoom)
}
