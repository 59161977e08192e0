package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/cmd/kiln/internal/doctor"
	"github.com/kilnzk/kiln/internal/sys/version"
)

func newDoctorCommand() *cobra.Command {
	var output outputFlags
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Report the driver, cards, limits, keys and memory plan, with a remedy for each problem",
		Long: "Report the driver, cards, limits, keys and memory plan, with a remedy for each problem.\n" +
			"It takes the daemon's config file and flags. The exit status is 1 if there is a problem.",
		RunE: func(cmd *cobra.Command, _ []string) error { return runDoctor(cmd, doctor.Examine, output, "") },
	}
	addConfigFlags(cmd)
	output.register(cmd)
	return cmd
}

func newReportCommand() *cobra.Command {
	var output outputFlags
	var out string
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Try the cards and the keys, and write a report to attach to a bug",
		Long: `Try the cards and the keys, and write a report to attach to a bug.

Each card runs the self-test. Each key is hashed, and makes a timed proof of a simulated
sector on each card. The report has no miner id, sector data or address. It takes the
daemon's config file and flags, and needs the VRAM that a running daemon holds.
The exit status is 1 if there is a problem.`,
		Example: "  kiln report --out kiln-report.txt",
		RunE:    func(cmd *cobra.Command, _ []string) error { return runDoctor(cmd, doctor.Try, output, out) },
	}
	addConfigFlags(cmd)
	output.register(cmd)
	cmd.Flags().StringVarP(&out, "out", "o", "", "also write the report to this `file`, as text")
	return cmd
}

// runDoctor prints what examine finds, also to the file out if that is set, and fails if there is
// a problem.
func runDoctor(cmd *cobra.Command, examine func(context.Context, doctor.Options) (*doctor.Report, error), output outputFlags, out string) error {
	if err := checkOutputs(cmd); err != nil {
		return err
	}
	file, settings := readConfigFlags(cmd)
	p := newProgress(cmd)
	report, err := examine(cmd.Context(), doctor.Options{Build: version.String(), ConfigFile: file, Settings: settings, Step: p.step})
	if p.stop(); err != nil {
		return err
	}
	printErr := output.write(cmd, report)
	if out != "" && out != standardStream {
		if err := writeIfAsked(out, report.WriteText); err != nil {
			return err
		}
		notef(cmd, "Wrote the report to %s", out)
	}
	if printErr == nil && report.Problems() > 0 {
		return fmt.Errorf("problems found: %d", report.Problems())
	}
	return printErr
}
