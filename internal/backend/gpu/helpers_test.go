package gpu

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sort"
	"sync/atomic"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/r1cs/testcircuit"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/snark/keys"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
	"github.com/kilnzk/kiln/synth"
)

// testTuning cuts a key of a few thousand points into many chunks.
var testTuning = tuning{
	smallLogSize: 6, hugeWitness: 1 << 20, mappedRows: 300, wideChunkBytes: 96 * 200, bitChunkBytes: 96 * 72,
	minGroupedBits: 1, groupBytes: 1 << 20, maxGrouped: 4, windowSubsets: 3, partChunkBytes: 96 * 104, pieceBytes: 96 * 90, reads: 3, uploads: 2, tableBits: 4, deriveWindow: 50,
}

// openTest opens the first card with a limit of so many bytes; zero is none.
// By the end of the test, everything on it must have been freed.
func openTest(t *testing.T, limit int) *cudaDevice {
	t.Helper()
	return openWith(t, limit, NewHost(0))
}

func openWith(t *testing.T, limit int, host *Host) *cudaDevice {
	t.Helper()
	if limit > 0 {
		limit += contextBytes
	}
	d, err := openCard(devicetest.Card(t), int64(limit), host, testTuning)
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
	form     snark.Form
	sections [snark.Sections][]byte
	inMemory bool // it has no identity
	// onRead, if set, is called before each read. Reads of the section cutOff fail.
	onRead    atomic.Pointer[func(snark.Section)]
	cutOff    atomic.Pointer[snark.Section]
	bytesRead atomic.Int64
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
	logs := devicetest.Scalars(uint64(section), backend.CircuitSpec(sys, snark.Plain, nil).PointCount(int(section)))
	if len(logs) > 4 { // Equal and opposite points.
		logs[3] = logs[2]
		logs[4].Neg(&logs[2])
	}
	return logs
}

func (k *memoryKey) Name(int) string { return "test.params" }

func (k *memoryKey) ReadPoints(_ context.Context, query, first int, dst []byte) error {
	section := snark.Section(query)
	if hook := k.onRead.Load(); hook != nil {
		(*hook)(section)
	}
	if cut := k.cutOff.Load(); cut != nil && *cut == section {
		return fmt.Errorf("%w: cut off", snark.ErrBadKey)
	}
	k.bytesRead.Add(int64(len(dst)))
	copy(dst, k.sections[section][first*section.PointBytes():])
	return nil
}

func (k *memoryKey) Identity() string {
	if k.inMemory {
		return ""
	}
	return fmt.Sprintf("%p", k)
}

func (k *memoryKey) Close() error { return nil }

// request presents the points as a file.
func (k *memoryKey) request() backend.KeyRequest {
	return backend.KeyRequest{Key: backend.CircuitSpec(k.sys, k.form, k), Slots: 2}
}

func (k *memoryKey) Open(context.Context) (frontend.Reader, error) { return k, nil }

func loadKey(t *testing.T, d backend.Device, req backend.KeyRequest) backend.Key {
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
	loaded, err := d.LoadKey(t.Context(), backend.KeyRequest{Key: pk.Spec(), Slots: 1})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, loaded.Close()) })
	return loaded, pk
}

func stage(t *testing.T, k backend.Key, w *r1cs.Witness) backend.Run {
	t.Helper()
	return stageWith(t, k, w, backend.RunOptions{SumUnused: true})
}

func stageWith(t *testing.T, k backend.Key, w *r1cs.Witness, opts backend.RunOptions) backend.Run {
	t.Helper()
	opts.Grouping.Alone = true
	r := k.Enqueue(w.Buffer, opts)
	require.NoError(t, r.Upload())
	return r
}

func finish(t *testing.T, r backend.Run, opts backend.ComputeOptions) snark.Sums {
	t.Helper()
	defer r.Release()
	return compute(t, r, opts)
}

// compute leaves the run to be released, so that its spans can be read.
func compute(t *testing.T, r backend.Run, opts backend.ComputeOptions) snark.Sums {
	t.Helper()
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
	require.Len(t, got, len(want))
	for query := range want {
		require.Equal(t, want[query], got[query], "query %d", query)
	}
}

// uploadBlocks puts a circuit's matrices on a bench.
func uploadBlocks(b *devicetest.Bench, sys *r1cs.System, basis frontend.Basis) *circuit {
	var measure device.Packer
	packBlocks(&measure, sys, basis, 1<<sys.LogDomain())
	return packBlocks(&device.Packer{Stream: b, Next: b.Alloc(int(measure.Next))}, sys, basis, 1<<sys.LogDomain())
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

// leastVRAM finds the smallest limit under which a key loads.
func leastVRAM(t *testing.T, req backend.KeyRequest) int {
	return leastVRAMFor(t, req, func(backend.Placement) bool { return true })
}

// leastVRAMFor finds the smallest limit under which a key's placement is good enough.
func leastVRAMFor(t *testing.T, req backend.KeyRequest, good func(backend.Placement) bool) int {
	return sort.Search(1<<30, func(limit int) bool {
		d, err := openCard(devicetest.Card(t), int64(contextBytes+limit), nil, testTuning)
		require.NoError(t, err)
		defer d.Close()
		planned, err := d.PlanKey(req)
		if err != nil {
			require.ErrorIs(t, err, device.ErrNoRoom)
		}
		return err == nil && good(planned)
	})
}

func pinned(t *testing.T, d *cudaDevice, sample testcircuit.Sample) *r1cs.Witness {
	buf, err := hostmem.Alloc(sample.System.WitnessBytes())
	require.NoError(t, err)
	copy(buf, sample.Witness.Buffer)
	require.NoError(t, d.Pin(buf))
	t.Cleanup(func() {
		require.NoError(t, d.Unpin(buf))
		hostmem.Free(buf)
	})
	return sample.System.WitnessIn(buf)
}

// A fixture is a key of a circuit that has both wide variables and bits, and witnesses for it
// with the CPU's sums.
type fixture struct {
	*memoryKey
	samples []testcircuit.Sample
	want    []snark.Sums // without B1
}

func newFixture(t *testing.T, passes, witnesses int) *fixture {
	devicetest.Device(t)
	f := &fixture{}
	for seed := range witnesses {
		f.samples = append(f.samples, testcircuit.New(t, passes, uint64(seed+1)))
	}
	f.memoryKey = newMemoryKey(t, f.samples[0].System)
	oracle := loadKey(t, cpu.Open(), f.request())
	for _, sample := range f.samples {
		f.want = append(f.want, finish(t, stageWith(t, oracle, sample.Witness, skipB1), backend.ComputeOptions{}))
	}
	return f
}

var skipB1 = backend.RunOptions{}

// traffic is the bytes of a key that a run read from the file, and those that reached the card.
// Only the second is exact: an interrupted pass drops what it has read ahead, and reads it again.
type traffic struct{ read, moved int64 }

// check proves the first witness alone.
func (f *fixture) check(t *testing.T, k backend.Key) traffic {
	t.Helper()
	before := f.bytesRead.Load()
	r := stageWith(t, k, pinned(t, k.(*key).device, f.samples[0]), skipB1)
	defer r.Release()
	requireSums(t, f.want[0], compute(t, r, backend.ComputeOptions{}))
	// A dropped read that ended later would be counted for the next run.
	reads := k.(*key).file.reads
	require.NoError(t, reads.Acquire(t.Context(), testTuning.readsOfFile()))
	reads.Release(testTuning.readsOfFile())
	return traffic{f.bytesRead.Load() - before, movedBytes(r.Spans())}
}

func movedBytes(spans []device.Span) (bytes int64) {
	for _, span := range spans {
		if span.Name == "key" {
			bytes += span.Bytes
		}
	}
	return bytes
}
