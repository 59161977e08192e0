package prover

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/snark"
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

func TestNoDescriptorLeftBlamesNoFile(t *testing.T) {
	c, dir := fil.Circuit{Kind: fil.PoRep, Size: fil.Size2KiB}, t.TempDir()
	for _, name := range []string{params.SRSFile, c.VerifyingKeyFile()} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	v, err := NewVerifier(Config{KeyDir: dir})
	require.NoError(t, err)
	open := func() (srsErr, keyErr error) {
		_, srsErr = v.aggregationKeys(t.Context(), c)
		_, keyErr = v.verifyingKey(t.Context(), c)
		return srsErr, keyErr
	}

	var limit syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))
	srsErr, keyErr := open()
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
	for _, err := range []error{srsErr, keyErr} {
		require.ErrorIs(t, err, engine.ErrHostShortage)
		require.NotErrorIs(t, err, engine.ErrBadKey)
	}

	srsErr, keyErr = open()
	require.ErrorIs(t, srsErr, snark.ErrBadSRS)
	require.ErrorIs(t, keyErr, snark.ErrBadVerifyingKey)
}
