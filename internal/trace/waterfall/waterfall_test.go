package waterfall

import (
	"bytes"
	"context"
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/trace/timeline"
)

const markup = `</script><img src=x onerror="document.title='injected'">`

// example has two jobs. The second one's upload leaves the device idle for 2 s, and
// its kernels overlap without nesting.
func example() *timeline.Timeline {
	span := func(kind timeline.Kind, name, job string, start, end int) timeline.Span {
		interval := timeline.Interval{Start: time.Duration(start) * time.Second, End: time.Duration(end) * time.Second}
		return timeline.Span{Interval: interval, Kind: kind, Name: name, Job: job}
	}
	return &timeline.Timeline{
		Title: "run " + markup,
		Spans: []timeline.Span{
			span(timeline.Synthesis, "", "first", 0, 1), span(timeline.Kernel, "ntt", "first", 1, 2),
			span(timeline.Upload, "witness", markup, 1, 4),
			span(timeline.Kernel, "sort", markup, 4, 6), span(timeline.Kernel, "msm-h", markup, 5, 7),
		},
		Samples: []timeline.Sample{{At: 3 * time.Second, Utilization: 40, Watts: 500, RxBytes: 53e9, TxBytes: math.NaN()}},
	}
}

func page(t *testing.T) string {
	t.Helper()
	var html strings.Builder
	require.NoError(t, WriteHTML(&html, example()))
	return html.String()
}

func TestChartHoldsGapsAndSamples(t *testing.T) {
	c := NewChart(example())
	require.Len(t, c.Gaps, 2)
	assert.Equal(t, []float64{2, 4}, c.Gaps[1][:2])
	assert.Equal(t, "upload", c.Texts[int(c.Gaps[1][2])])
	assert.Equal(t, [][6]float64{{3, 0, 40, 500, 53e9, -1}}, c.Samples)
}

func TestPageIsSelfContainedAndEscaped(t *testing.T) {
	html := page(t)
	assert.NotContains(t, html, "<img")
	assert.NotRegexp(t, `https?://|<link|<script[^>]* src`, html)
}

func TestAnEmptyTimelineCanBeDrawn(t *testing.T) {
	var out bytes.Buffer
	require.NoError(t, WriteHTML(&out, &timeline.Timeline{}))
	require.NoError(t, WritePerfetto(&out, &timeline.Timeline{}))
}

func TestPerfettoSlicesNeverOverlapOnAThread(t *testing.T) {
	var out bytes.Buffer
	require.NoError(t, WritePerfetto(&out, example()))
	var trace struct{ TraceEvents []traceEvent }
	require.NoError(t, json.Unmarshal(out.Bytes(), &trace))
	phases, free := map[string]int{}, map[int]int64{}
	for _, e := range trace.TraceEvents {
		if phases[e.Phase]++; e.Phase == "X" {
			assert.GreaterOrEqual(t, e.Time, free[e.Thread], e.Name)
			free[e.Thread] = e.Time + e.Duration
		}
	}
	// The metadata names two processes and four threads; the tx counter has no reading.
	assert.Equal(t, map[string]int{"X": 5, "C": 3, "M": 6}, phases)
}

// colourCounter is appended to the page to tell what its canvas shows.
const colourCounter = `<script>
const canvas = document.querySelector("canvas");
const pixels = new Uint32Array(canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.buffer);
document.body.append("idle drawn: " + pixels.includes(0xff3a41e0) + ", upload drawn: " + pixels.includes(0xff248af0));
</script>`

func TestPageInABrowser(t *testing.T) {
	chromium, err := exec.LookPath("chromium")
	if err != nil || testing.Short() {
		t.Skip("needs chromium on PATH, and a run without -short")
	}
	dir := t.TempDir()
	file := filepath.Join(dir, "waterfall.html")
	require.NoError(t, os.WriteFile(file, []byte(page(t)+colourCounter), 0o600))
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + filepath.Join(dir, "profile"), "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium does not start as root without it
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	out, err := exec.CommandContext(ctx, chromium, append(args, "file://"+file)...).Output()
	require.NoError(t, err)

	dom := string(out)
	assert.Contains(t, dom, ">5 s</b>", "seconds a proof")
	assert.Contains(t, dom, ">60.0%</b>", "kernels running")
	assert.Contains(t, dom, ">upload</b>", "bottleneck")
	assert.Contains(t, dom, "idle drawn: true, upload drawn: true")
	assert.NotContains(t, dom, "<img")
}
