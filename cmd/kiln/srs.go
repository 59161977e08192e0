package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/snark/snarkpack"
	"github.com/kilnzk/kiln/internal/sys/atomicfile"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

type setupSRSCommand struct {
	destinationFlags
	output outputFlags
	proofs positive
}

func newSetupSRSCommand() *cobra.Command {
	c := setupSRSCommand{proofs: 8192}
	cmd := &cobra.Command{
		Use:   "srs --params DIR",
		Short: "Make an insecure SRS for aggregation, in Filecoin's file format and name",
		Long: `Make an INSECURE SRS for aggregation, in Filecoin's file format and name.

Its secrets are public, so anyone can forge its aggregates, and the network rejects
them. It serves tests and benchmarks. No file is ever replaced.`,
		Example: "  kiln setup srs --proofs 128 --params dev-keys",
		RunE:    c.run,
	}
	c.register(cmd)
	c.output.register(cmd)
	cmd.Flags().Var(&c.proofs, "proofs", "most Groth16 proofs in one aggregate; it is rounded up to a power of two")
	requireFlags(cmd, "params")
	return cmd
}

func (c *setupSRSCommand) run(cmd *cobra.Command, _ []string) error {
	if c.proofs > snarkpack.MaxProofs {
		return usagef("--proofs: an aggregate holds at most %d", snarkpack.MaxProofs)
	}
	path := filepath.Join(c.dir, params.SRSFile)
	if err := c.checkDestination(path); err != nil {
		return err
	}
	if err := os.MkdirAll(c.dir, 0o777); err != nil {
		return err
	}
	p := newProgress(cmd)
	defer p.stop()
	p.step("Computing an INSECURE development SRS")
	file, err := snarkpack.DevelopmentFile(cmd.Context(), int(c.proofs))
	if p.step(""); err != nil {
		return err
	}
	if err := atomicfile.WriteNewFile(path, file); err != nil {
		return err
	}
	r := struct {
		Version int `json:"version"`
		keyReport
		SRS    string `json:"srs"`
		Proofs int    `json:"proofs"`
		Bytes  int64  `json:"bytes"`
	}{reportVersion, keyReport{Insecure: true}, path, snarkpack.Padded(int(c.proofs)), int64(len(file))}
	return c.output.print(cmd, r, "Wrote an INSECURE development SRS of %s, for up to %d proofs:\n%s", bytesize.Format(r.Bytes), r.Proofs, path)
}

func (c *paramsCheckCommand) checkSRS(ctx context.Context, file keyFile) (state string, err error) {
	srs, err := snarkpack.Open(file.path)
	if err != nil {
		return "", err
	}
	c.progress.step("Reading the SRS")
	if state, err = c.origin(ctx, file); err != nil || state == keyPublished {
		return state, err
	}
	return state, srs.CheckPowers(ctx) // no digest vouches for its points
}
