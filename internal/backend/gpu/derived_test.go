package gpu

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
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
	"github.com/kilnzk/kiln/synth"
)

// derivedRequest is for the derived form of newMemoryKey's points.
func derivedRequest(plain *memoryKey) backend.KeyRequest {
	k := memoryKey{sys: plain.sys, form: snark.Derived, sections: plain.sections}
	h, l := testcircuit.Derive(k.sys, memoryKeyLogs(k.sys, snark.H), memoryKeyLogs(k.sys, snark.L))
	for section, logs := range [][]fr.Element{snark.H: h, snark.L: l} {
		k.sections[section] = nil
		for _, point := range devicetest.G1Points(logs) {
			encoded := point.RawBytes()
			k.sections[section] = append(k.sections[section], encoded[:]...)
		}
	}
	return k.request()
}

// requireSameProof allows the two forms to divide their work between H and L differently.
func requireSameProof(t *testing.T, want, got snark.Sums) {
	t.Helper()
	joined := func(sums snark.Sums) snark.Sums {
		points := device.Values[bls12381.G1Affine](slices.Concat(sums[snark.H], sums[snark.L]))
		points[0].Add(&points[0], &points[1])
		return append(snark.Sums{device.Bytes(points[:1])}, sums[snark.A:]...)
	}
	requireSums(t, joined(want), joined(got))
}

func TestADerivedKeyGivesThePlainOnesProof(t *testing.T) {
	samples := map[string]testcircuit.Sample{
		"empty":       testcircuit.Build(t, func(*synth.Builder) {}),
		"only a bit":  testcircuit.Build(t, func(b *synth.Builder) { b.Bit(true) }),
		"many passes": testcircuit.New(t, 35, 2),
	}
	if !devicetest.Slow(t) {
		samples["hashes"] = hashes(t, 2)
	}
	for name, sample := range samples {
		t.Run(name, func(t *testing.T) {
			plain := newMemoryKey(t, sample.System)
			k := loadKey(t, openTest(t, 0), derivedRequest(plain))
			requireSameProof(t, prove(t, loadKey(t, cpu.Open(), plain.request()), sample.Witness), prove(t, k, sample.Witness))
		})
	}
}

func TestTheRowOfAClearBitHasTheScalarZero(t *testing.T) {
	b, values := devicetest.NewBench(t), []bool{false, true, true, false, false}
	sample := testcircuit.Build(t, func(b *synth.Builder) {
		for _, value := range values {
			b.Bit(value)
		}
	})
	sys, n := sample.System, 1<<sample.System.LogDomain()
	c, wide := uploadBlocks(b, sys, frontend.Derived), devicetest.Put(b, sample.Witness.Buffer)
	da, db := devicetest.Put(b, devicetest.Scalars(1, n)), devicetest.Put(b, devicetest.Scalars(2, n))
	for i, block := range c.blocks[shiftedA] {
		b.ProductRule(da, db, block, c.blocks[r1cs.B][i], device.Witness{Wide: wide, Bits: wide.Add(len(sample.Witness.Wide) * fr.Bytes)})
	}
	for row, scalar := range devicetest.Get[fr.Element](b, da, n) {
		require.Equal(t, row < len(values) && values[row], !scalar.IsZero(), "row %d", row)
	}
}

func TestADerivedKeyCanBeStreamed(t *testing.T) {
	devicetest.Device(t)
	sample := testcircuit.New(t, 17, 1)
	plain := newMemoryKey(t, sample.System)
	want, req := prove(t, loadKey(t, cpu.Open(), plain.request()), sample.Witness), derivedRequest(plain)
	least := leastVRAM(t, req)
	for _, more := range []int{0, 100_000} {
		t.Run(fmt.Sprint(more), func(t *testing.T) {
			d := openTest(t, least+more)
			k := loadKey(t, d, req)
			require.Positive(t, k.Placement().StreamedBytes)
			requireSameProof(t, want, prove(t, k, pinned(t, d, sample)))
		})
	}
}

func TestOnlyDerivedSectionsMayHoldTheIdentity(t *testing.T) {
	d, sys := openTest(t, 0), testcircuit.New(t, 1, 1).System
	identity := append([]byte{0x40}, make([]byte, 95)...)
	for _, c := range []struct {
		section snark.Section
		point   []byte
	}{
		{snark.A, identity}, {snark.L, make([]byte, 96)}, {snark.H, append(identity[:95:95], 1)},
	} {
		req := derivedRequest(newMemoryKey(t, sys))
		copy(req.Key.Source.(*memoryKey).sections[c.section][96:], c.point)
		_, err := d.LoadKey(t.Context(), req)
		require.ErrorIs(t, err, snark.ErrBadKey)
		require.ErrorContains(t, err, "point 1 of "+c.section.String())
	}
}

// developmentFile writes a development key, and opens it.
func developmentFile(t *testing.T, sys *r1cs.System) (computed, file *keys.ProvingKey) {
	computed, err := keys.Development(t.Context(), sys)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "test.params")
	require.NoError(t, computed.Write(t.Context(), path, cpu.Open(), nil))
	file, err = keys.Open(path, sys)
	require.NoError(t, err)
	return computed, file
}

// A pointRecorder is a device that keeps the H and L of the key that it is to load.
type pointRecorder struct {
	backend.Device
	points []byte
}

func (r *pointRecorder) LoadKey(ctx context.Context, req backend.KeyRequest) (backend.Key, error) {
	loaded, err := r.Device.LoadKey(ctx, req)
	for query := 0; query <= int(snark.L) && err == nil; query++ {
		points := make([]byte, req.Key.PointCount(query)*req.Key.PointBytes(query))
		err = loaded.(*key).file.ReadPoints(ctx, query, 0, points)
		r.points = append(r.points, points...)
	}
	return loaded, err
}

func proofOn(t *testing.T, device backend.Device, pk *keys.ProvingKey, sample testcircuit.Sample) snark.Proof {
	k, err := device.LoadKey(t.Context(), backend.KeyRequest{Key: pk.Spec(), Slots: 1})
	require.NoError(t, err)
	sums := prove(t, k, sample.Witness)
	require.NoError(t, k.Close())
	return pk.VerifyingKey().Assemble(sums, snark.Blinding{R: fr.NewElement(3), S: fr.NewElement(4)})
}

// An interrupter cancels a derivation when a third of it is done.
type interrupter struct {
	cancel func()
	notes  string
}

func (i *interrupter) Progress(done, total int64) {
	if 3*done > total {
		i.cancel()
	}
}

func (i *interrupter) Notef(format string, args ...any) { i.notes += fmt.Sprintf(format+"\n", args...) }

func TestBothRoutesGiveTheSamePointsAndTheCPUsProof(t *testing.T) {
	d, sample := openTest(t, 0), testcircuit.New(t, 2, 3)
	computed, file := developmentFile(t, sample.System)
	ctx, cancel := context.WithCancel(t.Context())
	watcher := &interrupter{cancel: cancel}
	require.ErrorIs(t, file.WriteDerived(ctx, keys.DerivedPath(file.Name()), d, watcher), context.Canceled)
	require.NoFileExists(t, keys.DerivedPath(file.Name()))
	require.NoError(t, file.WriteDerived(t.Context(), keys.DerivedPath(file.Name()), d, watcher))
	require.Regexp(t, `^The work so far is kept in .*\nGoing on from [1-9].*\n$`, watcher.notes)
	derived, err := os.ReadFile(keys.DerivedPath(file.Name()))
	require.NoError(t, err)

	want := proofOn(t, cpu.Open(), file, sample)
	require.NoError(t, file.VerifyingKey().Verify(want, sample.Inputs))
	for _, plain := range []*keys.ProvingKey{computed, file} {
		pk, err := plain.PreferDerived(t.Context())
		require.NoError(t, err)
		recorder := &pointRecorder{Device: d}
		require.Equal(t, want, proofOn(t, recorder, pk, sample), pk.Name())
		require.True(t, slices.Equal(derived[160:], recorder.points), pk.Name())
	}
}
