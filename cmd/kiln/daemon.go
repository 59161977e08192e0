package main

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/daemon"
	"github.com/kilnzk/kiln/internal/cuzk/config"
)

// addConfigFlags adds the flags that readConfigFlags reads.
func addConfigFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringP("config", "c", config.DefaultFile, "TOML `file`; only the default may be missing, and \"\" means none")
	new(config.Config).AddFlags(flags, config.Daemon)
}

// readConfigFlags returns the config file, if any, and the settings that override it.
func readConfigFlags(cmd *cobra.Command) (file string, settings map[string]string) {
	settings = map[string]string{}
	// As with cuzk, RUST_LOG overrides the file. It may be meant for other programs,
	// so a value that names no level is passed over.
	if level := os.Getenv("RUST_LOG"); config.IsLogLevel(level) {
		settings["logging.level"] = level
	}
	for _, s := range new(config.Config).Settings() {
		if flag := cmd.Flag(s.Flag); flag != nil && flag.Changed {
			settings[s.Key] = flag.Value.String()
		}
	}
	return configFile(cmd), settings
}

// configFile returns --config, or "" if that is the default and missing.
func configFile(cmd *cobra.Command) string {
	flag := cmd.Flag("config")
	if _, err := os.Stat(flag.Value.String()); !flag.Changed && errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	return flag.Value.String()
}

func newDaemonCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "daemon",
		Short: "Serve proofs to Curio over the cuzk.v1 gRPC protocol",
		Long: "Serve proofs to Curio over the cuzk.v1 gRPC protocol, with cuzk's config file and flags.\n" +
			"It proves in a child process, which it replaces if that dies or hangs, and no call fails.\n" +
			"`kiln reload` or SIGHUP replaces it with the installed binary and the current config file.\n" +
			"SIGTERM or an interrupt lets the running jobs finish, within daemon.drain_timeout, and\n" +
			"WindowPoSt and WinningPoSt are still served meanwhile.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			file, settings := readConfigFlags(cmd)
			signal.Ignore(syscall.SIGHUP) // which ends the other commands
			opts := daemon.Options{ConfigFile: file, Settings: settings, Log: cmd.ErrOrStderr(), OnLogger: slog.SetDefault}
			return daemon.Supervise(cmd.Context(), opts, proverCommand)
		},
	}
	addConfigFlags(cmd)
	return cmd
}

// A loggedError is one that the daemon has put in its log, where a plain line does not belong.
type loggedError interface {
	error
	Logged()
}

// proverCommand is how a running daemon starts any later release, so it must keep its name.
const proverCommand = "daemon-prover"

func newProverCommand() *cobra.Command {
	return &cobra.Command{
		Use: proverCommand, Short: "Run as the child process of `kiln daemon`", Hidden: true,
		RunE: func(*cobra.Command, []string) error { return daemon.RunProver() },
	}
}
