package main

import (
	"encoding/json"
	"log/slog"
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
	root.AddCommand()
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

// printJSON writes a command's result to standard output.
func printJSON(cmd *cobra.Command, result any) error {
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	return encoder.Encode(result)
}

// logLevel is a flag's value: debug, info, warn or error.
type logLevel struct{ slog.Level }

func (l *logLevel) Set(text string) error { return l.UnmarshalText([]byte(text)) }
func (l *logLevel) String() string        { return strings.ToLower(l.Level.String()) }
func (*logLevel) Type() string            { return "level" }
