package main

import (
	"bytes"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/cmd/kiln/internal/doctor"
	"github.com/kilnzk/kiln/internal/sys/atomicfile"
	"github.com/kilnzk/kiln/internal/sys/version"
)

type reportCommand struct {
	output outputFlags
	out    string
}

func newReportCommand() *cobra.Command {
	var c reportCommand
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Try the cards and the keys, and write a report to attach to a bug",
		Long: `Try the cards and the keys, and write a report to attach to a bug.

Each card runs the self-test. Each key is hashed, and makes a timed proof of a simulated
sector on each card. The report has no miner id, sector data or address. It takes the
daemon's config file and flags, and needs the VRAM that a running daemon holds.
The exit status is 1 if there is a problem.`,
		Example: "  kiln report --out kiln-report.txt",
		RunE:    c.run,
	}
	addConfigFlags(cmd)
	c.output.register(cmd)
	cmd.Flags().StringVarP(&c.out, "out", "o", "", "also write the report to this `file`, as text")
	return cmd
}

func (c *reportCommand) run(cmd *cobra.Command, _ []string) error {
	file, settings := readConfigFlags(cmd)
	if err := checkOutputs(cmd); err != nil {
		return err
	}
	p := newProgress(cmd)
	report, err := doctor.Try(cmd.Context(), doctor.Options{Build: version.String(), ConfigFile: file, Settings: settings, Step: p.step})
	if p.stop(); err != nil {
		return err
	}
	problems := printFindings(cmd, report, c.output.json)
	if c.out != "" && c.out != standardStream {
		var text bytes.Buffer
		_ = report.WriteText(&text) // a buffer takes everything
		if err := atomicfile.WriteFile(c.out, text.Bytes()); err != nil {
			return err
		}
		notef(cmd, "Wrote the report to %s", c.out)
	}
	return problems
}
