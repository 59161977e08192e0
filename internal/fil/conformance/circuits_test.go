package conformance_test

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/circuits"
	"github.com/kilnzk/kiln/internal/fil/conformance"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/synth"
)

// quickConstraints bounds the circuits whose digests take under a second.
const quickConstraints = 5_000_000

func TestCircuitsEqualTheReferences(t *testing.T) {
	covered := map[fil.Circuit]bool{}
	for _, want := range conformance.Circuits(t) {
		id := parseCircuit(t, want.Type, want.SectorSize)
		covered[id] = true
		t.Run(want.Name(), func(t *testing.T) {
			circuit := compile(t, id)
			stats := circuit.Stats()
			got := want
			got.ParamsFile = id.ParamsFile()
			got.Constraints, got.Inputs, got.Aux = stats.Constraints, stats.Inputs, stats.Aux
			got.AAuxDensity, got.BAuxDensity = stats.AAuxDensity, stats.BAuxDensity
			got.BInputDensity = (*r1cs.Handle)(circuit).System().InputInB.Count()
			require.Equal(t, want, got)

			t.Run("digest", func(t *testing.T) {
				if want.Constraints > quickConstraints {
					long(t, "the digest streams every row")
				}
				digest, err := circuit.Digest(t.Context())
				require.NoError(t, err)
				require.Equal(t, want.Digest, digest, "`kiln-reference rows` shows the reference's rows")
			})
		})
	}
	for _, id := range fil.Circuits() {
		require.True(t, covered[id], "no known answer for %v", id)
	}
}

func TestSealedSectorsSatisfyTheCircuits(t *testing.T) {
	compiled := map[fil.Circuit]*synth.Circuit{}
	for _, c := range conformance.Cases(t) {
		t.Run(c.Name, func(t *testing.T) {
			parsed := parse(t, c)
			requireInputs(t, c.Statement, parsed.Inputs)

			id, last := parsed.Proof.Circuit, c.Partitions-1
			if compiled[id] == nil {
				compiled[id] = compile(t, id)
			}
			witness, err := compiled[id].Assign(t.Context(), parsed.Definitions[last], synth.AssignOptions{})
			require.NoError(t, err)
			require.Equal(t, parsed.Inputs[last], witness.PublicInputs())
			require.NoError(t, compiled[id].Check(t.Context(), witness))
		})
	}
}

func TestDevelopmentKeysEqualBellpersons(t *testing.T) {
	for _, kind := range []fil.Kind{fil.WindowPoSt, fil.WinningPoSt} {
		name := kind.String() + "-2KiB"
		t.Run(name, func(t *testing.T) {
			if kind != fil.WindowPoSt {
				long(t, "the key has half a million points")
			}
			key, err := groth16.DevelopmentKey(t.Context(), compile(t, fil.Circuit{Kind: kind, Size: fil.Size2KiB}))
			require.NoError(t, err)
			path := filepath.Join(t.TempDir(), "key.params")
			require.NoError(t, key.WriteFile(t.Context(), path))
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			sum := sha256.Sum256(data)
			require.Equal(t, conformance.DevelopmentKeySHA256(t, name), hex.EncodeToString(sum[:]))
		})
	}
}

func compile(t *testing.T, id fil.Circuit) *synth.Circuit {
	t.Helper()
	circuit, err := circuits.Compile(id)
	require.NoError(t, err)
	return circuit
}

// parse gives kiln no more than it needs, so that it has to find the proof type itself.
func parse(t *testing.T, c conformance.Case) *task.Task {
	t.Helper()
	parsed, err := task.Parse(t.Context(), task.Request{Payloads: c.Payloads(t), Randomness: c.Randomness[:]})
	require.NoError(t, err)
	return parsed
}
