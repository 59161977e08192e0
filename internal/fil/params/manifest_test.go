package params

import (
	"math/bits"
	"os"
	"path/filepath"
	"testing"

	"github.com/ipfs/go-cid"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/conformance"
	"github.com/kilnzk/kiln/internal/snark"
)

func TestEveryKeyHasACIDOfItsOwn(t *testing.T) {
	seen := map[string]bool{}
	for _, c := range fil.Circuits() {
		proving, verifying := KeyFiles(c)
		require.Equal(t, []string{c.ParamsFile(), c.VerifyingKeyFile()}, []string{proving.Name, verifying.Name})
		for _, file := range []File{proving, verifying} {
			_, err := cid.Parse(file.CID)
			require.NoError(t, err)
			seen[file.CID] = true
		}
	}
	require.Len(t, seen, 40)
	proving, verifying := KeyFiles(fil.Circuit{Kind: fil.Snap, Size: fil.Size512MiB})
	require.Equal(t, "Qma5WL6abSqYg9uUQAZ3EHS286bsNsha7oAGsJBD48Bq2q", proving.CID)
	require.Equal(t, "QmUa7f9JtJMsqJJ3s3ZXk6WyF4xJLE8FiqYskZGgk8GCDv", verifying.CID)
}

func TestTheSizesAreThoseOfTheReferencesCircuits(t *testing.T) {
	for _, c := range conformance.Circuits(t) {
		proving, verifying := lookUp(published, c.ParamsFile)
		h, b := 1<<bits.Len(uint(c.Constraints-1))-1, c.BInputDensity+c.BAuxDensity
		vk := snark.HeadBytes + c.Inputs*snark.G1Bytes
		require.EqualValues(t, vk, verifying.MostBytes, c.Name())
		require.EqualValues(t, vk+5*4+(h+c.Aux+c.Inputs+c.AAuxDensity+b)*snark.G1Bytes+b*snark.G2Bytes, proving.LeastBytes, c.Name())
	}
}

func TestAGatewayInTheEnvironmentReplacesTheList(t *testing.T) {
	t.Setenv(GatewayVariable, "")
	require.Len(t, Gateways(), 3)
	t.Setenv(GatewayVariable, "http://127.0.0.1:8080/ipfs/")
	require.Equal(t, []string{"http://127.0.0.1:8080/ipfs/"}, Gateways())
}

func TestCommandsAndTheDaemonFindTheSameKeys(t *testing.T) {
	for _, c := range []struct{ node, cuzk, command, daemon string }{
		{"keys", "absent", "node", "node"},
		{"keys", "empty", "node", "node"},
		{"absent", "keys", "cuzk", "cuzk"},
		{"empty", "keys", "cuzk", "cuzk"},
		{"absent", "empty", "cuzk", "cuzk"},
		{"absent", "absent", "node", "cuzk"}, // a fetch leads to the first row
		{"keys", "keys", "node", "cuzk"},     // the command warns
	} {
		t.Chdir(t.TempDir())
		for dir, state := range map[string]string{"node": c.node, "cuzk": c.cuzk} {
			if state != "absent" {
				require.NoError(t, os.Mkdir(dir, 0o700))
			}
			if state == "keys" {
				require.NoError(t, os.WriteFile(filepath.Join(dir, fil.Circuits()[0].ParamsFile()), nil, 0o600))
			}
		}
		daemon := firstWithKeys("cuzk", "node")
		require.Equal(t, []string{c.command, c.daemon}, []string{commandDir("node", daemon, false), daemon}, c)
	}
	require.Equal(t, "named", commandDir("absent", "named", true))
}
