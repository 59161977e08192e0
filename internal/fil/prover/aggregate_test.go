package prover

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/snark/snarkpack"
)

// requireAggregates has a small task stand in for a non-interactive PoRep, which takes a CPU
// many minutes.
func requireAggregates(t *testing.T, p *Prover, work task.Task) {
	work.Aggregate, work.Binding = true, [32]byte{1}
	_, err := p.Prove(t.Context(), &work, Options{})
	require.ErrorContains(t, err, "no SRS")

	srs, err := snarkpack.DevelopmentFile(t.Context(), 2)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(p.dir, params.SRSFile), srs, 0o600))
	result, err := p.Prove(t.Context(), &work, Options{})
	require.NoError(t, err)
	require.Len(t, result.Proof, snarkpack.Size(1))
	info, err := p.verifyAggregate(t.Context(), work.Proof.Circuit, work.Inputs, work.Binding, result.Proof)
	require.NoError(t, err)
	require.Equal(t, KeyInfo{Insecure: true}, info)
	require.Equal(t, info, result.KeyInfo)
}
