package main

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/internal/sys/version"
)

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "kiln",
		Short:         "A Groth16 prover for Filecoin, on NVIDIA cards or the CPU",
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		newSetupCommand(),
		newCheckCommand(),
		newProveCommand(),
		newVerifyCommand(),
		newAggregateCommand(),
		newCircuitCommand(),
		newParamsCommand(),
		newBenchCommand(),
		newDaemonCommand(),
		newProverCommand(),
		newProcessorCommand(),
		newLotusWorkerCommand(),
		newDoctorCommand(),
		newPlanCommand(),
		newReportCommand(),
		standalone((*remoteFlags).statusCommand),
		standalone((*remoteFlags).reloadCommand),
		standalone((*remoteFlags).evictCommand),
		newVersionCommand(),
	)
	completeFlags(root)
	return root
}

func newVersionCommand() *cobra.Command {
	var output outputFlags
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print kiln's version, and whether this build can use cards",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return output.print(cmd, struct {
				Version int    `json:"version"`
				Build   string `json:"kiln_version"`
				Go      string `json:"go_version"`
			}{reportVersion, version.String(), runtime.Version()}, "kiln version %s", version.String())
		},
	}
	output.register(cmd)
	return cmd
}
