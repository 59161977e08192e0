package main

import (
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "kiln",
		Short:         "A Groth16 prover for Filecoin, on NVIDIA cards or the CPU",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		newSetupCommand(),
		newCheckCommand(),
		newProveCommand(),
		newVerifyCommand(),
		newCircuitCommand(),
		newParamsCommand(),
		newBenchCommand(),
		newDaemonCommand(),
		newDoctorCommand(),
	)
	return root
}

// version returns the module's version and whether the build can use cards.
func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "unknown"
	}
	for _, setting := range info.Settings {
		if setting.Key == "-tags" && strings.Contains(setting.Value, "cuda") {
			return info.Main.Version + " (CUDA)"
		}
	}
	return info.Main.Version + " (CPU only)"
}
