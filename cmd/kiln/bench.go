package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/bench"
	"github.com/kilnzk/kiln/internal/fil"
)

func newBenchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure proving, and show where the time goes",
		Long: "Measure proving, and show where the time goes.\n" +
			"No files are needed: sectors are simulated, and without --params an insecure\n" +
			"development key is made in memory. Every timed proof is verified.",
		Example: "  kiln bench batch -c 5 -j 3 --html run.html\n  kiln bench single --type window-post --sector-size 2KiB",
	}
	remote := new(remoteFlags)
	remote.register(cmd)
	cmd.AddCommand(newSingleCommand(remote), newBatchCommand(remote), newStressCommand(remote))
	for _, local := range []*cobra.Command{
		newAblateCommand(), newSynthOnlyCommand(), newKernelsCommand(), newBenchAggregateCommand(), newTimelineCommand(), newGenVanillaCommand(),
	} {
		cmd.AddCommand(local)
		local.PreRunE = func(cmd *cobra.Command, _ []string) error {
			return refuseFlags(cmd, "does not apply: "+cmd.Name()+" runs in this process", "addr")
		}
	}
	cmd.AddCommand(remote.metricsCommand(), remote.preloadCommand())
	return cmd
}

func newSingleCommand(remote *remoteFlags) *cobra.Command {
	var (
		workload workloadFlags
		flags    = provingFlags{remote: remote}
	)
	cmd := &cobra.Command{
		Use:   "single",
		Short: "Time one proof on an idle engine",
		RunE:  func(cmd *cobra.Command, _ []string) error { return runBatch(cmd, &flags, &workload, 1, 1) },
	}
	workload.register(cmd)
	flags.register(cmd)
	return cmd
}

func newBatchCommand(remote *remoteFlags) *cobra.Command {
	var (
		workload           workloadFlags
		flags              = provingFlags{remote: remote}
		count, concurrency = positive(3), positive(1)
	)
	cmd := &cobra.Command{
		Use:   "batch",
		Short: "Time a series of proofs: rate, latency, stages, memory and energy",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return runBatch(cmd, &flags, &workload, int(count), int(concurrency))
		},
	}
	workload.register(cmd)
	flags.register(cmd)
	cmd.Flags().VarP(&count, "count", "c", "proofs to make")
	cmd.Flags().VarP(&concurrency, "concurrency", "j", "proofs under way at a time")
	return cmd
}

func runBatch(cmd *cobra.Command, flags *provingFlags, workload *workloadFlags, count, concurrency int) error {
	w, err := workload.workload(cmd)
	if err != nil {
		return err
	}
	return flags.run(cmd, func(options bench.Options) (bench.Report, error) {
		report, err := bench.Batch(cmd.Context(), options, w, count, concurrency)
		return report, workload.blame(err)
	})
}

func newAblateCommand() *cobra.Command {
	var (
		workload   workloadFlags
		flags      provingFlags
		partitions = positive(10)
		// Pinning comes last: it is the slowest variant, and the key need not be pinned again.
		without = []bench.Mechanism{bench.Prestaging, bench.SecondWorker, bench.DoubleBuffering, bench.Pinning}
	)
	cmd := &cobra.Command{
		Use:   "ablate",
		Short: "Time one workload with each mechanism of the pipeline off in turn",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if partitions < 2 {
				return usagef("--partitions must be at least 2, since the first only fills the pipeline")
			}
			w, err := workload.workload(cmd)
			if err != nil {
				return err
			}
			return flags.run(cmd, func(options bench.Options) (bench.Report, error) {
				report, err := bench.Ablate(cmd.Context(), options, w, int(partitions), without)
				return report, workload.blame(err)
			})
		},
	}
	workload.register(cmd)
	flags.register(cmd)
	cmd.Flags().Var(&partitions, "partitions", "partitions to prove in each variant")
	registerChoice(cmd, &without, "without", "`mechanisms` to turn off")
	return cmd
}

func newSynthOnlyCommand() *cobra.Command {
	var (
		workload   workloadFlags
		output     benchOutputFlags
		iterations = positive(1)
		threads    positive
	)
	cmd := &cobra.Command{
		Use:   "synth-only",
		Short: "Time the witnesses alone; needs no key and no card",
		RunE: func(cmd *cobra.Command, _ []string) error {
			// A WindowPoSt file holds the partition that the flag names, and nothing to pick from.
			only := -1
			if given := &workload.given; given.Partition != nil && (workload.vanilla == "" || workload.Kind == fil.Snap) {
				only, given.Partition = *given.Partition, nil
			}
			w, err := workload.workload(cmd)
			if err != nil {
				return err
			}
			return output.run(cmd, func(p *progress) (bench.Report, error) {
				options := bench.Options{Progress: p}
				options.Engine.SynthesisThreads = int(threads)
				report, err := bench.SynthOnly(cmd.Context(), options, w, int(iterations), only)
				return report, workload.blame(err)
			})
		},
	}
	workload.register(cmd)
	output.register(cmd)
	cmd.Flags().Lookup("partition").Usage = "the `index` of the one partition to time (default all); with --vanilla, give --type too"
	cmd.Flags().VarP(&iterations, "iterations", "i", "times to compute each witness")
	cmd.Flags().Var(&threads, "threads", "threads for one witness (default all)")
	return cmd
}

func newTimelineCommand() *cobra.Command {
	var (
		output   benchOutputFlags
		drawings drawingFlags
	)
	cmd := &cobra.Command{
		Use:   "timeline LOG",
		Short: "Find busy time, idle gaps and the bottleneck in a log of kiln or cuzk",
		Long: "Find busy time, idle gaps and the bottleneck in a log of kiln or cuzk.\n" +
			"LOG is any text that has TIMELINE lines in it, or - for standard input.",
		Example: "  journalctl -u cuzk | kiln bench timeline - --html run.html",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return output.run(cmd, func(*progress) (bench.Report, error) {
				return withInput(cmd, args[0], func(log io.Reader) (bench.Report, error) { return drawings.analyse(inputName(args[0]), log) })
			})
		},
	}
	output.register(cmd)
	drawings.register(cmd)
	return cmd
}
