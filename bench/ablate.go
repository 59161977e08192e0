package bench

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/sys/plain"
	"github.com/kilnzk/kiln/internal/testhook"
	"github.com/kilnzk/kiln/internal/trace/timeline"
)

// A Mechanism is a part of the pipeline that Ablate can turn off.
type Mechanism string

// The mechanisms.
const (
	Pinning         Mechanism = "pinning"
	Prestaging      Mechanism = "prestaging"
	SecondWorker    Mechanism = "second-worker"
	DoubleBuffering Mechanism = "double-buffering"
)

// Ablate proves the same partitions with everything on, and then with each of the
// mechanisms off in turn. The key is loaded once. The first partition of each
// variant only fills the pipeline, so there must be two or more.
func Ablate(ctx context.Context, options Options, w Workload, partitions int, mechanisms []Mechanism) (Report, error) {
	progress := newProgressLog(options.Progress)
	in, err := w.prepare(ctx, progress, func(perProof int) int { return (partitions + perProof - 1) / perProof })
	if err != nil {
		return nil, err
	}
	// An automatic cache would fill during the first variants, and so favour the later ones.
	options.Engine.KeyCache = cmp.Or(options.Engine.KeyCache, engine.NoKeyCache)
	l, err := openLocal(ctx, options, progress, in.proof.Circuit)
	if err != nil {
		return nil, err
	}
	defer l.close()
	job, err := l.jobOf(ctx, in, partitions)
	if err != nil {
		return nil, err
	}

	r := &ablateReport{Input: in.description, Machine: l.machine(), Partitions: partitions}
	r.Local, _, err = l.measure(ctx, r.title(), func() error {
		for _, v := range variantsWithout(mechanisms) {
			if err := r.add(ctx, l, v, job); err != nil {
				return fmt.Errorf("%s: %w", v.name, err)
			}
		}
		return nil
	})
	r.header = newHeader("ablate", err)
	return r, err
}

type variant struct {
	name     string
	switches testhook.Switches
}

func variantsWithout(mechanisms []Mechanism) []variant {
	off := map[Mechanism]testhook.Switches{
		Pinning:         {NoPinning: true},
		Prestaging:      {NoPrestaging: true},
		SecondWorker:    {SingleWorker: true},
		DoubleBuffering: {SingleBuffer: true},
	}
	variants := []variant{{name: "all-on"}}
	for _, m := range mechanisms {
		variants = append(variants, variant{"no-" + string(m), off[m]})
	}
	return variants
}

// jobOf joins the partitions of successive proofs into one job.
func (l *local) jobOf(ctx context.Context, in *inputs, partitions int) (engine.Job, error) {
	var all []engine.Partition
	for i := 0; ; i++ {
		t, err := task.Parse(ctx, in.request(i))
		if err != nil {
			return engine.Job{}, err
		}
		job := l.prover.Job(t)
		if all = append(all, job.Partitions...); len(all) >= partitions {
			job.Partitions = all[:partitions]
			return job, nil
		}
	}
}

type ablateReport struct {
	header
	Input      description     `json:"input"`
	Machine    machine         `json:"machine"`
	Partitions int             `json:"partitions_per_variant"`
	Variants   []variantReport `json:"variants"`
	Local      *localReport    `json:"process"`
}

type variantReport struct {
	Name         string  `json:"name"`
	PerPartition float64 `json:"seconds_per_partition"`
	PerProof     float64 `json:"seconds_per_proof"`
	// Slowdown is the ratio to the first variant, which has everything on.
	Slowdown float64            `json:"slowdown"`
	Pipeline *timeline.Analysis `json:"pipeline"`
}

func (r *ablateReport) title() string {
	return fmt.Sprintf("ablation of %s, %d partitions a variant", r.Input.name, r.Partitions)
}

func (r *ablateReport) add(ctx context.Context, l *local, v variant, job engine.Job) error {
	if err := l.hooks.SetSwitches(ctx, v.switches); err != nil {
		return err
	}
	job.ID = v.name
	start := time.Now()
	if _, err := l.prover.Engine().Prove(ctx, job); err != nil {
		return err
	}
	took := time.Since(start)

	t := l.recorder.Load().Snapshot()
	t.Spans = slices.DeleteFunc(t.Spans, func(s timeline.Span) bool { return s.Job != job.ID })
	a := timeline.Analyze(t)
	result := variantReport{
		Name: v.name, Slowdown: 1, Pipeline: a,
		PerPartition: a.Steady.SecondsPerPartition, PerProof: a.Steady.SecondsPerPartition * float64(r.Input.Partitions),
	}
	if len(r.Variants) > 0 {
		result.Slowdown = result.PerPartition / r.Variants[0].PerPartition
	}
	r.Variants = append(r.Variants, result)
	l.progress.printf("%s: verified in %s; %s a partition (×%.3f), kernels running %s, bottleneck %s",
		v.name, seconds(took.Seconds()), seconds(result.PerPartition), result.Slowdown, percent(a.Steady.Busy), a.Bottleneck)
	return nil
}

func (r *ablateReport) WriteText(w io.Writer) error {
	p := newPage(r.header, fmt.Sprintf("%s, on %v", r.title(), r.Machine))
	p.headingf("Variant\ta partition\ta proof\tchange\tkernels running\tupload hidden\tbottleneck")
	for _, v := range r.Variants {
		p.rowf("%s\t%s\t%s\t%+.1f%%\t%s\t%s\t%s", v.Name, seconds(v.PerPartition), seconds(v.PerProof), 100*(v.Slowdown-1),
			percent(v.Pipeline.Steady.Busy), orDash(v.Pipeline.UploadHidden, percent), v.Pipeline.Bottleneck)
	}
	p.headingf("%s, each verified", plain.Count(len(r.Variants)*r.Partitions, "partition"))
	p.localRows(r.Local)
	p.setupTable(r.Local.Setup)
	return p.writeTo(w)
}
