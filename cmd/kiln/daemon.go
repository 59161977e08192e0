package main

import (
	"errors"
	"io/fs"
	"log/slog"
	"net"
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
			"SIGTERM or an interrupt lets the running jobs finish, within daemon.drain_timeout, and\n" +
			"WinningPoSts are served meanwhile. SIGHUP is ignored.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			file, settings := readConfigFlags(cmd)
			signal.Ignore(syscall.SIGHUP) // there is no log file to reopen, and nothing to reload
			return daemon.Run(cmd.Context(), daemon.Options{
				ConfigFile: file, Settings: settings, Log: cmd.ErrOrStderr(), OnLogger: slog.SetDefault,
				Ready: func() {
					if err := notifySystemd("READY=1"); err != nil {
						slog.Error("cannot tell systemd that the daemon is ready", "error", err)
					}
				},
			})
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

// notifySystemd is sd_notify(3). It does nothing outside a unit of Type=notify.
func notifySystemd(state string) error {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return nil
	}
	conn, err := net.DialUnix("unixgram", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return err
	}
	_, err = conn.Write([]byte(state))
	return errors.Join(err, conn.Close())
}
