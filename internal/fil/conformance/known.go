// Package conformance holds known answers from Filecoin's reference implementation,
// for the tests of any package. It imports nothing else of kiln's.
//
// Its own tests compare kiln with those answers. scripts/conformance/run.sh makes
// the answers again from the reference, and runs the tests that are too long for
// every day.
package conformance

import (
	"bytes"
	"embed"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

//go:embed testdata
var testdata embed.FS

// Circuit describes one of the reference's 20 circuits.
type Circuit struct {
	Type          string `json:"type"`        // porep, snap, window-post or winning-post
	SectorSize    string `json:"sector_size"` // 2KiB to 64GiB
	ParamsFile    string `json:"params_file"`
	Constraints   int    `json:"constraints"` // with the one appended for each input
	Inputs        int    `json:"inputs"`      // with the constant ONE
	Aux           int    `json:"aux"`
	AAuxDensity   int    `json:"a_aux_density"`
	BInputDensity int    `json:"b_input_density"`
	BAuxDensity   int    `json:"b_aux_density"`
	Digest        string `json:"digest"`
}

// Name is the type and the sector size, as in porep-2KiB.
func (c Circuit) Name() string { return c.Type + "-" + c.SectorSize }

// Circuits returns every circuit.
func Circuits(t testing.TB) []Circuit { return readLines[Circuit](t, "circuits.jsonl") }

// DevelopmentKeySHA256 returns the digest of the .params file that bellperson's
// generator makes from kiln's development trapdoor. Only the 2 KiB PoSts have one.
func DevelopmentKeySHA256(t testing.TB, circuitName string) string {
	return string(bytes.TrimSpace(readFile(t, "keys/"+circuitName+".params.sha256")))
}

// RealData returns the path of a file that other people made, and skips the test if
// their folder is absent. That is $KILN_REAL_DATA, or shared/data beside the checkout.
func RealData(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("KILN_REAL_DATA")
	if dir == "" {
		dir = filepath.Join(moduleRoot(t), "..", "shared", "data")
	}
	if _, err := os.Stat(dir); err != nil {
		t.Skipf("%s is not part of the repository: set KILN_REAL_DATA to its folder (%v)", name, err)
	}
	return filepath.Join(dir, name)
}

// moduleRoot returns the nearest folder that holds a go.mod, from the working folder
// upwards, or the file system's root if none does.
func moduleRoot(t testing.TB) string {
	dir, err := os.Getwd()
	require.NoError(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}

func readFile(t testing.TB, name string) []byte {
	t.Helper()
	data, err := testdata.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return data
}

func readLines[T any](t testing.TB, name string) []T {
	t.Helper()
	var values []T
	for line := range bytes.Lines(readFile(t, name)) {
		var value T
		require.NoError(t, json.Unmarshal(line, &value), name)
		values = append(values, value)
	}
	require.NotEmpty(t, values, name)
	return values
}
