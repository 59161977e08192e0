package daemon

import (
	"encoding/json"
	"errors"
	"html"
	"math"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/daemon/internal/child"
	"github.com/kilnzk/kiln/daemon/internal/link"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/sys/version"
	"github.com/kilnzk/kiln/internal/trace/gauge"
)

const awkwardID = "a,b\"\n<img src=x>\x1b[31m\nTIMELINE,1,GPU_END,other,"

// startBusy returns a daemon with one failed job, two that wait, and one with an
// awkward id that runs on the first of two cards.
func startBusy(t *testing.T) (d *testDaemon, running string) {
	t.Helper()
	d = startFake(t, nil)
	d.await(t, d.mustSubmit(t, request(fil.PoRep, "", []byte("bad"))))
	d.mustSubmit(t, request(fil.PoRep, "", nil))
	d.mustSubmit(t, request(fil.PoRep, "", nil))
	running = d.mustSubmit(t, request(fil.WindowPoSt, awkwardID, nil))
	eventually(t, func() bool {
		return d.fake.runs.Load() == 3 && d.jobs.Find(running).Started() && strings.Contains(d.output(), "SYNTH_END")
	})

	status := engine.Status{
		Devices: []engine.DeviceStatus{
			{Name: "Card A", TotalMemory: 1000, UsedMemory: 300, Ungrouped: true, Job: "its name", Tag: &child.Job{Job: link.Job{ID: running}}},
			{Ordinal: 3, Name: "Card B", TotalMemory: 500, UsedMemory: 100, Failures: 2, Fault: errors.New("hung")},
		},
		Keys: []engine.KeyStatus{
			{Name: "porep-32g", Tag: filecoin.KeyTag{KeyInfo: filecoin.KeyInfo{Insecure: true}}, Form: "derived", Jobs: 2, DeviceBytes: 200, HostBytes: 50, StreamedBytes: 50},
			{Name: "wpost-32g", Tag: filecoin.KeyTag{KeyInfo: filecoin.KeyInfo{Published: true}}, Form: "plain", Jobs: 1, DeviceBytes: 90},
		},
		Memory: engine.MemoryStatus{Used: 80, Pinned: 70},
	}
	status.Occupancy.Now = map[engine.Stage]int{engine.Computing: 1}
	d.fake.setStatus(status)
	d.fake.engine.Load().env.Sense(gauge.Reading{Watts: 250, MemoryBytes: 450, Celsius: math.NaN()})
	d.waitForState(t, ready)
	return d, running
}

func TestGetStatus(t *testing.T) {
	d, running := startBusy(t)
	got, err := d.client.GetStatus(t.Context(), new(pb.GetStatusRequest))
	require.NoError(t, err)
	assert.EqualExportedValues(t, &pb.GetStatusResponse{
		Gpus: []*pb.GPUStatus{
			{Name: "Card A", VramTotalBytes: 1000, VramFreeBytes: 550, CurrentJobId: running, CurrentProofKind: "window-post"},
			{Ordinal: 3, Name: "Card B (out of service)", VramTotalBytes: 500, VramFreeBytes: 400},
		},
		LoadedSrs: []*pb.SRSStatus{
			{CircuitId: "porep-32g", Tier: pb.SRSStatus_WARM, SizeBytes: 250, RefCount: 2},
			{CircuitId: "wpost-32g", Tier: pb.SRSStatus_HOT, SizeBytes: 90, RefCount: 1},
		},
		Queues: []*pb.QueueStatus{
			{ProofKind: "porep-c2", Pending: 2}, {ProofKind: "snap-update"}, {ProofKind: "window-post", InProgress: 1}, {ProofKind: "winning-post"},
		},
		TotalProofsFailed: 1, UptimeSeconds: got.GetUptimeSeconds(),
		PinnedMemoryBytes: 70, PinnedMemoryLimitBytes: uint64(d.settings().EngineBudget),
	}, got)
}

func TestMetrics(t *testing.T) {
	d, running := startBusy(t)
	assertSamples := func(samples ...string) {
		t.Helper()
		overRPC, err := d.client.GetMetrics(t.Context(), new(pb.GetMetricsRequest))
		require.NoError(t, err)
		_, overHTTP := d.get(t, "/metrics")
		for _, text := range []string{overRPC.GetPrometheusText(), overHTTP} {
			assert.Subset(t, strings.Split(text, "\n"), samples)
			assert.Contains(t, text, "\ncuzk_uptime_seconds ")
			assert.NotContains(t, text, "kiln_gpu_temperature", "a sensor that the card lacks")
		}
	}
	assertSamples(
		"cuzk_proofs_completed_total 0", "cuzk_proofs_failed_total 1", `cuzk_proofs_failed{proof_kind="porep_c2"} 1`,
		"cuzk_queue_depth 2", "cuzk_running_jobs 1", "cuzk_gpu_workers 2", "kiln_ready 1",
		`kiln_job_failures_total{cause="bad_input"} 1`, `kiln_stage_occupancy{stage="compute"} 1`,
		`kiln_stage_duration_seconds_count{proof_kind="window_post",stage="synthesis"} 1`,
		`kiln_build_info{version="`+version.String()+`"} 1`, "kiln_log_lines_dropped_total 0", "kiln_uploads_dropped_total 0",
		`kiln_key_info{circuit="porep-32g",form="derived",origin="insecure"} 1`, `kiln_key_info{circuit="wpost-32g",form="plain",origin="published"} 1`,
		"kiln_memory_pinned_bytes 70", `kiln_key_bytes{circuit="porep-32g",place="host"} 50`,
		`kiln_gpu_power_watts{gpu="0"} 250`, `kiln_gpu_in_service{gpu="3"} 0`, `kiln_gpu_faults_total{gpu="3"} 2`,
		`kiln_gpu_ungrouped{gpu="0"} 1`, `kiln_gpu_ungrouped{gpu="3"} 0`)

	close(d.fake.finish)
	d.await(t, running)
	assertSamples(`cuzk_proofs_completed{proof_kind="window_post"} 1`, `cuzk_proof_duration_seconds_count{proof_kind="window_post"} 1`)
}

func TestStatusJSON(t *testing.T) {
	d, running := startBusy(t)
	_, body := d.get(t, "/status")
	var got snapshot
	require.NoError(t, json.Unmarshal([]byte(body), &got))
	assert.Equal(t, ready, got.State)
	assert.Equal(t, jobStatus{running, awkwardID, "window-post", "?", true, got.Jobs[2].Age}, got.Jobs[2])
	assert.Equal(t, "hung", got.Cards[1].Fault)
	assert.Equal(t, version.String(), got.Build)
	assert.Equal(t, []string{"derived", "insecure"}, []string{got.Keys[0].Form, got.Keys[0].Origin})
	require.Len(t, got.Failures, 1)
	assert.Equal(t, "bad_input", got.Failures[0].Cause)
	assert.Contains(t, got.Failures[0].Error, "sector 7")
	assert.Positive(t, got.Memory.Requests)
	assert.Equal(t, 80+got.Memory.Requests, got.Memory.Used)
	assert.NotContains(t, body, "<img")

	code, _ := d.get(t, "/other")
	assert.Equal(t, http.StatusNotFound, code)
}

func TestRequestIDsCannotBreakLines(t *testing.T) {
	d, _ := startBusy(t)
	assert.Contains(t, d.output(), `request="a,b\"\n<img`)
	for line := range strings.Lines(d.output()) {
		assert.Regexp(t, `^(time=[^\x1b]*|TIMELINE,\d+,[A-Z_]+,[\w%+-]+,[\w=,+-]+)\n$`, line)
		assert.False(t, strings.HasPrefix(line, "TIMELINE,1,GPU_END"), line)
	}
}

func TestPageInABrowser(t *testing.T) {
	browser, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not installed")
	}
	d, running := startBusy(t)
	dom, err := exec.CommandContext(t.Context(), browser, "--headless", "--no-sandbox", "--disable-gpu",
		"--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--user-data-dir="+t.TempDir(), "--virtual-time-budget=1500", "--dump-dom", d.url).Output()
	require.NoError(t, err)
	page := string(dom)
	assert.Contains(t, page, `data-state="ready"`)
	assert.Contains(t, page, "<td>porep-c2</td><td>2</td><td>0</td><td>0</td><td>1</td>")
	assert.Contains(t, page, "<td>0: Card A</td><td>window-post</td><td>"+running+"</td>")
	assert.Contains(t, page, "<td>3: Card B</td><td>out of service: hung</td>")
	assert.Contains(t, page, "rejects proofs under these keys: porep-32g (insecure)<")
	assert.Contains(t, page, "<td>porep-32g</td><td>derived</td><td>insecure</td>")
	assert.Contains(t, page, version.String())
	assert.Contains(t, page, "sector 7")
	assert.Regexp(t, `id="clients".*<td>127.0.0.1:\d+</td><td>[^<]*</td><td>4</td><td>0</td>`, page)
	assert.Regexp(t, `<canvas[^>]* height="\d+"`, page)
	assert.Contains(t, page, html.EscapeString("<img src=x>"))
	assert.NotContains(t, page, "<img")
}
