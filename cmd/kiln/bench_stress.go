package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/bench"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/simulate"
)

type stressFlags struct {
	simulationFlags
	streams         []streamFlag
	size            fil.SectorSize
	duration        time.Duration
	count, distinct positive
}

// A streamFlag is a stream whose sector size may be left to --sector-size.
type streamFlag struct {
	bench.Stream
	circuit fil.Circuit
}

func newStressCommand(remote *remoteFlags) *cobra.Command {
	var (
		stress = stressFlags{size: fil.Size32GiB}
		flags  = provingFlags{remote: remote}
	)
	cmd := &cobra.Command{
		Use:     "stress",
		Short:   "Mix proof types at given rates, and report the latency percentiles of each",
		Example: "  kiln bench stress --saturate porep=3 --rate winning-post=1/2s --duration 1m",
		RunE: func(cmd *cobra.Command, _ []string) error {
			mix, err := stress.mix(cmd)
			if err != nil {
				return err
			}
			return flags.run(cmd, func(options bench.Options) (bench.Report, error) { return bench.Stress(cmd.Context(), options, mix) })
		},
	}
	stress.register(cmd)
	flags.register(cmd)
	return cmd
}

func (f *stressFlags) register(cmd *cobra.Command) {
	f.simulationFlags.register(cmd)
	flags := cmd.Flags()
	flags.Func("saturate", "keep N proofs of a type under way: `TYPE=N`, as in porep=3,snap=1",
		f.addStreams(func(s *bench.Stream, text string) error { return (*positive)(&s.Concurrency).Set(text) }))
	flags.Func("rate", "have proofs arrive at a rate: `TYPE=RATE`, as in winning-post=1/30s, 2/min, or 0.5 a second",
		f.addStreams(func(s *bench.Stream, text string) error { return into(&s.Period, parseRate)(text) }))
	flags.Func("sector-size", "sector `size` of each TYPE that does not name one, as porep-2KiB does (default 32GiB)",
		into(&f.size, fil.ParseSectorSize))
	flags.DurationVar(&f.duration, "duration", 0, "how long proofs arrive (default 1m, unless there is a count)")
	flags.VarP(&f.count, "count", "c", "stop after this many proofs in all")
	flags.Var(&f.distinct, "distinct", "inputs that each stream proves in turn (default 8, or one more than its N)")
}

// addStreams returns a flag's function that reads a list of TYPE=VALUE.
func (f *stressFlags) addStreams(setValue func(*bench.Stream, string) error) func(string) error {
	return func(text string) (err error) {
		for item := range strings.SplitSeq(text, ",") {
			name, value, found := strings.Cut(item, "=")
			if !found {
				return fmt.Errorf("%q has no = between a proof type and a value", item)
			}
			var s streamFlag
			if s.circuit, err = fil.ParseCircuit(name); err != nil {
				s.circuit.Kind, err = fil.ParseKind(name)
			}
			if err = cmp.Or(err, setValue(&s.Stream, strings.TrimSpace(value))); err != nil {
				return err
			}
			f.streams = append(f.streams, s)
		}
		return nil
	}
}

// parseRate reads "0.5", "2/min" or "1/30s", and returns the time between arrivals.
func parseRate(text string) (time.Duration, error) {
	amount, per, _ := strings.Cut(text, "/")
	if unit, bare := map[string]string{"": "1s", "s": "1s", "m": "1m", "min": "1m", "h": "1h"}[per]; bare {
		per = unit
	}
	n, amountErr := strconv.ParseFloat(amount, 64)
	interval, intervalErr := time.ParseDuration(per)
	period := interval.Seconds() / n
	if cmp.Or(amountErr, intervalErr) == nil && n > 0 && period >= 0.001 && period <= 24*3600 {
		return time.Duration(float64(interval) / n), nil
	}
	return 0, errors.New("not a rate between one a day and 1000 a second, such as 0.5, 2/min or 1/30s")
}

func (f *stressFlags) mix(cmd *cobra.Command) (bench.Mix, error) {
	mix := bench.Mix{Duration: f.duration, Count: int(f.count), Distinct: int(f.distinct)}
	switch {
	case len(f.streams) == 0:
		return mix, usagef("give at least one --saturate or --rate")
	case cmd.Flags().Changed("duration") && f.duration <= 0:
		return mix, usagef("--duration must be positive")
	case f.duration == 0 && f.count == 0:
		mix.Duration = time.Minute
	}
	for i, s := range f.streams {
		s.circuit.Size = cmp.Or(s.circuit.Size, f.size)
		// A miner for each stream keeps the inputs of two streams of one type apart.
		s.Spec = simulate.Spec{
			Proof: s.circuit.Usual(), Sectors: int(f.sectors), Seed: f.seed,
			MinerID: defaultMinerID + uint64(i), SectorNumber: defaultSectorNumber,
		}
		mix.Streams = append(mix.Streams, s.Stream)
	}
	if !slices.ContainsFunc(f.streams, func(s streamFlag) bool { return s.circuit.Kind == fil.WindowPoSt }) {
		return mix, refuseFlags(cmd, "is for a window-post", "sectors")
	}
	return mix, nil
}
