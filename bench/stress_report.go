package bench

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

type stressReport struct {
	header
	Streams []streamReport `json:"streams"`
	// Quarters show whether latency or memory drifts.
	Quarters [4]quarter `json:"quarters"`
	runReport

	title string
}

type streamReport struct {
	Input       description  `json:"input"`
	Period      float64      `json:"period_seconds,omitempty"`
	Concurrency int          `json:"concurrency,omitempty"`
	Sent        int64        `json:"sent"`
	Refused     int64        `json:"refused"`
	Failed      int64        `json:"failed"`
	Cancelled   int64        `json:"cancelled"`
	Latency     distribution `json:"latency_seconds"`
}

// A quarter covers the proofs that ended in a quarter of the run.
type quarter struct {
	Proofs int `json:"proofs"`
	// Medians has the latency of each stream, or 0 if none of its proofs ended.
	Medians []float64 `json:"median_latency_seconds"`
	// RAM and VRAM are the most in use as any of the proofs ended.
	RAM  int64 `json:"ram_bytes,omitempty"`
	VRAM int64 `json:"vram_bytes,omitempty"`
}

func (r *stressRun) title() string {
	streams := make([]string, len(r.sources))
	for i, src := range r.sources {
		streams[i] = fmt.Sprintf("%s, %d at a time", src.inputs.name, src.Concurrency)
		if src.Period > 0 {
			streams[i] = fmt.Sprintf("%s every %s", src.inputs.name, seconds(src.Period.Seconds()))
		}
	}
	return strings.Join(streams, "; ")
}

func newStressReport(run *stressRun, result runReport, err error) *stressReport {
	r := &stressReport{header: newHeader("stress", err), runReport: result, title: run.title()}
	latencyOf := func(src *source, proofs []proofReport) distribution {
		return distributionOf(slices.DeleteFunc(slices.Clone(proofs), func(p proofReport) bool { return p.inputs != src.inputs }), latency)
	}
	for _, src := range run.sources {
		r.Streams = append(r.Streams, streamReport{
			Input: src.inputs.description, Period: src.Period.Seconds(), Concurrency: src.Concurrency,
			Sent: src.sent.Load(), Refused: src.refused.Load(), Failed: src.failed.Load(), Cancelled: src.cancelled.Load(),
			Latency: latencyOf(src, r.Proofs),
		})
	}
	var ended [len(r.Quarters)][]proofReport
	for _, p := range r.Proofs {
		i := min(len(ended)-1, int(float64(len(ended))*p.End/r.Seconds))
		ended[i] = append(ended[i], p)
		q := &r.Quarters[i]
		q.Proofs, q.RAM, q.VRAM = q.Proofs+1, max(q.RAM, p.RAM), max(q.VRAM, p.VRAM)
	}
	for i := range r.Quarters {
		for _, src := range run.sources {
			r.Quarters[i].Medians = append(r.Quarters[i].Medians, latencyOf(src, ended[i]).P50)
		}
	}
	return r
}

func (r *stressReport) WriteText(w io.Writer) error {
	p := newPage(r.header, fmt.Sprintf("%s; on %v", r.title, r.Machine))
	p.headingf("Latency\tproved\tp50\tp90\tp99\tmost\trefused\tfailed\tcut short")
	for _, s := range r.Streams {
		l := s.Latency
		p.rowf("%s\t%d\t%s\t%s\t%s\t%s\t%d\t%d\t%d", s.Input.Circuit, l.Count,
			orDash(l.P50, seconds), orDash(l.P90, seconds), orDash(l.P99, seconds), orDash(l.Max, seconds),
			s.Refused, s.Failed, s.Cancelled)
	}

	heading := "Quarter of the run\tproofs\tRAM\tVRAM"
	for _, s := range r.Streams {
		heading += "\t" + s.Input.Circuit + " p50"
	}
	p.headingf("%s", heading)
	for i, q := range r.Quarters {
		medians := make([]string, len(q.Medians))
		for j, median := range q.Medians {
			medians[j] = orDash(median, seconds)
		}
		p.rowf("%d\t%d\t%s\t%s\t%s", i+1, q.Proofs,
			orDash(q.RAM, bytesize.Format), orDash(q.VRAM, bytesize.Format), strings.Join(medians, "\t"))
	}

	p.headingf("%s", r.summary())
	p.runDetails(&r.runReport)
	return p.writeTo(w)
}

// orDash formats a figure for which zero means that there is none.
func orDash[T int64 | float64](figure T, format func(T) string) string {
	if figure == 0 {
		return "-"
	}
	return format(figure)
}
