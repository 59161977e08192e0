package bench

import (
	"bytes"
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/fake"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/testhook"
	"github.com/kilnzk/kiln/internal/trace/timeline"
)

// withCard returns a context whose engine has one fake card, which makes real proofs.
func withCard(t *testing.T) (context.Context, *fake.Device) {
	t.Helper()
	card := fake.New(fake.Options{Model: func(*frontend.KeySpec) fake.Costs {
		return fake.Costs{Workspace: 1 << 30, Points: 1 << 30, Load: time.Millisecond, Upload: time.Millisecond, Batch: 10 * time.Millisecond, Batches: 2}
	}})
	t.Cleanup(func() { assert.NoError(t, card.Check()) })
	return testhook.With(t.Context(), &testhook.Hooks{Devices: []backend.Device{card}, SkipSelfTest: true}), card
}

func TestBatchInProcess(t *testing.T) { synctest.Test(t, batchInProcess) }

func batchInProcess(t *testing.T) {
	ctx, card := withCard(t)
	var log bytes.Buffer
	report, err := Batch(ctx, Options{Timeline: &log, SampleInterval: time.Second}, window, 2, 2)
	require.NoError(t, err)
	assert.Equal(t, 3, card.Stats().Runs, "a warm-up and two proofs")

	r := report.(*batchReport)
	assert.Equal(t, 2, r.Pipeline.Partitions, "the warm-up is not timed")
	assert.Equal(t, timeline.BetweenJobs, r.Pipeline.Steady.Basis)
	assert.Positive(t, r.Sustained)
	assert.Positive(t, r.Pipeline.UploadBytes)
	assert.EqualValues(t, 2<<30, r.Local.PeakVRAM)
	assert.InDelta(t, 0.001, r.Local.Setup.Keys[0].LoadSeconds, 1e-6)
	for _, p := range r.Proofs { // the second waits for the card
		assert.InDelta(t, p.Latency, p.Queue+p.Synthesis+p.Compute, 1e-6)
	}
	assert.GreaterOrEqual(t, r.Proofs[1].Queue, r.Proofs[0].Compute)
	assert.Zero(t, r.Local.KeyLoads)
	assert.Contains(t, text(t, r), "insecure development key")

	saved, err := timeline.Read(&log)
	require.NoError(t, err)
	assert.Equal(t, r.Pipeline.Steps, timeline.Analyze(saved).Steps)
	kinds := map[timeline.Kind]bool{timeline.KeyLoad: true}
	for _, span := range saved.Spans {
		kinds[span.Kind] = true
	}
	assert.Len(t, kinds, len(timeline.Kinds()), "the engine's events give every kind of span")
}

func TestAblateSwitchesMechanismsUnderOneKey(t *testing.T) {
	ctx, card := withCard(t)
	var progress strings.Builder
	report, err := Ablate(ctx, Options{Progress: &progress}, window, 2, []Mechanism{DoubleBuffering})
	require.NoError(t, err)
	stats := card.Stats()
	assert.Equal(t, 1, stats.Loads)
	assert.Equal(t, 5, stats.Runs)
	assert.Equal(t, 3*2, stats.DoubleBuffered, "the batches of the warm-up and of the first variant")

	for _, v := range report.(*ablateReport).Variants {
		assert.Equal(t, 2, v.Pipeline.Partitions)
		assert.Contains(t, progress.String(), v.Name+": verified")
	}
	assert.Contains(t, text(t, report), "no-double-buffering")
}

func TestAMissingKeyEndsTheRunBeforeTheClock(t *testing.T) {
	ctx, _ := withCard(t)
	report, err := Batch(ctx, Options{KeyDir: t.TempDir()}, window, 1, 1)
	require.ErrorIs(t, err, snark.ErrBadKey)
	assert.Nil(t, report)
}

func TestSynthOnly(t *testing.T) {
	threeSectors := window
	threeSectors.Sectors = 3
	for only, want := range map[int][]int{-1: {0, 1, 0, 1}, 1: {1, 1}} {
		report, err := SynthOnly(t.Context(), Options{}, threeSectors, 2, only)
		require.NoError(t, err)
		var partitions []int
		for _, w := range report.(*synthReport).Witnesses {
			partitions = append(partitions, w.Partition)
		}
		assert.Equal(t, want, partitions)
		assert.Contains(t, text(t, report), "21889 constraints")
	}
	_, err := SynthOnly(t.Context(), Options{}, window, 1, 1)
	assert.ErrorContains(t, err, "no partition 1")
}
