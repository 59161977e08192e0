package params

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/blake2b"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/snark/keys"
)

func TestTheManifestHasEveryCircuit(t *testing.T) {
	seen := map[string]bool{}
	for _, circuit := range fil.Circuits() {
		proving, verifying := lookUp(published, circuit.ParamsFile())
		file, vk := proving.Digest, verifying.Digest
		require.Regexp(t, "^[0-9a-f]{64}$", file+vk, circuit.ID())
		entry, _ := lookUp(published, circuit.VerifyingKeyFile())
		alone := entry.Digest
		require.Equal(t, vk, alone)
		seen[file], seen[vk] = true, true
	}
	require.Len(t, seen, 40)
}

func TestDigestIsTheStartOfBLAKE2b512(t *testing.T) {
	sum, err := keys.Digest(t.Context(), strings.NewReader("abc"), 3, nil)
	require.NoError(t, err)
	require.Equal(t, "ba80a53f981c4d0d6a2797b69f12f6e9", shorten(sum[:])) // RFC 7693, appendix A
}

// verifyingKey returns a key of a setup with the given δ.
func verifyingKey(t *testing.T, delta fr.Element) []byte {
	trapdoor := snark.DevelopmentTrapdoor()
	trapdoor.Delta = delta
	vk, err := snark.NewVerifyingKey(&trapdoor, []fr.Element{fr.One()})
	require.NoError(t, err)
	return vk.Bytes()
}

// A fixture is a key that a manifest of its own calls published.
type fixture struct {
	*checker
	t    *testing.T
	path string
	data []byte
}

func newFixture(t *testing.T) fixture {
	vk := verifyingKey(t, fr.NewElement(2))
	data := append(slices.Clone(vk), "the sections"...)
	fileSum, vkSum := blake2b.Sum512(data), blake2b.Sum512(vk)
	f := fixture{t: t, path: filepath.Join(t.TempDir(), "key.params"), data: data, checker: &checker{
		manifest: fmt.Sprintf("# a comment\n%x %x key QmParams QmVK 1 1\n", fileSum[:16], vkSum[:16]),
		depth:    Remembered,
		cache:    digestCache(filepath.Join(t.TempDir(), "stamps")),
	}}
	f.write(data)
	return f
}

func (f fixture) write(data []byte) { require.NoError(f.t, os.WriteFile(f.path, data, 0o600)) }

func (f fixture) run() (hashed bool, err error) {
	origin, err := f.identify(f.t.Context(), f.path, func(_, _ int64) { hashed = true })
	require.Equal(f.t, err == nil, origin == Published)
	require.Equal(f.t, errors.Is(err, ErrNotPublished), origin == Insecure || origin == Unpublished)
	return hashed, err
}

func (f fixture) requirePass(wantHashed bool) {
	f.t.Helper()
	hashed, err := f.run()
	require.NoError(f.t, err)
	require.Equal(f.t, wantHashed, hashed)
}

func TestAResultIsRememberedUntilTheFileChanges(t *testing.T) {
	f := newFixture(t)
	f.requirePass(true)
	f.requirePass(false)

	// The same size, inode and modification time: only the change time tells.
	info, err := os.Stat(f.path)
	require.NoError(t, err)
	time.Sleep(20 * time.Millisecond) // two ticks of the coarsest kernel clock
	f.data[len(f.data)-1] ^= 1
	f.write(f.data)
	require.NoError(t, os.Chtimes(f.path, time.Time{}, info.ModTime()))
	for range 2 {
		_, err = f.run()
		require.ErrorIs(t, err, snark.ErrBadKey)
		require.NotErrorIs(t, err, ErrNotPublished)
		require.ErrorContains(t, err, f.path+": damaged")
	}
}

func TestDamageThatALoadFindsDropsTheStamp(t *testing.T) {
	f, circuit := newFixture(t), fil.Circuit{Kind: fil.Snap, Size: fil.Size2KiB}
	badPoint := snark.BlameKey(f.path, errors.New("a bad point"))
	f.requirePass(true)
	for _, other := range []error{nil, context.Canceled, snark.BlameKey(f.path, fs.ErrPermission), snark.BlameKey(keys.DerivedPath(f.path), errors.New("a bad point"))} {
		require.Equal(t, other, f.suspect(other, circuit, f.path))
		f.requirePass(false)
	}
	err := f.suspect(badPoint, circuit, f.path)
	require.ErrorIs(t, err, badPoint)
	require.ErrorContains(t, err, "--type snap --replace")
	require.Equal(t, err, f.suspect(err, circuit, f.path))
	f.requirePass(true)

	f.write(verifyingKey(t, snark.DevelopmentTrapdoor().Delta))
	require.Equal(t, badPoint, f.suspect(badPoint, circuit, f.path), "fetching would not mend it")
}

func TestWhenAFileIsHashedEveryTime(t *testing.T) {
	for name, change := range map[string]func(f fixture){
		"it is small":        func(f fixture) { f.rememberFrom = 1 << 20 },
		"that was asked for": func(f fixture) { f.depth = Afresh },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			change(f)
			f.requirePass(true)
			f.requirePass(true)
		})
	}
}

func TestAProcessRemembersWhatNoCacheTook(t *testing.T) {
	for _, cache := range []digestCache{"", digestCache(filepath.Join(os.DevNull, "below-a-file"))} {
		f := newFixture(t)
		f.cache = cache
		f.requirePass(true)
		f.requirePass(false)
		f.cache.forget(f.path)
		f.requirePass(true)
		f.write(append(f.data, 0))
		_, err := f.run()
		require.ErrorIs(t, err, ErrDamaged)
	}
}

func TestOtherSetupsAreToldWithoutHashing(t *testing.T) {
	f := newFixture(t)
	for want, delta := range map[string]fr.Element{
		"another setup":   fr.NewElement(3),
		"development key": snark.DevelopmentTrapdoor().Delta,
	} {
		f.write(verifyingKey(t, delta))
		hashed, err := f.run()
		require.False(t, hashed)
		require.ErrorIs(t, err, ErrNotPublished)
		require.ErrorIs(t, err, snark.ErrBadKey)
		require.ErrorContains(t, err, want)
	}
	f.write(f.data)
	_, err := Identify(t.Context(), f.path, Head, nil)
	require.ErrorContains(t, err, "no file of that name")
	_, err = Identify(t.Context(), f.path+"-absent", Head, nil)
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestCancellationIsNotBlamedOnTheKey(t *testing.T) {
	f := newFixture(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := f.identify(ctx, f.path, nil)
	require.Equal(t, context.Canceled, err)
	f.requirePass(true)
}

func TestProductionFoldersAreKnownUnderAnySpelling(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.Symlink(root, filepath.Join(root, "link")))
	t.Setenv(DirVariable, filepath.Join(root, "keys")+"/")
	t.Chdir(root)
	for _, dir := range []string{"keys", "link/keys", "./other/../keys", ffiDir + "/", cuzkDir} {
		require.True(t, IsProductionDir(dir), dir)
	}
	require.False(t, IsProductionDir("keys-dev"))
}
