package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/cmd/kiln/internal/doctor"
	"github.com/kilnzk/kiln/internal/sys/version"
)

func newDoctorCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Report the driver, cards, limits, keys and memory plan, with a remedy for each problem",
		Long: "Report the driver, cards, limits, keys and memory plan, with a remedy for each problem.\n" +
			"It takes the daemon's config file and flags. The exit status is 1 if there is a problem.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			file, settings := readConfigFlags(cmd)
			p := newProgress(cmd)
			report, err := doctor.Examine(cmd.Context(), doctor.Options{Build: version.String(), ConfigFile: file, Settings: settings, Step: p.step})
			if p.stop(); err != nil {
				return err
			}
			return printFindings(cmd, report, asJSON)
		},
	}
	addConfigFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the report as JSON")
	return cmd
}

// printFindings fails if the report has a problem.
func printFindings(cmd *cobra.Command, report *doctor.Report, asJSON bool) (err error) {
	if asJSON {
		err = printJSON(cmd, report)
	} else {
		err = report.WriteText(cmd.OutOrStdout())
	}
	if err == nil && report.Problems() > 0 {
		err = fmt.Errorf("problems found: %d", report.Problems())
	}
	return err
}
