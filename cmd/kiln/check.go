package main

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/fil/task"
)

type checkCommand struct {
	input  inputFlags
	sector sectorFlags
	output outputFlags
	// proofsOnly names the flags that say nothing about a sector's files.
	proofsOnly []string
}

func newCheckCommand() *cobra.Command {
	var c checkCommand
	cmd := &cobra.Command{
		Use:   "check (--c1 FILE | --vanilla FILE | --sealed FILE --comm-r CID)",
		Short: "Validate vanilla proofs or a sector's files; needs no key",
		Example: `  kiln check --c1 c1.json --miner-id f01000 --sector-num 42
  kiln check --vanilla sectors.json --randomness 35bc...ef30
  kiln check --sealed /store/sealed/s-t01000-42 --comm-r bagboea4b...`,
		RunE: c.run,
	}
	c.input.register(cmd)
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if f.Name != "sector-size" {
			c.proofsOnly = append(c.proofsOnly, f.Name)
		}
	})
	c.sector.register(cmd)
	c.output.register(cmd)
	return cmd
}

func (c *checkCommand) run(cmd *cobra.Command, _ []string) error {
	if c.sector.sealed != "" {
		if err := refuseFlags(cmd, "does not apply with --sealed", c.proofsOnly...); err != nil {
			return err
		}
		return c.checkSector(cmd)
	}
	if err := refuseFlags(cmd, "needs --sealed", "cache", "comm-r", "samples"); err != nil {
		return err
	}
	p := newProgress(cmd)
	defer p.stop()
	t, err := c.input.task(cmd, p)
	if err != nil {
		return c.output.refuse(cmd, err)
	}
	result := struct {
		taskReport
		Valid bool `json:"valid"`
	}{reportTask(t), true}
	return c.output.print(cmd, result, "Valid: %s.", describeTask(t))
}

// refuse returns err. If that is a verdict on an input or a proof, and JSON was
// asked for, it first prints it as the result.
func (f *outputFlags) refuse(cmd *cobra.Command, err error) error {
	if !f.json || !errors.Is(err, engine.ErrBadInput) && !errors.Is(err, groth16.ErrInvalidProof) {
		return err
	}
	type badSector struct {
		Index  int     `json:"index"`
		Sector *uint64 `json:"sector,omitempty"`
		Error  string  `json:"error"`
	}
	result := struct {
		Version    int         `json:"version"`
		Valid      bool        `json:"valid"`
		Error      string      `json:"error"`
		BadSectors []badSector `json:"bad_sectors,omitempty"`
	}{Version: reportVersion, Error: err.Error()}
	if sectors, ok := errors.AsType[*task.SectorsError](err); ok {
		for _, bad := range sectors.Bad {
			entry := badSector{Index: bad.Index, Error: bad.Err.Error()}
			if bad.Number != task.UnknownSector {
				entry.Sector = new(uint64(bad.Number))
			}
			result.BadSectors = append(result.BadSectors, entry)
		}
	}
	return errors.Join(err, printJSON(cmd, result))
}
