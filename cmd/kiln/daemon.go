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

// A settingFlag is a flag that overrides a key of the config file.
type settingFlag struct{ name, short, key, help string }

func settingFlags() []settingFlag {
	return []settingFlag{
		{"listen", "l", "daemon.listen", "gRPC `address`: unix:///path or host:port"},
		{"status-listen", "", "daemon.status_listen", "HTTP `address` for metrics, probes and the status page"},
		{"params", "", "srs.param_cache", "`folder` of keys"},
		{"preload", "", "srs.preload", "`circuits` to load and try at start, such as winning-32g,porep-32g"},
		{"backend", "", "gpus.backend", "`name` of the backend: auto, cuda or cpu"},
		{"devices", "", "gpus.devices", "CUDA `ordinals` of the cards to use, such as 0,2"},
		{"vram-limit", "", "gpus.vram_limit", "most memory to use on each card, as a `size` such as 16GiB"},
		{"kernel-set", "", "gpus.kernel_set", "`name` of the cards' kernels: auto, consumer, tensor or words"},
		{"memory-budget", "", "memory.total_budget", "most host memory to use, as a `size`"},
		{"key-cache", "", "memory.key_cache", "part of that which caches the points streamed from key files, as a `size`"},
		{"log-level", "", "logging.level", "`level`: debug, info, warn or error"},
	}
}

// switchFlags are the settings that take no value.
func switchFlags() []settingFlag {
	return []settingFlag{
		{name: "allow-unpublished-keys", key: "srs.allow_unpublished_keys", help: "take keys that Filecoin did not publish, such as development keys"},
		{name: "plain-keys", key: "srs.plain_keys", help: "ignore the derived keys beside the .params files"},
	}
}

// addConfigFlags adds the flags that readConfigFlags reads.
func addConfigFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringP("config", "c", config.DefaultFile, "TOML `file`; only the default may be missing, and \"\" means none")
	for _, f := range settingFlags() {
		flags.StringP(f.name, f.short, "", f.help+" ("+f.key+")")
	}
	for _, f := range switchFlags() {
		flags.Bool(f.name, false, f.help+" ("+f.key+")")
	}
}

// readConfigFlags returns the config file, if any, and the settings that override it.
func readConfigFlags(cmd *cobra.Command) (file string, settings map[string]string, err error) {
	settings = map[string]string{}
	// As with cuzk, RUST_LOG overrides the file. It may be meant for other programs,
	// so a value that names no level is passed over.
	if level := os.Getenv("RUST_LOG"); config.IsLogLevel(level) {
		settings["logging.level"] = level
	}
	for _, f := range append(settingFlags(), switchFlags()...) {
		if flag := cmd.Flag(f.name); flag.Changed {
			settings[f.key] = flag.Value.String()
			if _, err := config.Load("", map[string]string{f.key: settings[f.key]}); err != nil {
				return "", nil, usagef("--%s: %w", f.name, err)
			}
		}
	}
	return configFile(cmd), settings, nil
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
			file, settings, err := readConfigFlags(cmd)
			if err != nil {
				return err
			}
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
