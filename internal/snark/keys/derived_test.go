package keys

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/r1cs/testcircuit"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/synth"
)

func TestDerivedScalarsFollowTheDefinition(t *testing.T) {
	longBlock := testcircuit.Build(t, func(b *synth.Builder) {
		x := b.Input(fr.One())
		for range rowBatch + 7 {
			x = b.Mul(x, x)
		}
	})
	// In this one, L' grows over W.
	threeWaves := testcircuit.New(t, 300, 1)
	require.Less(t, shiftOffset(threeWaves.System), threeWaves.System.Aux/2)
	empty := testcircuit.Build(t, func(*synth.Builder) {})
	for _, sample := range []testcircuit.Sample{empty, testcircuit.New(t, 1, 1), testcircuit.New(t, 40, 1), longBlock, threeWaves} {
		sys := sample.System
		want := textbookScalars(sys)
		want[snark.H], want[snark.L] = testcircuit.Derive(sys, want[snark.H], want[snark.L])
		src := openLogarithms(t, sys, snark.Derived)
		for s := range snark.Sections {
			// The cuts fall among the inputs and after them.
			data, first := make([]byte, backend.CircuitSpec(sys, snark.Derived, nil).PointCount(int(s))*s.PointBytes()), 0
			for piece := range slices.Chunk(data, (3+sys.Rows/2*int(1-s%2))*s.PointBytes()) {
				require.NoError(t, src.ReadPoints(t.Context(), int(s), first, piece))
				first += len(piece) / s.PointBytes()
			}
			require.True(t, slices.Equal(want[s], scalarsIn(s, data)), "section %v of %d rows", s, sys.Rows)
		}
	}
}

// A trapdoorDeriver derives development keys without a card, and then returns its error.
type trapdoorDeriver struct{ err error }

func (d trapdoorDeriver) Derive(ctx context.Context, req backend.DeriveRequest) error {
	src, err := newComputedSource(req.System, snark.Derived, cpu.Open(), func() {})
	if err != nil {
		return err
	}
	defer src.Close()
	out := io.MultiWriter(io.NewOffsetWriter(req.File, 0), req.Checked)
	for _, s := range []snark.Section{snark.H, snark.L} {
		data := make([]byte, backend.CircuitSpec(req.System, snark.Derived, nil).PointCount(int(s))*s.PointBytes())
		if err := src.ReadPoints(ctx, int(s), 0, data); err != nil {
			return err
		}
		if _, err := out.Write(data); err != nil {
			return err
		}
	}
	return d.err
}

// withDerived returns a plain key that has a .derived file, and that file's path and contents.
func withDerived(t testing.TB) (*ProvingKey, string, []byte) {
	sys, keyPath, _ := written(t, 1)
	key, err := Open(keyPath, sys)
	require.NoError(t, err)
	path := DerivedPath(keyPath)
	require.NoError(t, key.WriteDerived(t.Context(), path, trapdoorDeriver{}, nil))
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.EqualValues(t, key.DerivedSize(), len(data))
	return key, path, data
}

func TestADerivedFileServesThePointsThatWereWritten(t *testing.T) {
	key, path, _ := withDerived(t)
	derived, err := key.PreferDerived(t.Context())
	require.NoError(t, err)
	require.Equal(t, path, derived.DerivedName())
	require.NoError(t, derived.CheckDerived(t.Context(), nil))

	computed, err := Development(t.Context(), key.sys)
	require.NoError(t, err)
	computed, err = computed.PreferDerived(t.Context())
	require.NoError(t, err)
	var sections [2][snark.Sections][]byte
	for i, k := range []*ProvingKey{derived, computed} {
		require.Equal(t, snark.Derived, k.Form())
		src, err := k.openSource(t.Context(), cpu.Open())
		require.NoError(t, err)
		for s := range snark.Sections {
			sections[i][s] = make([]byte, backend.CircuitSpec(k.sys, snark.Derived, nil).PointCount(int(s))*s.PointBytes())
			require.NoError(t, src.ReadPoints(t.Context(), int(s), 0, sections[i][s]))
		}
		require.NoError(t, src.Close())
	}
	require.Equal(t, sections[0], sections[1])

	_, err = cpu.Open().LoadKey(t.Context(), backend.KeyRequest{Key: derived.Spec()})
	require.ErrorContains(t, err, "the CPU does not prove with derived keys")
	require.ErrorIs(t, key.WriteDerived(t.Context(), path, trapdoorDeriver{}, nil), fs.ErrExist)
}

func TestAFailedDerivationLeavesThePlainKeyAlone(t *testing.T) {
	sys, path, _ := written(t, 1)
	key, err := Open(path, sys)
	require.NoError(t, err)
	failure := errors.New("the check failed")
	require.ErrorIs(t, key.WriteDerived(t.Context(), DerivedPath(path), trapdoorDeriver{failure}, nil), failure)
	same, err := key.PreferDerived(t.Context())
	require.NoError(t, err)
	require.Same(t, key, same)
}

func TestAFileOfVersion1IsRefusedAndReplaced(t *testing.T) {
	key, path, current := withDerived(t)
	target, old := filepath.Join(t.TempDir(), "elsewhere"), slices.Clone(current)
	old[versionAt] = 1
	require.NoError(t, errors.Join(os.WriteFile(target, old, 0o600), os.Remove(path), os.Symlink(target, path)))
	requireFile := func(want []byte) {
		t.Helper()
		got, err := os.ReadFile(target)
		require.NoError(t, err)
		require.True(t, bytes.Equal(want, got))
	}
	_, err := key.PreferDerived(t.Context())
	requireBadKey(t, err, path, "`kiln params derive` replaces it")

	failure := errors.New("the check failed")
	require.ErrorIs(t, key.WriteDerived(t.Context(), path, trapdoorDeriver{failure}, nil), failure)
	requireFile(old)
	require.NoError(t, key.WriteDerived(t.Context(), path, trapdoorDeriver{}, nil))
	requireFile(current)

	require.NoError(t, os.WriteFile(target, flipped(old, verifyingKeyAt), 0o600))
	require.ErrorIs(t, key.WriteDerived(t.Context(), path, trapdoorDeriver{}, nil), fs.ErrExist, "another key's file")
}

// Offsets in the header, as docs/formats.md gives them.
const versionAt, checksumAt, keyAt, verifyingKeyAt, circuitAt, fingerprintAt = 19, 28, 32, 64, 96, 128

func flipped(data []byte, offsets ...int) []byte {
	data = slices.Clone(data)
	for _, offset := range offsets {
		data[offset] ^= 2
	}
	return data
}

func TestUnfitDerivedFilesAreRefusedByName(t *testing.T) {
	key, path, data := withDerived(t)
	for _, c := range []struct {
		cause    string
		contents []byte
	}{
		{"cut off", nil},
		{"cut off", data[:100]},
		{"cut off", data[:len(data)-1]},
		{"should have", append(slices.Clone(data), 0)},
		{"not a derived key", flipped(data, 0)},
		{"version 0", flipped(data, versionAt)},
		{"version 3", slices.Concat(data[:versionAt], []byte{3}, data[versionAt+1:])},
		{"another key", flipped(data, verifyingKeyAt)},
		{"another circuit", flipped(data, circuitAt, fingerprintAt)},
	} {
		require.NoError(t, os.WriteFile(path, c.contents, 0o600))
		_, err := key.PreferDerived(t.Context())
		requireBadKey(t, err, path, c.cause)
		require.ErrorContains(t, err, "kiln params derive")
	}

	require.NoError(t, errors.Join(os.Remove(path), os.Symlink(path+".absent", path)))
	_, err := key.PreferDerived(t.Context())
	requireBadKey(t, err, path, "no such file")
}

func TestADerivedFileIsTiedToTheCircuitAndNotToItsBlocks(t *testing.T) {
	key, path, _ := withDerived(t)
	open := func(change func(sys *r1cs.System)) error {
		sys := *key.sys
		change(&sys)
		require.NotEqual(t, key.sys.Fingerprint(), sys.Fingerprint())
		_, err := (&ProvingKey{sys: &sys, vk: key.vk, path: key.path}).PreferDerived(t.Context())
		return err
	}
	require.NoError(t, open(func(sys *r1cs.System) { sys.Blocks = append(slices.Clone(sys.Blocks), r1cs.Block{}) }))
	requireBadKey(t, open(func(sys *r1cs.System) {
		sys.Coefficients = slices.Clone(sys.Coefficients)
		sys.Coefficients[1].Double(&sys.Coefficients[1])
	}), path, "another circuit")
}

func TestTheFullCheckFindsWhatOpeningCannot(t *testing.T) {
	key, path, data := withDerived(t)
	before, err := key.PreferDerived(t.Context())
	require.NoError(t, err)
	for cause, offset := range map[string]int{"checksum": len(data) - 1, "has changed since": keyAt} {
		require.NoError(t, os.WriteFile(path, flipped(data, offset), 0o600))
		derived, err := key.PreferDerived(t.Context())
		require.NoError(t, err)
		requireBadKey(t, derived.CheckDerived(t.Context(), nil), path, cause)
	}

	require.NoError(t, os.WriteFile(path, flipped(data, keyAt), 0o600))
	_, err = before.openSource(t.Context(), nil)
	requireBadKey(t, err, path, "replaced")
}

// FuzzDerivedHeader replaces the start of a sound file. Whatever is accepted must name this
// key and circuit.
func FuzzDerivedHeader(f *testing.F) {
	key, _, data := withDerived(f)
	sound := data[:derivedHeaderBytes]
	f.Add(sound)
	f.Add(flipped(sound, fingerprintAt))
	f.Add(sound[:versionAt])
	f.Fuzz(func(t *testing.T, head []byte) {
		header, err := readDerivedHeader(bytes.NewReader(head))
		if err != nil || key.checkDerivedHeader(t.Context(), &header, int64(len(data))) != nil {
			return
		}
		same := func(from, to int) bool { return bytes.Equal(head[from:to], sound[from:to]) }
		require.True(t, same(0, versionAt) && same(versionAt+1, checksumAt) && same(verifyingKeyAt, circuitAt))
		require.True(t, same(circuitAt, fingerprintAt) || same(fingerprintAt, derivedHeaderBytes))
	})
}
