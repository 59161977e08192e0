package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/device"
)

type proveCommand struct {
	input  inputFlags
	engine engineFlags
	output outputFlags
	keys   keyLocation
	out    string
}

func newProveCommand() *cobra.Command {
	var c proveCommand
	cmd := &cobra.Command{
		Use:   "prove (--c1 FILE | --vanilla FILE) --params DIR --out FILE",
		Short: "Prove, verify, and write the raw proof bytes",
		Example: `  kiln prove --c1 c1.json --params /var/tmp/filecoin-proof-parameters --out proof.bin
  kiln prove --vanilla sectors.json --randomness 35bc...ef30 --out proof.bin --vram-limit 16GiB`,
		RunE: c.run,
	}
	c.input.register(cmd)
	c.engine.register(cmd, config.Engine)
	c.output.register(cmd)
	c.keys.register(cmd)
	cmd.Flags().StringVarP(&c.out, "out", "o", "", "`file` for the proof, or - for standard output; it is written only once the proof has verified")
	cmd.Flags().BoolVar(&c.input.given.Aggregate, "aggregate", false, "write a non-interactive PoRep as the aggregate that the chain takes, not as its circuit proofs")
	requireFlags(cmd, "out")
	return cmd
}

type proveReport struct {
	taskReport
	keyReport
	Backend string   `json:"backend"`
	Devices []string `json:"devices"`
	File    string   `json:"file"`
	Bytes   int      `json:"bytes"`
	Seconds struct {
		KeyLoad   float64 `json:"key_load"`
		Synthesis float64 `json:"synthesis"`
		Compute   float64 `json:"compute"`
		Verify    float64 `json:"verify"`
		Total     float64 `json:"total"`
	} `json:"seconds"`
}

func (c *proveCommand) run(cmd *cobra.Command, _ []string) error {
	ctx, p := cmd.Context(), newProgress(cmd)
	defer p.stop()
	if err := c.engine.validate(); err != nil {
		return err
	}
	if err := checkProofOutput(cmd); err != nil {
		return err
	}
	t, err := c.input.task(cmd, p)
	if err != nil {
		return err
	}
	if c.input.given.Aggregate && !t.Aggregate {
		return usagef("--aggregate is for a non-interactive PoRep, and this is %v; `kiln aggregate` joins several sectors' proofs", t.Proof)
	} else if t.Proof.NonInteractive() && !t.Aggregate {
		p.notef("Writing circuit proofs. The chain takes their aggregate: pass --aggregate, or give them to `kiln aggregate`.")
	}
	pr, devices, err := c.engine.startProver(ctx, c.keys, p)
	if err != nil {
		return err
	}
	defer pr.Close()
	p.notef("Proving %s on %s.", describeTask(t), strings.Join(devices, " and "))
	done, err := pr.Prove(ctx, t)
	_ = pr.Engine().Flush(ctx) // or a late event would bring the step back; p never blocks
	p.step("")
	if err != nil {
		return withKeyRemedy(err)
	}
	if err := writeOutput(cmd, c.out, done.Proof); err != nil {
		return err
	}

	r := proveReport{
		taskReport: reportTask(t), keyReport: keyReport(done.KeyInfo),
		Backend: string(pr.Backend()), Devices: devices, File: c.out, Bytes: len(done.Proof),
	}
	s := &r.Seconds
	s.KeyLoad, s.Synthesis, s.Compute = done.KeyLoad.Seconds(), done.Synthesis.Seconds(), done.Compute.Seconds()
	s.Verify, s.Total = done.Verify.Seconds(), done.Total.Seconds()
	return c.output.print(cmd, r, "Wrote %d bytes to %s: proved with the %s backend in %.1f s (%.1f s for the key), and verified under %s.",
		r.Bytes, outputName(r.File), r.Backend, s.Total, s.KeyLoad, describeKey(done.KeyInfo))
}

// startProver returns a prover that shows its jobs on p, one at a time, and the
// names of its devices.
func (f *engineFlags) startProver(ctx context.Context, keys keyLocation, p *progress) (*filecoin.Prover, []string, error) {
	cfg, err := f.config(p)
	if err != nil {
		return nil, nil, err
	}
	p.step("Starting the engine")
	cfg.OnEvent = func(e engine.Event) { showEvent(p, e) }
	pr, err := filecoin.New(ctx, keys.config(cfg))
	p.step("")
	if err != nil {
		return nil, nil, err
	}
	var names []string
	for _, d := range pr.Status().Devices {
		names = append(names, describeDevice(device.Info{GPU: d.GPU, Ordinal: d.Ordinal, Name: d.Name}))
	}
	return pr, names, nil
}

func showEvent(p *progress, e engine.Event) {
	switch e.Kind {
	case engine.JobStart:
		p.step("Compiling the circuit and checking its key")
	case engine.KeyLoadStart:
		p.step("Loading the key")
	case engine.KeyProgress:
		p.bytes(e.Done, e.Total)
	case engine.ComputeStart:
		p.step("Proving")
	case engine.PartitionDone:
		p.detailf("%d of %d partitions", e.Done, e.Total)
	}
}
