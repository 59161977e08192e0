package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/plain"
)

type genVanillaFlags struct {
	circuitFlags
	simulationFlags
	outputFlags
	number *int64
	spec   simulate.Spec
	path   string
}

func newGenVanillaCommand() *cobra.Command {
	f := genVanillaFlags{spec: simulate.Spec{MinerID: defaultMinerID, SectorNumber: defaultSectorNumber}}
	cmd := &cobra.Command{
		Use:   "gen-vanilla [TYPE]",
		Short: "Write the input of a proof for a simulated sector of any size",
		Long: "Write the input of a proof for a simulated sector of any size, and print the\n" +
			"flags with which check, prove and verify take it. No real sector is read.",
		Example: "  kiln bench gen-vanilla porep --sector-size 32GiB -o c1.json",
		Args:    cobra.MaximumNArgs(1),
		RunE:    f.run,
	}
	f.circuitFlags.register(cmd)
	f.simulationFlags.register(cmd)
	f.outputFlags.register(cmd)
	flags := cmd.Flags()
	flags.Lookup("sector-size").Usage += " (default 32GiB)"
	flags.Func("registered-proof", "the chain's `number` for the proof type (default the usual one)", optional(&f.number, parseNumber))
	flags.Func("miner-id", "the miner's `id`, as 1000 or f01000 (default 1000)", into(&f.spec.MinerID, fil.ParseMinerID))
	flags.Func("sector-num", "the first sector's `number` (default 1)", into(&f.spec.SectorNumber, parseNumber))
	flags.Func("randomness", "a PoSt's randomness in `hex` (default zeros)", into(&f.spec.Randomness, fil.ParseHex32))
	flags.Func("partition", "the `index` of a WindowPoSt's one partition", into(&f.spec.Partition, parseNumber))
	flags.StringVarP(&f.path, "output", "o", "", "`file` to write (default c1.json, snap-vanilla.json, wpost-vanilla.json or winning-vanilla.json)")
	return cmd
}

func (f *genVanillaFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.resolve(cmd, args); err != nil {
		return err
	}
	p := newProgress(cmd)
	defer p.stop()
	p.step("Simulating a " + f.spec.Proof.Circuit.String())
	req, err := simulate.Request(cmd.Context(), f.spec)
	if err != nil {
		return err
	}
	p.step("Checking it")
	t, err := task.Parse(cmd.Context(), req)
	if err != nil {
		return err
	}
	data := req.File()
	if err := writeOutput(cmd, f.path, data); err != nil {
		return err
	}
	p.step("")
	result := struct {
		taskReport
		File  string   `json:"file"`
		Flags []string `json:"flags"`
	}{reportTask(t), f.path, f.inputArguments()}
	var words []string
	for _, flag := range result.Flags {
		words = append(words, plain.ShellWord(flag))
	}
	return f.print(cmd, result, "Wrote %s (%s): simulated %s\nUse it with: %s",
		outputName(f.path), bytesize.Format(int64(len(data))), describeTask(t), strings.Join(words, " "))
}

// resolve completes the spec and the path from the arguments and the defaults.
func (f *genVanillaFlags) resolve(cmd *cobra.Command, args []string) (err error) {
	if len(args) > 0 {
		// cuzk-bench's name for the update is snap-prove.
		kind, err := fil.ParseKind(strings.Replace(args[0], "snap-prove", "snap", 1))
		if err != nil {
			return usagef("%w", err)
		}
		if f.Kind = cmp.Or(f.Kind, kind); f.Kind != kind {
			return usagef("the argument says %v, but --type says %v", kind, f.Kind)
		}
	}
	if f.spec.Proof, err = simulatedProof(cmd, f.Circuit, f.number); err != nil {
		return err
	}
	f.spec.Sectors, f.spec.Seed = int(f.sectors), f.seed
	kind := f.spec.Proof.Kind
	if kind != fil.WindowPoSt {
		err = refuseFlags(cmd, "is for a window-post", "partition")
	}
	if !kind.IsPoSt() {
		err = cmp.Or(err, refuseFlags(cmd, "is for a PoSt", "randomness"))
	} else if f.spec.Randomness == nil {
		f.spec.Randomness = make([]byte, fil.NodeBytes)
	}
	f.path = cmp.Or(f.path, map[fil.Kind]string{
		fil.PoRep: "c1.json", fil.Snap: "snap-vanilla.json", fil.WindowPoSt: "wpost-vanilla.json", fil.WinningPoSt: "winning-vanilla.json",
	}[kind])
	return cmp.Or(err, checkOutputs(cmd))
}

// inputArguments returns the flags that describe the file to the other commands.
func (f *genVanillaFlags) inputArguments() []string {
	spec := f.spec
	if spec.Proof.Kind == fil.PoRep {
		return []string{"--c1", f.path, "--miner-id", fmt.Sprint(spec.MinerID), "--sector-num", fmt.Sprint(spec.SectorNumber)}
	}
	args := []string{"--vanilla", f.path, "--type", spec.Proof.Kind.String(), "--registered-proof", fmt.Sprint(spec.Proof.Number)}
	if randomness := fmt.Sprintf("%x", spec.Randomness); strings.Trim(randomness, "0") != "" {
		args = append(args, "--randomness", randomness)
	}
	if spec.Partition > 0 {
		args = append(args, "--partition", fmt.Sprint(spec.Partition))
	}
	return args
}
