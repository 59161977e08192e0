package gpu

import (
	"context"
	"math/rand/v2"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/r1cs/testcircuit"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/snark/keys"
	"github.com/kilnzk/kiln/synth"
)

// testTuning cuts a key of a few thousand points into many chunks.
var testTuning = tuning{
	smallLogSize: 6, largeWitness: 1 << 20, chunkBytes: []int{96 * 200}, subsetChunkBytes: 96 * 70,
	loadBytes: 96 * 90, loadWorkers: 3, tableBits: 4, deriveWindow: 50,
}

// openTest opens the first card with room for the given bytes; zero is no limit.
// By the end of the test, everything on it must have been freed.
func openTest(t *testing.T, room int) *cudaDevice {
	t.Helper()
	if room > 0 {
		room += contextBytes
	}
	d, err := openCard(devicetest.Card(t), int64(room), testTuning)
	require.NoError(t, err)
	t.Cleanup(func() {
		used, _ := d.Memory()
		require.Zero(t, used)
		require.NoError(t, d.Close())
	})
	return d
}

// A memoryKey is a key file's points, and the CPU backend's view of them.
type memoryKey struct {
	sys      *r1cs.System
	sections [snark.Sections][]byte
}

// newMemoryKey draws points that are unrelated to the circuit. The backends must
// agree on any points, and these are quick to make.
func newMemoryKey(t *testing.T, sys *r1cs.System) *memoryKey {
	t.Helper()
	m, err := cpu.Open().NewMultiplier()
	require.NoError(t, err)
	k := &memoryKey{sys: sys}
	for section := range snark.Sections {
		logs := memoryKeyLogs(sys, section)
		k.sections[section] = make([]byte, len(logs)*section.PointBytes())
		require.NoError(t, m.Multiply(section, logs, k.sections[section]))
	}
	require.NoError(t, m.Close())
	return k
}

func memoryKeyLogs(sys *r1cs.System, section snark.Section) []fr.Element {
	logs := devicetest.Scalars(uint64(section), section.Points(sys))
	if len(logs) > 4 { // Equal and opposite points.
		logs[3] = logs[2]
		logs[4].Neg(&logs[2])
	}
	return logs
}

func (k *memoryKey) Name(snark.Section) string { return "test.params" }

func (k *memoryKey) ReadPoints(_ context.Context, section snark.Section, first int, dst []byte) error {
	copy(dst, k.sections[section][first*section.PointBytes():])
	return nil
}

func (k *memoryKey) request() backend.KeyRequest {
	return backend.KeyRequest{System: k.sys, Source: k, Slots: 2}
}

func load(t *testing.T, d backend.Device, req backend.KeyRequest) backend.Key {
	t.Helper()
	loaded, err := d.LoadKey(t.Context(), req)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, loaded.Close()) })
	return loaded
}

func loadDevelopment(t *testing.T, d backend.Device, sys *r1cs.System) (backend.Key, *keys.ProvingKey) {
	t.Helper()
	pk, err := keys.Development(t.Context(), sys)
	require.NoError(t, err)
	loaded, err := pk.Load(t.Context(), d, backend.KeyRequest{Slots: 1})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, loaded.Close()) })
	return loaded, pk
}

func stage(t *testing.T, k backend.Key, w *r1cs.Witness) backend.Run {
	t.Helper()
	return stageWith(t, k, w, backend.StageOptions{})
}

func stageWith(t *testing.T, k backend.Key, w *r1cs.Witness, opts backend.StageOptions) backend.Run {
	t.Helper()
	r := k.Stage(w, opts)
	require.NoError(t, r.Upload())
	return r
}

func finish(t *testing.T, r backend.Run, opts backend.ComputeOptions) snark.Sums {
	t.Helper()
	defer r.Release()
	require.NoError(t, r.Compute(t.Context(), opts))
	sums, err := r.Collect()
	require.NoError(t, err)
	return sums
}

func prove(t *testing.T, k backend.Key, w *r1cs.Witness) snark.Sums {
	t.Helper()
	return finish(t, stage(t, k, w), backend.ComputeOptions{})
}

func requireSums(t *testing.T, want, got snark.Sums) {
	t.Helper()
	equal := [...]bool{want.H.Equal(&got.H), want.L.Equal(&got.L), want.A.Equal(&got.A), want.B1.Equal(&got.B1), want.B2.Equal(&got.B2)}
	require.Equal(t, [...]bool{true, true, true, true, true}, equal, "H, L, A, B1, B2")
}

// hashes is a circuit of SHA-256 and Poseidon blocks, as Filecoin's are.
func hashes(t *testing.T, passes int) testcircuit.Sample {
	return testcircuit.Build(t, func(b *synth.Builder) {
		random := rand.New(rand.NewPCG(1, 1))
		salt := b.Input(testcircuit.Scalar(random))
		b.Repeat("hash", passes, func(b *synth.Builder, i int) {
			leaf := b.Num(testcircuit.Scalar(rand.New(rand.NewPCG(2, uint64(i)))))
			b.Inputize(b.Poseidon(b.SHA256Nums(salt, leaf), leaf))
		})
	})
}
