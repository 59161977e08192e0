package gpu

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/r1cs/testcircuit"
	"github.com/kilnzk/kiln/internal/snark"
)

func TestALargerKeyGrowsTheWorkspaceUnderTheOthers(t *testing.T) {
	d, sample := openTest(t, 0), testcircuit.New(t, 4, 1)
	k := loadKey(t, d, newMemoryKey(t, sample.System).request())
	want := prove(t, k, sample.Witness)
	r, polls := stage(t, k, sample.Witness), 0
	require.ErrorIs(t, r.Compute(t.Context(), backend.ComputeOptions{Preempt: func() bool { polls++; return polls > 8 }}), backend.ErrPreempted)
	loadKey(t, d, newMemoryKey(t, testcircuit.New(t, 20, 1).System).request())
	requireSums(t, want, finish(t, r, backend.ComputeOptions{}))
}

func TestDamagedPointsAreNamed(t *testing.T) {
	d, sample := openTest(t, 0), testcircuit.New(t, 9, 1)
	source := newMemoryKey(t, sample.System)
	for name, damage := range map[string]func(point []byte){
		"a flipped bit": func(point []byte) { point[len(point)-9] ^= 4 },
		"compressed":    func(point []byte) { point[0] |= 0x80 },
		"the identity":  func(point []byte) { clear(point); point[0] = 0x40 },
		"zeros":         func(point []byte) { clear(point) },
		"y plus p": func(point []byte) {
			y := point[len(point)-fp.Bytes:]
			sum := fp.Modulus()
			sum.Add(sum, fp.Modulus().SetBytes(y)).FillBytes(y)
		},
	} {
		for _, section := range []snark.Section{snark.H, snark.A, snark.B2} {
			index := backend.CircuitSpec(sample.System, snark.Plain, nil).PointCount(int(section)) - 2
			point := source.sections[section][index*section.PointBytes():][:section.PointBytes()]
			original := slices.Clone(point)
			damage(point)
			_, err := d.LoadKey(t.Context(), source.request())
			require.ErrorIs(t, err, snark.ErrBadKey, name)
			require.ErrorContains(t, err, fmt.Sprintf("test.params: point %d of %s ", index, section))
			copy(point, original)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := d.LoadKey(ctx, source.request())
	require.ErrorIs(t, err, context.Canceled)
}

func TestTheMultiplierWritesTheCPUsBytes(t *testing.T) {
	d := openTest(t, 0)
	scalars := append(devicetest.Scalars(1, 9), devicetest.EdgeScalars()...)
	for _, section := range []snark.Section{snark.L, snark.B2} {
		var outputs [][]byte
		for _, dev := range []backend.Device{d, cpu.Open()} {
			m, err := dev.NewMultiplier()
			require.NoError(t, err)
			output := make([]byte, len(scalars)*section.PointBytes())
			require.NoError(t, m.Multiply(section, scalars, output))
			require.NoError(t, m.Close())
			outputs = append(outputs, output)
		}
		require.Equal(t, outputs[1], outputs[0])
	}
}
