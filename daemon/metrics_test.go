package daemon

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/daemon/internal/promtext"
	"github.com/kilnzk/kiln/internal/fil"
)

// byKind returns a metric's value, or a histogram's count, for each proof_kind.
func byKind(t *testing.T, m *metrics, name string) map[string]float64 {
	t.Helper()
	families, err := m.registry.Gather()
	require.NoError(t, err)
	values := map[string]float64{}
	for _, family := range families {
		if family.GetName() != name {
			continue
		}
		for _, s := range family.GetMetric() {
			values[s.GetLabel()[0].GetValue()] = s.GetCounter().GetValue() + s.GetGauge().GetValue() + float64(s.GetHistogram().GetSampleCount())
		}
	}
	return values
}

func kinds(porep, snap, window, winning float64) map[string]float64 {
	return map[string]float64{"porep_c2": porep, "snap_update": snap, "window_post": window, "winning_post": winning}
}

func TestEndsAreCountedByKindFromZero(t *testing.T) {
	m := newMetrics(func() snapshot { return snapshot{} })
	m.countEnd(fil.PoRep, jobs.Result{Outcome: jobs.Completed, Output: jobs.Output{PublishedKey: true}})
	m.countEnd(fil.Snap, jobs.Result{Outcome: jobs.Failed, Err: assert.AnError})
	m.countEnd(fil.Snap, jobs.Result{Outcome: jobs.Cancelled, Err: assert.AnError})
	m.countEnd(fil.WindowPoSt, jobs.Result{Outcome: jobs.Completed})
	m.countEnd(fil.WinningPoSt, jobs.Result{Outcome: jobs.Cancelled, Err: assert.AnError})

	assert.Equal(t, kinds(1, 0, 1, 0), byKind(t, m, "kiln_job_duration_seconds"))
	assert.Equal(t, kinds(0, 0, 1, 0), byKind(t, m, "kiln_unpublished_key_proofs_total"))
	assert.Equal(t, kinds(0, 1, 0, 1), byKind(t, m, "kiln_jobs_cancelled_by_kind_total"))
}

func TestOldestJobAge(t *testing.T) {
	snap := snapshot{Jobs: []jobStatus{{Kind: "porep-c2", Age: 5}, {Kind: "porep-c2", Age: 90}, {Kind: "window-post", Age: 7}, {Kind: "porep-c2", Age: 1}}}
	for _, kind := range fil.Kinds() {
		snap.Queues = append(snap.Queues, queueStatus{Kind: promtext.QueueName(kind)})
	}
	assert.Equal(t, kinds(90, 0, 7, 0), byKind(t, newMetrics(func() snapshot { return snap }), "kiln_oldest_job_age_seconds"))
}
