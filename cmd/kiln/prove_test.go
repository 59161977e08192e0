package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/conformance"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
)

func TestProveThenVerify(t *testing.T) {
	k, input, out := newKeyFolder(t), postInput(t, 3), writeTemp(t, []byte("an older proof"))
	proved := execute(t, "prove %s --params %s --out %s --backend cpu --json", input, k.dir, out).succeeds()
	require.Subset(t, proved.json(), map[string]any{
		"type": "window-post", "partitions": 2.0, "bytes": 384.0, "backend": "cpu", "insecure_key": true, "published_key": false,
	})
	require.Contains(t, proved.stderr, "insecure development key")
	proof := contents(t, out)

	// A folder that is found as a node finds it must hold the published keys.
	t.Setenv("FIL_PROOFS_PARAMETER_CACHE", k.dir)
	const refusal = "allow unpublished keys by naming their folder with --params"
	execute(t, "prove %s --out %s --backend cpu", input, out).fails(exitFailed, k.proving, refusal)
	execute(t, "verify %s --proof %s", input, out).fails(exitFailed, k.verifying, refusal)
	execute(t, "verify %s --proof %s -c %s", input, out, writeTemp(t, []byte("[srs]"))).fails(exitFailed, refusal)
	checked := execute(t, "params check -t wpost --prove --backend cpu --json").fails(exitFailed, "2 key files")
	require.False(t, checked.keyReports()["wpost-2k.params"].Proved)

	// The verifier needs only the verifying key.
	require.NoError(t, os.Remove(k.proving))
	lenient := " -c " + writeTemp(t, []byte("srs.allow_unpublished_keys = true"))
	input += lenient
	require.Regexp(t, "^Valid: .*INSECURE", execute(t, "verify %s --proof %s", input, out).succeeds().stdout)

	swapped := writeTemp(t, append(bytes.Clone(proof[192:]), proof[:192]...))
	refused := execute(t, "verify %s --proof %s --json", input, swapped).fails(exitFailed, "partition 0", "invalid proof")
	require.Equal(t, false, refused.json()["valid"])
	execute(t, "verify %s --proof %s", input, writeTemp(t, proof[:383])).fails(exitFailed, "383 bytes")
	execute(t, "verify %s --proof %s", postInput(t, 1)+lenient, writeTemp(t, proof[:192])).fails(exitFailed, "does not hold")
	execute(t, "verify %s --proof %s-absent", input, out).fails(exitFailed, "no such file")
}

// requireNoProof checks that prove fails, names the cause, and writes nothing.
func requireNoProof(t *testing.T, input, keyDir string, texts ...string) {
	t.Helper()
	dir := t.TempDir()
	e := execute(t, "prove %s --params %s --out %s/proof --backend cpu", input, keyDir, dir).fails(exitFailed, texts...)
	require.Empty(t, e.stdout)
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, entries)
}

func TestABadKeyGivesNoProof(t *testing.T) {
	for cause, damage := range map[string]func(k keyFolder){
		"cut off":          func(k keyFolder) { require.NoError(t, os.Truncate(k.proving, int64(len(smallestKey.proving)-1))) },
		"cut off: 322":     func(k keyFolder) { require.NoError(t, os.Truncate(k.proving, 322)) },
		"not on the curve": func(k keyFolder) { flipBit(t, k.proving, len(smallestKey.proving)-5) },
		"no key for":       func(k keyFolder) { require.NoError(t, os.Remove(k.proving)) },
	} {
		k := newKeyFolder(t)
		damage(k)
		requireNoProof(t, postInput(t, 1), k.dir, cause, k.proving)
	}

	k := newKeyFolder(t)
	porep := filepath.Join(k.dir, fil.Circuit{Kind: fil.PoRep, Size: fil.Size2KiB}.ParamsFile())
	require.NoError(t, os.Rename(k.proving, porep))
	c1 := writeTemp(t, conformance.CaseNamed(t, "porep-2KiB-v1_1").File(t))
	requireNoProof(t, "--c1 "+c1, k.dir, "another circuit", porep)
}

// replaceFirst replaces the first match of a pattern in a C1 output.
func replaceFirst(t *testing.T, c1 []byte, pattern, replacement string) []byte {
	re := regexp.MustCompile(pattern)
	match := re.FindSubmatchIndex(c1)
	require.NotNil(t, match, pattern)
	return append(re.Expand(bytes.Clone(c1[:match[0]]), []byte(replacement), c1, match), c1[match[1]:]...)
}

func TestABadC1GivesNoProof(t *testing.T) {
	c1 := conformance.CaseNamed(t, "porep-2KiB-v1_1").File(t)
	for cause, data := range map[string][]byte{
		"cut off":      c1[:len(c1)/2],
		"out of range": replaceFirst(t, c1, `("replica_id":\[(?:\d+,){31})\d+`, "${1}255"),
		"Merkle path":  replaceFirst(t, c1, `("hashes":\[\[)\d+,\d+,\d+`, "${1}1,2,3"),
		"empty":        nil,
	} {
		path := writeTemp(t, data)
		requireNoProof(t, "--c1 "+path, t.TempDir(), cause, path)
		execute(t, "check --c1 %s", path).fails(exitFailed, cause)
	}
	requireNoProof(t, "--miner-id f01001 --sector-num 1 --c1 "+writeTemp(t, c1), t.TempDir(), "replica id")
	requireNoProof(t, "--c1 absent.json", t.TempDir(), "absent.json")
}

func TestAnUnwritableOutputIsFoundBeforeProving(t *testing.T) {
	dir := t.TempDir()
	execute(t, "prove %s --params %s --out %[2]s/absent/proof", postInput(t, 1), dir).fails(exitFailed, "absent/proof")
	execute(t, "prove %s --params %s --out %[2]s", postInput(t, 1), dir).fails(exitFailed, "is a directory")
}

func TestCheckTakesEveryKindAndNeedsNoKey(t *testing.T) {
	for _, c := range conformance.Cases(t) {
		path := writeTemp(t, c.File(t))
		var e execution
		switch c.Type {
		case "porep":
			e = execute(t, "check --json --c1 %s --miner-id f0%d --sector-num %d", path, c.MinerID, c.SectorNumber)
		case "snap":
			e = execute(t, "check --json --vanilla %s --comm-r-old 0x%X --comm-r-new %x --comm-d-new %x", path, c.CommROld, c.CommRNew, c.CommDNew)
		default:
			e = execute(t, "check --json --vanilla %s --randomness %x --registered-proof %d", path, c.Randomness, c.RegisteredProof)
		}
		require.Subset(t, e.succeeds().json(), map[string]any{
			"valid": true, "type": c.Type, "registered_proof": float64(c.RegisteredProof), "partitions": float64(c.Partitions),
		}, c.Name)
	}
}

func TestCheckListsEveryBadSector(t *testing.T) {
	c := conformance.CaseNamed(t, "window-post-2KiB-v1_1-3")
	payloads := c.Payloads(t)
	payloads[0][len(payloads[0])-10] ^= 1
	payloads[2][len(payloads[2])-10] ^= 1
	e := execute(t, "check --json --vanilla %s --randomness %x", writeTemp(t, vanilla.JoinList(payloads)), c.Randomness).fails(exitFailed)
	var result struct {
		BadSectors []struct{ Sector uint64 } `json:"bad_sectors"`
	}
	require.NoError(t, json.Unmarshal([]byte(e.stdout), &result))
	require.Equal(t, []struct{ Sector uint64 }{{c.Sectors[0].Number}, {c.Sectors[2].Number}}, result.BadSectors)
}
