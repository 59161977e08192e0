package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/bench"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/sys/atomicfile"
)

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
	f.engine.register(cmd, config.Engine)
	f.output.register(cmd)
	f.drawings.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.keyDir, "params", "", "`folder` of the keys (default insecure development keys, made in memory)")
	flags.StringVar(&f.timeline, "timeline", "", "write TIMELINE lines to this `file`, which is FILE.partial until the run ends")
	flags.DurationVar(&f.sampleInterval, "sample-interval", 100*time.Millisecond, "time between NVML readings; 0 for none")
}

type provingBenchmark func(bench.Options) (bench.Report, error)

func (f *provingFlags) run(cmd *cobra.Command, benchmark provingBenchmark) error {
	return f.output.run(cmd, func(p *progress) (bench.Report, error) {
		config, err := f.engine.config(p)
		if err != nil {
			return nil, err
		}
		if f.sampleInterval < 0 {
			return nil, usagef("--sample-interval must not be negative")
		}
		options := bench.Options{Engine: config, KeyDir: f.keyDir, Progress: p, SampleInterval: f.sampleInterval}
		if f.remote != nil && f.remote.addr != "" {
			return f.runRemotely(cmd, options, benchmark)
		}
		return f.runHere(options, benchmark)
	})
}

func (f *provingFlags) runRemotely(cmd *cobra.Command, options bench.Options, benchmark provingBenchmark) (bench.Report, error) {
	if err := cmp.Or(
		f.engine.refuseLocal(cmd),
		refuseFlags(cmd, "does not apply with --addr: give the daemon's log to `kiln bench timeline`",
			"timeline", "html", "perfetto", "sample-interval"),
	); err != nil {
		return nil, err
	}
	daemon, err := f.remote.connect()
	if err != nil {
		return nil, err
	}
	defer daemon.Close()
	options.Daemon = daemon
	return benchmark(options)
}

func (f *provingFlags) runHere(options bench.Options, benchmark provingBenchmark) (report bench.Report, err error) {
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
