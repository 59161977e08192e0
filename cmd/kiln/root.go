package main

import (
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
		newProcessorCommand(),
		newDoctorCommand(),
	)
	return root
}
