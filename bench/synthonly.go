package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"time"

	"github.com/kilnzk/kiln/internal/fil/circuits"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
	"github.com/kilnzk/kiln/internal/sys/plain"
	"github.com/kilnzk/kiln/internal/trace/sensors"
	"github.com/kilnzk/kiln/synth"
)

// SynthOnly times the witnesses of a proof's partitions, one after another, and
// does so iterations times. It needs no key and no device. If only is not negative,
// it takes that partition alone.
//
// Every witness is checked against the public inputs that the chain derives, and the
// first against every constraint. Of the options it uses Engine.SynthesisThreads and
// Progress.
func SynthOnly(ctx context.Context, options Options, w Workload, iterations, only int) (Report, error) {
	progress := newProgressLog(options.Progress)
	in, err := w.prepare(ctx, progress, proofs(1))
	if err != nil {
		return nil, err
	}
	if only >= in.Partitions {
		return nil, fmt.Errorf("there is no partition %d: a %s has %s", only, in.name, plain.Count(in.Partitions, "partition"))
	}
	r := &synthReport{Input: in.description, Machine: thisMachine()}
	r.Machine.Threads = cmp.Or(options.Engine.SynthesisThreads, r.Machine.Threads)
	s := &synthesizer{report: r, progress: progress}
	if err := s.open(ctx, in); err != nil {
		return nil, err
	}
	defer hostmem.Free(s.buffer)

	for i := 0; i < iterations*in.Partitions && err == nil; i++ {
		if partition := i % in.Partitions; only < 0 || partition == only {
			err = s.synthesize(ctx, partition)
		}
	}
	r.header = newHeader("synth-only", err)
	r.Wall = distributionOf(r.Witnesses, func(w witnessReport) float64 { return w.Seconds })
	r.CPU = distributionOf(r.Witnesses, func(w witnessReport) float64 { return w.CPUSeconds })
	return r, err
}

type synthReport struct {
	header
	Input          description     `json:"input"`
	Machine        machine         `json:"machine"`
	ParseSeconds   float64         `json:"parse_and_validate_seconds"`
	CompileSeconds float64         `json:"compile_seconds"`
	Constraints    int             `json:"constraints"`
	WitnessBytes   int             `json:"witness_bytes"`
	Wall           distribution    `json:"seconds"`
	CPU            distribution    `json:"cpu_seconds"`
	Witnesses      []witnessReport `json:"witnesses"`
}

type witnessReport struct {
	Partition      int     `json:"partition"`
	Seconds        float64 `json:"seconds"`
	CPUSeconds     float64 `json:"cpu_seconds"`
	Allocations    uint64  `json:"allocations"`
	AllocatedBytes int64   `json:"allocated_bytes"`
}

type synthesizer struct {
	report   *synthReport
	progress *progressLog
	task     *task.Task
	circuit  *synth.Circuit
	buffer   []byte
}

func (s *synthesizer) open(ctx context.Context, in *inputs) (err error) {
	r, start := s.report, time.Now()
	if s.task, err = task.Parse(ctx, in.request(0)); err != nil {
		return err
	}
	r.ParseSeconds, start = time.Since(start).Seconds(), time.Now()
	if s.circuit, err = circuits.Compile(in.proof.Circuit); err != nil {
		return err
	}
	r.CompileSeconds = time.Since(start).Seconds()
	r.Constraints, r.WitnessBytes = s.circuit.Stats().Constraints, s.circuit.WitnessBytes()
	s.progress.printf("compiled %d constraints in %s", r.Constraints, seconds(r.CompileSeconds))

	// The engine's buffers are reused, so their pages are mapped already and hold old data.
	s.buffer, err = hostmem.Alloc(r.WitnessBytes)
	for i := range s.buffer {
		s.buffer[i] = 0xff
	}
	runtime.GC() // or the compiler's garbage would be collected on the first witness's time
	return err
}

func (s *synthesizer) synthesize(ctx context.Context, partition int) error {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start, cpuBefore := time.Now(), sensors.CPUTime()
	witness, err := s.circuit.Assign(ctx, s.task.Definitions[partition],
		synth.AssignOptions{Buffer: s.buffer, Parallelism: s.report.Machine.Threads})
	w := witnessReport{
		Partition: partition, Seconds: time.Since(start).Seconds(), CPUSeconds: (sensors.CPUTime() - cpuBefore).Seconds(),
	}
	runtime.ReadMemStats(&after)
	w.Allocations, w.AllocatedBytes = after.Mallocs-before.Mallocs, int64(after.TotalAlloc-before.TotalAlloc)

	if err == nil {
		err = s.check(ctx, partition, witness)
	}
	if err != nil {
		return fmt.Errorf("partition %d: %w", partition, err)
	}
	s.report.Witnesses = append(s.report.Witnesses, w)
	s.progress.printf("partition %d: %s, %s of CPU time", partition, seconds(w.Seconds), seconds(w.CPUSeconds))
	return nil
}

func (s *synthesizer) check(ctx context.Context, partition int, witness *synth.Witness) error {
	if !slices.Equal(witness.PublicInputs(), s.task.Inputs[partition]) {
		return errors.New("the witness does not hold the public inputs that the chain derives")
	}
	if len(s.report.Witnesses) > 0 {
		return nil
	}
	s.progress.printf("checking the first witness against every constraint")
	return s.circuit.Check(ctx, witness)
}

func (r *synthReport) WriteText(w io.Writer) error {
	p := newPage(r.header, fmt.Sprintf("witnesses of %s, on %v", r.Input.name, r.Machine))
	p.headingf("Once")
	p.rowf("parse and validate\t%s a proof", seconds(r.ParseSeconds))
	p.rowf("compile\t%s, for %d constraints", seconds(r.CompileSeconds), r.Constraints)
	if len(r.Witnesses) == 0 {
		return p.writeTo(w)
	}
	var allocations, allocated int64
	for _, witness := range r.Witnesses {
		allocations, allocated = allocations+int64(witness.Allocations), allocated+witness.AllocatedBytes
	}
	n := int64(len(r.Witnesses))
	p.headingf("For each partition, over %d", n)
	p.rowf("witness\t%s", bytesize.Format(int64(r.WitnessBytes)))
	p.rowf("time\t%s least, %s median, %s most", seconds(r.Wall.Min), seconds(r.Wall.P50), seconds(r.Wall.Max))
	p.rowf("CPU time\t%s least, %s median, %s most", seconds(r.CPU.Min), seconds(r.CPU.P50), seconds(r.CPU.Max))
	p.rowf("heap allocations\t%d, of %s in all", allocations/n, bytesize.Format(allocated/n))
	return p.writeTo(w)
}
