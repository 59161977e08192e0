package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/bench"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/cuzk/config"
)

func newKernelsCommand() *cobra.Command {
	var (
		device   engineFlags
		output   benchOutputFlags
		kernels  = []bench.Kernel{bench.MSMG1, bench.MSMG2, bench.NTT}
		logSizes []int
		repeats  = positive(3)
	)
	cmd := &cobra.Command{
		Use:   "kernels",
		Short: "Time MSM and NTT over a range of sizes, checking each result",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if len(device.Devices) > 1 {
				return usagef("--devices: kernels times one card at a time")
			}
			return output.run(cmd, func(p *progress) (bench.Report, error) {
				dev, err := device.openFirst(cmd.Context(), p)
				if err != nil {
					return nil, err
				}
				defer dev.Close()
				options := bench.Options{Engine: engine.Config{VRAMLimit: device.VRAMLimit}, Progress: p}
				return bench.Kernels(cmd.Context(), options, dev, kernels, logSizes, int(repeats))
			})
		},
	}
	device.register(cmd, config.Devices)
	output.register(cmd)
	registerChoice(cmd, &kernels, "kernels", "`kernels` to time")
	cmd.Flags().Func("sizes", "`exponents` of two, such as 20-24,27 (default 20,22,24,26,27 on a card and 12,14,16 on the CPU)",
		into(&logSizes, parseExponents))
	cmd.Flags().Var(&repeats, "repeats", "runs of each kernel at each size")
	return cmd
}

// parseExponents reads numbers and ranges, as in "20-24,27".
func parseExponents(text string) (exponents []int, err error) {
	const largest = 28
	for item := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, firstErr := parseNumber[int](strings.TrimSpace(from))
		last, lastErr := parseNumber[int](strings.TrimSpace(to))
		if cmp.Or(firstErr, lastErr) != nil || first < 1 || last < first || last > largest {
			return nil, fmt.Errorf("%q is not an exponent from 1 to %d, or an ascending range of them", item, largest)
		}
		for exponent := first; exponent <= last; exponent++ {
			exponents = append(exponents, exponent)
		}
	}
	return exponents, nil
}
