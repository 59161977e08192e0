package bench

import (
	"context"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/plain"
	"github.com/kilnzk/kiln/internal/trace/timeline"
)

// Batch makes count proofs, with concurrency of them under way at a time. It stops
// at the first failure.
func Batch(ctx context.Context, options Options, w Workload, count, concurrency int) (Report, error) {
	progress := newProgressLog(options.Progress)
	in, err := w.prepare(ctx, progress, proofs(count))
	if err != nil {
		return nil, err
	}
	s, err := openSession(ctx, options, progress, in.proof.Circuit)
	if err != nil {
		return nil, err
	}
	defer s.close()

	r := &batchReport{Input: in.description, Count: count, Concurrency: min(concurrency, count)}
	r.runReport, err = s.run(ctx, r.title(), func() error {
		group, running := errgroup.WithContext(ctx)
		group.SetLimit(concurrency)
		for i := range count {
			group.Go(func() error {
				if err := running.Err(); err != nil {
					return err
				}
				return s.prove(running, fmt.Sprintf("%s-%d", in.proof.Kind, i+1), in, i, time.Now())
			})
		}
		return group.Wait()
	})
	r.header = newHeader("batch", err)
	r.summarise()
	return r, err
}

type batchReport struct {
	header
	Input       description `json:"input"`
	Count       int         `json:"count"`
	Concurrency int         `json:"concurrency"`

	// Sustained is absent if there is no steady state between proofs.
	Sustained float64      `json:"sustained_seconds_per_proof,omitempty"`
	Overall   float64      `json:"overall_seconds_per_proof,omitempty"`
	Latency   distribution `json:"latency_seconds"`
	Joules    float64      `json:"joules_per_proof,omitempty"`
	runReport
}

func (r *batchReport) title() string {
	if r.Count == 1 {
		return "one " + r.Input.name
	}
	return fmt.Sprintf("%d × %s, %d at a time", r.Count, r.Input.name, r.Concurrency)
}

func (r *batchReport) summarise() {
	n := len(r.Proofs)
	if n == 0 {
		return
	}
	r.Latency = distributionOf(r.Proofs, latency)
	r.Overall = r.Proofs[n-1].End / float64(n)
	if r.Pipeline == nil || r.Error != "" {
		// Of a daemon only the ends of proofs are known, and the timeline of a run
		// that was cut short holds partitions that are half done.
		if n > 1 {
			r.Sustained = (r.Proofs[n-1].End - r.Proofs[0].End) / float64(n-1)
		}
		return
	}
	steady := r.Pipeline.Steady
	perProof := steady.SecondsPerPartition * float64(r.Input.Partitions)
	if n > 1 && steady.Basis != timeline.WholeRun {
		r.Sustained = perProof
	}
	r.Joules = steady.Watts * perProof
}

func (r *batchReport) WriteText(w io.Writer) error {
	p := newPage(r.header, fmt.Sprintf("%s, on %v", r.title(), r.Machine))
	p.headingf("%s", r.summary())
	if n := len(r.Proofs); n > 0 {
		r.figures(p, float64(n))
	}
	p.runDetails(&r.runReport)
	if r.Input.Distinct < r.Count {
		p.notes([]string{"Every proof had the same input. Leave out --c1 and --vanilla for distinct sectors."})
	}
	return p.writeTo(w)
}

func (r *batchReport) figures(p *page, n float64) {
	if r.Sustained > 0 {
		p.rowf("sustained\t%s a proof", seconds(r.Sustained))
	}
	if n > 1 {
		p.rowf("overall\t%s a proof, filling and draining included", seconds(r.Overall))
		p.rowf("latency\t%s least, %s median, %s most", seconds(r.Latency.Min), seconds(r.Latency.P50), seconds(r.Latency.Max))
	} else {
		p.rowf("latency\t%s", seconds(r.Latency.Max))
	}
	p.rowf("mean for a proof\tqueue %s, synthesis %s, compute %s (%s)",
		seconds(distributionOf(r.Proofs, func(p proofReport) float64 { return p.Queue }).Mean),
		seconds(distributionOf(r.Proofs, func(p proofReport) float64 { return p.Synthesis }).Mean),
		seconds(distributionOf(r.Proofs, func(p proofReport) float64 { return p.Compute }).Mean),
		plain.Count(r.Input.Partitions, "partition"))
	if r.Local == nil || r.Error != "" { // unfinished proofs have had their share of these
		return
	}
	p.rowf("CPU time\t%s a proof", seconds(r.Local.CPUSeconds/n))
	if read := r.Local.DiskRead / int64(n); read >= bytesize.MiB {
		p.rowf("disk\t%s read a proof", bytesize.Format(read))
	}
	if r.Joules > 0 {
		p.rowf("GPU energy\t%.0f J a proof", r.Joules)
	}
	if up, down := r.Pipeline.UploadBytes, r.Pipeline.DownloadBytes; up > 0 && n > 1 {
		p.rowf("PCIe\t%s up and %s down a proof", bytesize.Format(up/int64(n)), bytesize.Format(down/int64(n)))
	}
}
