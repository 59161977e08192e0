package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/lotusworker"
	"github.com/kilnzk/kiln/internal/sys/relay"
)

type lotusWorkerCommand struct {
	proverFlags
	worker    lotusworker.Config
	minerRepo string
}

func newLotusWorkerCommand() *cobra.Command {
	c := new(lotusWorkerCommand)
	cmd := &cobra.Command{
		Use: "lotus-worker", Short: "Make the proofs of an unpatched lotus-miner", RunE: c.run,
		Long: "Join a lotus-miner as a worker, and make its seal proofs, SnapDeals proofs and PoSts.\n" +
			"The miner is the one in $MINER_API_INFO, or else the one whose repository is on this host.\n" +
			"It proves in this process, or with --addr through a daemon.",
	}
	c.register(cmd)
	c.engine.LogLevel = slog.LevelInfo
	flags := cmd.Flags()
	flags.Lookup("log-level").DefValue = "info"
	flags.StringVar(&c.minerRepo, "miner-repo", "", "the miner's `folder`, used without $MINER_API_INFO (default $LOTUS_MINER_PATH or ~/.lotusminer)")
	flags.StringVar(&c.worker.Listen, "listen", ":3460", "`address` for the miner's calls; without a host, the local IP address that routes to the miner")
	flags.StringSliceVar(&c.worker.Tasks, "tasks", lotusworker.Tasks(), "the `proofs` to make")
	flags.IntVar(&c.worker.Jobs, "jobs", 8, "`number` of proofs of each task that the miner may ask for at once")
	flags.StringVar(&c.worker.StateDir, "state", "", "`folder` for unfinished seal work (default $STATE_DIRECTORY or ~/.local/state/kiln)")
	return cmd
}

func (c *lotusWorkerCommand) run(cmd *cobra.Command, _ []string) error {
	stderr := relay.NewWriter(cmd.ErrOrStderr())
	defer stderr.Settle()
	engineConfig, err := c.engine.config(stderr)
	if err := cmp.Or(err, c.complete()); err != nil {
		return err
	}
	c.worker.Log = engineConfig.Logger
	slog.SetDefault(c.worker.Log)

	// The prover outlives a signal, for the PoSts that are running then.
	proving, closeProver := context.WithCancel(context.WithoutCancel(cmd.Context()))
	defer closeProver()
	ctx, fail := context.WithCancelCause(cmd.Context())
	defer fail(nil)
	if c.throughDaemon() {
		daemon, err := c.dial(cmd, c.worker.Log)
		if err != nil {
			return err
		}
		defer daemon.Close()
		c.worker.Prover = daemon
	} else {
		prover, err := c.openProver(proving, engineConfig, fail)
		if err != nil {
			return err
		}
		c.worker.Prover = prover
	}
	err = lotusworker.Run(ctx, c.worker)
	if cause := context.Cause(ctx); errors.Is(cause, engine.ErrNoDevice) {
		return cause
	}
	return err
}

// complete checks the worker's own flags, and fills in the rest of its configuration.
func (c *lotusWorkerCommand) complete() error {
	known := lotusworker.Tasks()
	if len(c.worker.Tasks) == 0 || slices.ContainsFunc(c.worker.Tasks, func(name string) bool { return !slices.Contains(known, name) }) {
		return usagef("--tasks takes one or more of %s, not %q", strings.Join(known, ", "), strings.Join(c.worker.Tasks, ","))
	}
	if c.worker.Jobs < 1 || c.worker.Jobs > 1024 {
		return usagef("--jobs must be from 1 to 1024, not %d", c.worker.Jobs)
	}
	if _, _, err := net.SplitHostPort(c.worker.Listen); err != nil {
		return usagef("--listen takes host:port or :port: %w", err)
	}
	c.worker.FindMiner = func() (lotusworker.Endpoint, error) { return lotusworker.FindMiner(c.minerRepo) }
	c.worker.StateDir = cmp.Or(c.worker.StateDir, os.Getenv("STATE_DIRECTORY"))
	if c.worker.StateDir == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return usagef("name a folder with --state, since %w", err)
		}
		c.worker.StateDir = filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(home, ".local", "state")), "kiln")
	}
	return nil
}
