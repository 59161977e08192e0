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
			file, settings, err := readConfigFlags(cmd)
			if err != nil {
				return err
			}
			p := newProgress(cmd)
			report, err := doctor.Examine(cmd.Context(), doctor.Options{Build: version.String(), ConfigFile: file, Settings: settings, Step: p.step})
			p.stop()
			switch {
			case err != nil:
			case asJSON:
				err = printJSON(cmd, report)
			default:
				err = report.WriteText(cmd.OutOrStdout())
			}
			if err == nil && report.Problems() > 0 {
				err = fmt.Errorf("problems found: %d", report.Problems())
			}
			return err
		},
	}
	addConfigFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the report as JSON")
	return cmd
}
