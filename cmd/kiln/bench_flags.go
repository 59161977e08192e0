package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/bench"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/sys/atomicfile"
)

// positive is a flag's value: a whole number from 1 up to a million.
type positive int

func (p *positive) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > 1_000_000 {
		return errors.New("not a whole number from 1 to 1000000")
	}
	*p = positive(n)
	return nil
}

func (p *positive) String() string { return strconv.Itoa(int(*p)) }
func (*positive) Type() string     { return "number" }

// refuseFlags returns a usage error if any of the named flags was given.
func refuseFlags(cmd *cobra.Command, why string, names ...string) error {
	for _, name := range names {
		if cmd.Flags().Changed(name) {
			return usagef("--%s %s", name, why)
		}
	}
	return nil
}

// cuzk-bench's defaults.
const (
	defaultMinerID      = 1000
	defaultSectorNumber = 1
)

// simulationFlags steer simulated sectors.
type simulationFlags struct {
	sectors positive
	seed    uint64
}

func (f *simulationFlags) register(cmd *cobra.Command) {
	cmd.Flags().Var(&f.sectors, "sectors", "sectors in a simulated WindowPoSt (default a full partition)")
	cmd.Flags().Uint64Var(&f.seed, "seed", 0, "`number` that picks the simulated data and challenges")
}

// simulatedProof returns the proof that the flags name. The default is a 32 GiB PoRep.
func simulatedProof(cmd *cobra.Command, c fil.Circuit, number *int64) (proof fil.Registered, err error) {
	kind := cmp.Or(c.Kind, fil.PoRep)
	proof = fil.Circuit{Kind: kind, Size: cmp.Or(c.Size, fil.Size32GiB)}.Usual()
	if number != nil {
		if proof, err = fil.Lookup(kind, *number); err != nil {
			return proof, usagef("--registered-proof: %w", err)
		}
		if c.Size != 0 && c.Size != proof.Size {
			return proof, usagef("--registered-proof %d is for %v sectors, but --sector-size is %v", *number, proof.Size, c.Size)
		}
	}
	if kind != fil.WindowPoSt {
		err = refuseFlags(cmd, "is for a window-post", "sectors")
	}
	return proof, err
}

// workloadFlags say what to prove: a file, or else simulated sectors.
type workloadFlags struct {
	inputFlags
	simulationFlags
}

func (f *workloadFlags) register(cmd *cobra.Command) {
	f.inputFlags.register(cmd)
	f.simulationFlags.register(cmd)
	cmd.Flags().Lookup("type").Usage += " (default porep, or the file's)"
	cmd.Flags().Lookup("sector-size").Usage += " (default 32GiB, or the file's)"
}

// workload returns the input file, or else simulated sectors.
func (f *workloadFlags) workload(cmd *cobra.Command) (bench.Workload, error) {
	if f.path() != "" {
		if err := refuseFlags(cmd, "is for simulated sectors, not for a file", "sectors", "seed"); err != nil {
			return bench.Workload{}, err
		}
		req, err := f.request(cmd)
		return bench.Workload{Input: benchInput(req)}, err
	}
	const needsFile = "describes an input file; give --vanilla too, or leave it out"
	if f.given.Partition != nil {
		return bench.Workload{}, usagef("--partition " + needsFile)
	}
	proof, err := simulatedProof(cmd, f.Circuit, f.given.RegisteredProof)
	return bench.Workload{
		Circuit: proof.ID(), RegisteredProof: &proof.Number, Sectors: int(f.sectors), Seed: f.seed,
		MinerID:      *cmp.Or(f.given.MinerID, new(uint64(defaultMinerID))),
		SectorNumber: *cmp.Or(f.given.SectorNumber, new(uint64(defaultSectorNumber))),
	}, cmp.Or(err, refuseFlags(cmd, needsFile, "randomness", "comm-r-old", "comm-r-new", "comm-d-new"))
}

func benchInput(req task.Request) *bench.Input {
	in := &bench.Input{
		Payloads: req.Payloads, SectorSize: uint64(req.SectorSize), RegisteredProof: req.RegisteredProof,
		MinerID: req.MinerID, SectorNumber: req.SectorNumber, Randomness: req.Randomness, Partition: req.Partition,
		CommROld: req.CommROld, CommRNew: req.CommRNew, CommDNew: req.CommDNew,
	}
	if req.Kind != 0 {
		in.Type = req.Kind.String()
	}
	return in
}

// blame puts the input file's path before an ErrBadInput.
func (f *workloadFlags) blame(err error) error {
	if f.path() != "" && errors.Is(err, engine.ErrBadInput) {
		return fmt.Errorf("%s: %w", inputName(f.path()), err)
	}
	return err
}

// benchOutputFlags say how to print a benchmark's report.
type benchOutputFlags struct {
	outputFlags
	jsonFile string
}

func (f *benchOutputFlags) register(cmd *cobra.Command) {
	f.outputFlags.register(cmd)
	cmd.Flags().StringVar(&f.jsonFile, "json-file", "", "also write the result as JSON to this `file`")
}

// run prints the report of a benchmark, also of one that ended early.
func (f *benchOutputFlags) run(cmd *cobra.Command, benchmark func() (bench.Report, error)) error {
	if err := checkWritable(f.jsonFile); err != nil {
		return err
	}
	report, err := benchmark()
	if report == nil {
		return err
	}
	// The file comes first, since standard output's reader may have stalled.
	err = errors.Join(err, writeIfAsked(f.jsonFile, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(report)
	}))
	if f.json {
		return errors.Join(err, printJSON(cmd, report))
	}
	return errors.Join(err, report.WriteText(cmd.OutOrStdout()))
}

// checkWritable finds out ahead of a long run whether the paths that were given can be written.
func checkWritable(paths ...string) error {
	for _, path := range paths {
		if path == "" {
			continue
		}
		if err := atomicfile.CheckWritable(path); err != nil {
			return err
		}
	}
	return nil
}

// refuseOverwrite keeps a saved run, which may have been costly, from being replaced
// by its own report.
func refuseOverwrite(input string, outputs ...string) error {
	inputInfo, _ := os.Stat(input)
	for _, output := range outputs {
		if info, err := os.Stat(output); err == nil && os.SameFile(info, inputInfo) {
			return usagef("%s is the log itself; write to another file", output)
		}
	}
	return nil
}

func writeIfAsked(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var data bytes.Buffer
	if err := write(&data); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return atomicfile.WriteFile(path, data.Bytes())
}

// drawingFlags name the files to draw a timeline in.
type drawingFlags struct{ html, perfetto string }

func (f *drawingFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.html, "html", "", "write the waterfall to this `file`, as one self-contained page")
	cmd.Flags().StringVar(&f.perfetto, "perfetto", "", "write a Perfetto trace to this `file`")
}

func (f *drawingFlags) check() error { return checkWritable(f.html, f.perfetto) }

// provingFlags are common to the benchmarks that make proofs.
type provingFlags struct {
	remote         *remoteFlags // nil if the command cannot use a daemon
	engine         engineFlags
	output         benchOutputFlags
	drawings       drawingFlags
	keyDir         string
	timeline       string
	sampleInterval time.Duration
}

func (f *provingFlags) register(cmd *cobra.Command) {
	f.engine.register(cmd)
	f.output.register(cmd)
	f.drawings.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.keyDir, "params", "", "`folder` of the keys (default insecure development keys, made in memory)")
	flags.StringVar(&f.timeline, "timeline", "", "write TIMELINE lines to this `file`, which is FILE.partial until the run ends")
	flags.DurationVar(&f.sampleInterval, "sample-interval", 100*time.Millisecond, "time between NVML readings; 0 for none")
}

type provingBenchmark func(bench.Options) (bench.Report, error)

func (f *provingFlags) run(cmd *cobra.Command, benchmark provingBenchmark) error {
	p := newProgress(cmd) // it keeps the log's and the benchmark's lines whole
	defer p.stop()
	config, err := f.engine.config(p)
	if err != nil {
		return err
	}
	if f.sampleInterval < 0 {
		return usagef("--sample-interval must not be negative")
	}
	options := bench.Options{Engine: config, KeyDir: f.keyDir, Progress: p, SampleInterval: f.sampleInterval}
	return f.output.run(cmd, func() (bench.Report, error) {
		defer p.step("")
		if f.remote != nil && f.remote.addr != "" {
			return f.runRemotely(cmd, options, benchmark)
		}
		return f.runHere(options, benchmark)
	})
}

func (f *provingFlags) runRemotely(cmd *cobra.Command, options bench.Options, benchmark provingBenchmark) (bench.Report, error) {
	if err := cmp.Or(
		refuseFlags(cmd, "does not apply with --addr: the daemon's own configuration decides",
			"backend", "devices", "vram-limit", "kernel-set", "memory-budget", "key-cache", "workers-per-device", "synthesis-workers", "plain-keys"),
		refuseFlags(cmd, "does not apply with --addr: give the daemon's log to `kiln bench timeline`",
			"timeline", "html", "perfetto", "sample-interval"),
	); err != nil {
		return nil, err
	}
	address, secure, err := f.remote.resolve()
	if err != nil {
		return nil, err
	}
	options.Daemon = &bench.Daemon{Address: address.String(), TLS: secure}
	return benchmark(options)
}

func (f *provingFlags) runHere(options bench.Options, benchmark provingBenchmark) (report bench.Report, err error) {
	if err := cmp.Or(f.drawings.check(), checkWritable(f.timeline)); err != nil {
		return nil, err
	}
	var (
		lines bytes.Buffer
		sinks []io.Writer
	)
	if f.drawings != (drawingFlags{}) {
		sinks = append(sinks, &lines)
	}
	if f.timeline != "" {
		log := atomicfile.NewLog(f.timeline)
		defer func() { err = errors.Join(err, log.Close()) }()
		sinks = append(sinks, log)
	}
	if len(sinks) > 0 {
		options.Timeline = io.MultiWriter(sinks...)
	}
	report, err = benchmark(options)
	if report == nil && errors.Is(err, engine.ErrOutOfMemory) {
		return nil, fmt.Errorf("%w; a smaller --sector-size, such as 2KiB, needs less", err)
	}
	if lines.Len() > 0 {
		_, drawErr := f.drawings.analyse("drawing the run", &lines)
		err = cmp.Or(err, drawErr)
	}
	return report, err
}
