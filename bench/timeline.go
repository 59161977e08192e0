package bench

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/plain"
	"github.com/kilnzk/kiln/internal/trace/timeline"
	"github.com/kilnzk/kiln/internal/trace/waterfall"
)

// Timeline analyses the TIMELINE lines in a log of kiln or of cuzk.
func Timeline(log io.Reader) (*TimelineReport, error) {
	t, err := timeline.Read(log)
	if err != nil {
		return nil, err
	}
	return &TimelineReport{newHeader("timeline", nil), t.Title, timeline.Analyze(t), t}, nil
}

// A TimelineReport is a report that can also be drawn.
type TimelineReport struct {
	header
	Title    string             `json:"title,omitempty"`
	Pipeline *timeline.Analysis `json:"pipeline"`
	timeline *timeline.Timeline
}

// WriteHTML writes the waterfall as one page that loads nothing else.
func (r *TimelineReport) WriteHTML(w io.Writer) error { return waterfall.WriteHTML(w, r.timeline) }

// WritePerfetto writes a trace in the JSON form that Perfetto opens.
func (r *TimelineReport) WritePerfetto(w io.Writer) error {
	return waterfall.WritePerfetto(w, r.timeline)
}

// WriteText prints the report as tables.
func (r *TimelineReport) WriteText(w io.Writer) error {
	a := r.Pipeline
	p := newPage(r.header, printable(cmp.Or(r.Title, "Timeline")))
	p.headingf("%s and %s on %s in %s",
		plain.Count(a.Jobs, "job"), plain.Count(a.Partitions, "partition"), plain.Count(a.Devices, "device"), seconds(a.Seconds))
	if a.Partitions > 0 {
		rate := seconds(a.Steady.SecondsPerPartition) + " a partition"
		if a.JobsAlike && a.Steady.Basis == timeline.BetweenJobs {
			rate += ", " + seconds(a.Steady.SecondsPerPartition*float64(a.Partitions/a.Jobs)) + " a proof"
		}
		p.rowf("rate\t%s", rate)
	}
	p.pipelineRows(a)
	p.pipelineTables(a)
	return p.writeTo(w)
}

// pipelineRows adds an analysis's main figures to the current table.
func (p *page) pipelineRows(a *timeline.Analysis) {
	s := a.Steady
	p.rowf("steady state\t%s", map[timeline.Basis]string{
		timeline.BetweenJobs:       steadyWindow(s, "job"),
		timeline.BetweenPartitions: steadyWindow(s, "partition"),
		timeline.WholeRun:          "none in so short a run; figures cover all of it",
	}[s.Basis])
	if a.BusyFrom == timeline.Kernel {
		p.rowf("kernels running\t%s", percent(s.Busy))
	} else {
		p.rowf("GPU stage occupied\t%s", percent(s.Busy))
	}
	p.rowf("bottleneck\t%s", printable(a.Bottleneck))
	if a.UploadBytes > 0 {
		p.rowf("PCIe in all\t%s up (%s behind kernels), %s down",
			bytesize.Format(a.UploadBytes), percent(a.UploadHidden), bytesize.Format(a.DownloadBytes))
	}
	if s.Watts > 0 {
		p.rowf("NVML means\t%.0f W, %.0f%% utilisation", s.Watts, s.Utilization)
	}
}

func steadyWindow(s timeline.SteadyState, unit string) string {
	return fmt.Sprintf("%s to %s (end of the first %s to end of the last), %.1f partitions",
		seconds(s.Start), seconds(s.End), unit, s.Partitions)
}

// pipelineTables adds an analysis's steps, idle time and notes.
func (p *page) pipelineTables(a *timeline.Analysis) {
	p.headingf("Stage\tper partition\t")
	for _, step := range a.Steps {
		transfer := ""
		if step.Bytes > 0 {
			transfer = fmt.Sprintf("%s at %.1f GB/s", bytesize.Format(step.Bytes), float64(step.Bytes)/step.Seconds/1e9)
		}
		p.rowf("%s\t%s\t%s", printable(step.Label), seconds(step.Seconds), transfer)
	}
	if len(a.Steady.Idle) > 0 {
		p.headingf("Idle in the steady state\ttime\tshare")
		for _, idle := range a.Steady.Idle {
			p.rowf("%s\t%s\t%s", idle.Cause, seconds(idle.Seconds), percent(idle.Seconds/(a.Steady.End-a.Steady.Start)))
		}
	}
	if len(a.LongestGaps) > 0 {
		p.headingf("Longest idle gaps, at\tlength\tdevice\tcause\tjob / partition")
		for _, gap := range a.LongestGaps {
			p.rowf("%.3f s\t%s\t%d\t%s\t%s / %d",
				gap.Start, seconds(gap.Seconds), gap.Device, gap.Cause, printable(gap.Job), gap.Partition)
		}
	}
	p.notes(a.Notes)
}

func (p *page) notes(notes []string) {
	if len(notes) > 0 {
		p.headingf("%s", strings.Join(notes, "\n"))
	}
}

// printable escapes the control characters in text that came from a log.
func printable(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}
