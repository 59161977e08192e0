package main

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/fil/circuits"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark/keys"
)

const deriveSmallest = "params derive -t wpost --sector-size 2KiB --params %s"

func TestParamsDeriveRefusesWhatItCannotDo(t *testing.T) {
	k := newKeyFolder(t)
	execute(t, deriveSmallest+" --backend cpu", k.dir).fails(exitUsage, "only cards")
	execute(t, deriveSmallest+" --devices 99", k.dir).fails(exitFailed, "takes a card")
	execute(t, deriveSmallest, t.TempDir()).fails(exitFailed, smallest.ParamsFile(), "--params")
	e := execute(t, deriveSmallest+" --out %s", k.dir, k.proving).fails(exitFailed, k.proving, "already exists")
	require.NotContains(t, e.stderr, "remove")
	require.Equal(t, smallestKey.proving, contents(t, k.proving))
}

func TestAnUnfitDerivedKeyIsNamedAndLeftAlone(t *testing.T) {
	k := newKeyFolder(t)
	derived := keys.DerivedPath(k.proving)
	require.NoError(t, os.WriteFile(derived, []byte("kiln der"), 0o600))
	execute(t, deriveSmallest, k.dir).fails(exitFailed, derived, "cut off", "remove it")
	require.Len(t, contents(t, derived), 8)

	// The CPU has no use for the file, so the key still proves.
	reports := execute(t, "params check -t wpost --params %s --allow-unpublished --prove --backend cpu --json", k.dir).fails(exitFailed, "1 key file").keyReports()
	require.True(t, reports["wpost-2k.params"].Proved)
	require.Equal(t, keyBad, reports["wpost-2k.derived"].State)
	require.Contains(t, reports["wpost-2k.derived"].Error, "cut off")
}

// A blankDeriver leaves a file with a sound header, which is all that opening reads.
type blankDeriver struct{}

func (blankDeriver) Derive(context.Context, backend.DeriveRequest) error { return nil }

// markAsVersion1 changes the version in a derived key's header.
func markAsVersion1(t *testing.T, path string) {
	data := contents(t, path)
	data[19] = 1
	require.NoError(t, os.WriteFile(path, data, 0o600))
}

func TestOnlyAFileOfVersion1IsDerivedAgain(t *testing.T) {
	k := newKeyFolder(t)
	derived := keys.DerivedPath(k.proving)
	circuit, err := circuits.Compile(smallest)
	require.NoError(t, err)
	key, err := keys.Open(k.proving, (*r1cs.Handle)(circuit).System())
	require.NoError(t, err)
	require.NoError(t, key.WriteDerived(t.Context(), derived, blankDeriver{}, nil))
	abandoned := filepath.Join(k.dir, "."+filepath.Base(derived)+".partial")
	require.NoError(t, os.WriteFile(abandoned, nil, 0o600))
	require.Subset(t, execute(t, deriveSmallest+" --devices 99 --json", k.dir).succeeds().json(), map[string]any{"existed": true, "replaced": false})
	require.NoFileExists(t, abandoned)

	markAsVersion1(t, derived)
	old := contents(t, derived)
	execute(t, deriveSmallest+" --devices 99", k.dir).fails(exitFailed, "takes a card")
	require.True(t, bytes.Equal(old, contents(t, derived)))
}

func TestGPUDerivedKeyFromItsMakingToItsDamage(t *testing.T) {
	if devicetest.Slow(t) {
		t.Skip("deriving the smallest of Filecoin's keys takes a real card")
	}
	k, elsewhere := newKeyFolder(t), filepath.Join(t.TempDir(), "key")
	derived := keys.DerivedPath(k.proving)
	require.Contains(t, execute(t, deriveSmallest+" --out %s", k.dir, elsewhere).succeeds().stdout, "link it to "+derived)
	require.NoError(t, os.Symlink(elsewhere, derived))
	require.Subset(t, execute(t, deriveSmallest+" --json", k.dir).succeeds().json(),
		map[string]any{"existed": true, "derived_key": derived, "bytes": float64(len(contents(t, derived)))})

	markAsVersion1(t, elsewhere)
	require.Contains(t, execute(t, deriveSmallest, k.dir).succeeds().stdout, "in place of one of version 1")

	const check = "params check -t wpost --params %s --allow-unpublished --prove --log-level info --json"
	e := execute(t, check, k.dir).succeeds()
	require.Equal(t, keyDerived, e.keyReports()["wpost-2k.derived"].State)
	require.Contains(t, e.stderr, "from="+derived)

	flipBit(t, elsewhere, 1000)
	reports := execute(t, check, k.dir).fails(exitFailed, "2 key files").keyReports()
	require.Contains(t, reports["wpost-2k.params"].Error, derived+": point 8 of h")
	require.Contains(t, reports["wpost-2k.derived"].Error, "checksum")
	require.True(t, execute(t, check+" --plain-keys", k.dir).fails(exitFailed, "1 key file").keyReports()["wpost-2k.params"].Proved)
}
