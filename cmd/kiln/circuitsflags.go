package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/internal/fil"
)

// circuitsFlags name several circuits: each of the types at each of the sizes.
type circuitsFlags struct {
	kinds []fil.Kind
	sizes []fil.SectorSize
}

// register adds the flags. Their help ends with the given texts.
func (f *circuitsFlags) register(cmd *cobra.Command, noType, noSize string) {
	flags := cmd.Flags()
	flags.FuncP("type", "t", "the proofs' `types`, with commas between: porep, snap, window-post, winning-post"+noType, listInto(&f.kinds, fil.ParseKind))
	flags.Func("sector-size", "the sectors' `sizes`, with commas between: 2KiB, 8MiB, 512MiB, 32GiB, 64GiB"+noSize, listInto(&f.sizes, fil.ParseSectorSize))
}

// listInto is into for a flag that takes a list, and may be repeated.
func listInto[T any](dst *[]T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		for item := range strings.SplitSeq(text, ",") {
			value, err := parse(strings.TrimSpace(item))
			if err != nil {
				return err
			}
			*dst = append(*dst, value)
		}
		return nil
	}
}

// circuits returns those named, the most urgent first. Without --type that is every type, and
// without --sector-size the given sizes.
func (f *circuitsFlags) circuits(usualSizes ...fil.SectorSize) (circuits []fil.Circuit) {
	sizes := f.sizes
	if sizes == nil {
		sizes = usualSizes
	}
	for _, kind := range []fil.Kind{fil.WinningPoSt, fil.WindowPoSt, fil.PoRep, fil.Snap} {
		for _, size := range fil.SectorSizes() {
			if (f.kinds == nil || slices.Contains(f.kinds, kind)) && slices.Contains(sizes, size) {
				circuits = append(circuits, fil.Circuit{Kind: kind, Size: size})
			}
		}
	}
	return circuits
}
