package frontend_test

import (
	"bytes"
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend/backendtest"
	"github.com/kilnzk/kiln/internal/device"
)

func TestMultiExpOnAnyNumberOfThreads(t *testing.T) {
	const copies = 100
	for _, curve := range device.Curves {
		// Each point comes many times, so that several threads have a share.
		source := backendtest.New(curve, backendtest.Shape{Wires: 1, Committed: 100})
		w, once := source.Witness(1, nil)
		want, err := frontend.MultiExp(t.Context(), curve.ID(), bytes.Repeat(once[4], copies), bytes.Repeat(device.Bytes([]device.Scalar{curve.One()}), copies), 1)
		require.NoError(t, err)
		points, scalars := bytes.Repeat(source.Memory[4], copies), bytes.Repeat(w[device.ScalarBytes:], copies)
		for _, threads := range []int{0, 1, 5000} {
			got, err := frontend.MultiExp(t.Context(), curve.ID(), points, scalars, threads)
			require.NoError(t, err)
			require.Equal(t, want, got)
		}

		got, err := frontend.MultiExp(t.Context(), curve.ID(), nil, nil, 0)
		require.NoError(t, err)
		require.Equal(t, make([]byte, curve.G1().AffineBytes()), got)
		_, err = frontend.MultiExp(t.Context(), curve.ID(), source.Memory[4], scalars, 0)
		require.ErrorContains(t, err, "100 points")
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err = frontend.MultiExp(ctx, curve.ID(), points, scalars, 0)
		require.ErrorIs(t, err, context.Canceled)
	}
}
