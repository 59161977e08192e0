// Package waterfall draws a timeline: as one self-contained HTML page, as a chart
// for another page to hold, and as a trace for Perfetto.
package waterfall

import (
	"cmp"
	_ "embed"
	"html/template"
	"io"
	"math"
	"slices"
	"time"

	"github.com/kilnzk/kiln/internal/trace/timeline"
)

// ChartScript defines kilnWaterfall(element), which fills the element with a chart
// in the element's text colour. Its result has show(data), which takes the JSON
// form of a Chart and may be called again as the run goes on.
//
//go:embed chart.js
var ChartScript string

var (
	//go:embed page.html
	pageTemplate string
	//go:embed page.js
	pageScript string
)

// A Chart is a timeline in the form that ChartScript draws. Times are in seconds.
// Spans and gaps are rows of numbers, as a run has tens of thousands.
type Chart struct {
	Start float64 `json:"start"`
	End   float64 `json:"end"`
	// Texts holds each kind, name, job and cause once.
	Texts []string `json:"texts"`
	// Spans are [start, end, kind, name, job, partition, device, bytes], by start.
	Spans [][8]float64 `json:"spans"`
	// Gaps are [start, end, cause, device].
	Gaps [][4]float64 `json:"gaps"`
	// Samples are [time, device, utilization, watts, rx, tx]; -1 is no reading.
	Samples [][6]float64 `json:"samples"`
	// Steady is the steady state's start and end, if the chart should mark it.
	Steady []float64 `json:"steady,omitempty"`
}

// NewChart converts a timeline.
func NewChart(t *timeline.Timeline) *Chart {
	extent := t.Extent()
	c := &Chart{Start: seconds(extent.Start), End: seconds(extent.End)}
	numbers := map[string]float64{}
	text := func(s string) float64 {
		if _, known := numbers[s]; !known {
			numbers[s] = float64(len(c.Texts))
			c.Texts = append(c.Texts, s)
		}
		return numbers[s]
	}
	for _, s := range byStart(t.Spans) {
		c.Spans = append(c.Spans, [...]float64{
			seconds(s.Start), seconds(s.End), text(string(s.Kind)), text(s.Name), text(s.Job),
			float64(s.Partition), float64(s.Device), float64(s.Bytes),
		})
	}
	for _, g := range timeline.Gaps(t) {
		if g.Seconds >= timeline.NotableGap.Seconds() {
			c.Gaps = append(c.Gaps, [...]float64{g.Start, g.Start + g.Seconds, text(g.Cause), float64(g.Device)})
		}
	}
	for _, s := range t.Samples {
		row := [...]float64{seconds(s.At), float64(s.Device), s.Utilization, s.Watts, s.RxBytes, s.TxBytes}
		for i, value := range row {
			if math.IsNaN(value) {
				row[i] = -1
			}
		}
		c.Samples = append(c.Samples, row)
	}
	return c
}

// seconds divides once, so that the JSON has six decimals at most.
func seconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1e6 }

// byStart returns the spans in order of start, the longer first where two start together.
func byStart(spans []timeline.Span) []timeline.Span {
	return slices.SortedStableFunc(slices.Values(spans), func(a, b timeline.Span) int {
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(b.End, a.End))
	})
}

// WriteHTML writes a page with the chart and the analysis. It loads nothing else.
func WriteHTML(w io.Writer, t *timeline.Timeline) error {
	page, err := template.New("page").Parse(pageTemplate)
	if err != nil {
		return err
	}
	chart, analysis := NewChart(t), timeline.Analyze(t)
	if analysis.Steady.Basis != timeline.WholeRun {
		chart.Steady = []float64{analysis.Steady.Start, analysis.Steady.End}
	}
	return page.Execute(w, map[string]any{
		"Title":    cmp.Or(t.Title, "Proving timeline"),
		"Chart":    chart,
		"Analysis": analysis,
		"Script":   template.JS(ChartScript + pageScript),
	})
}
