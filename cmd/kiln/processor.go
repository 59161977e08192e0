package main

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kilnzk/kiln/cmd/kiln/internal/processor"
	"github.com/kilnzk/kiln/daemon/client"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
	"github.com/kilnzk/kiln/internal/sys/relay"
)

// maxHeldRequests is in bytes: a hundred C1 outputs of 32 GiB.
const maxHeldRequests = 2 * vanilla.MaxBytes

type processorCommand struct {
	kind             processor.Kind
	engine           engineFlags
	remote           remoteFlags
	keys             keyLocation
	allowUnpublished bool
	// localOnly names the flags that a daemon's own configuration replaces.
	localOnly []string
}

func newProcessorCommand() *cobra.Command {
	parent := &cobra.Command{Use: "processor", Short: "Serve damocles-worker as an external processor"}
	for _, kind := range processor.Kinds() {
		c := &processorCommand{kind: kind}
		cmd := &cobra.Command{
			Use: kind.Name, Short: kind.Summary, RunE: c.run,
			Long: kind.Summary + " for damocles-worker, which starts this command and talks to it over\n" +
				"standard input and output. It proves in this process, or with --addr through a daemon.",
		}
		c.engine.register(cmd)
		c.keys.register(cmd)
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if f.Name != "log-level" {
				c.localOnly = append(c.localOnly, f.Name)
			}
		})
		cmd.Flags().BoolVar(&c.allowUnpublished, "allow-unpublished-keys", false, "take keys that are not in Filecoin's manifest, whose proofs the network rejects")
		c.remote.register(cmd)
		parent.AddCommand(cmd)
	}
	return parent
}

func (c *processorCommand) run(cmd *cobra.Command, _ []string) error {
	stderr := relay.NewWriter(cmd.ErrOrStderr())
	defer stderr.Settle()
	engineConfig, err := c.engine.config(stderr)
	if err != nil {
		return err
	}
	slog.SetDefault(engineConfig.Logger)
	ctx, fail := context.WithCancelCause(cmd.Context())
	defer fail(nil)
	open := func() (filecoin.API, error) { return c.openProver(ctx, engineConfig, fail) }
	if c.remote != (remoteFlags{}) {
		daemon, err := c.dial(cmd, engineConfig.Logger)
		if err != nil {
			return err
		}
		open = func() (filecoin.API, error) { return daemon, nil }
	}
	// damocles waits only 5 s for the greeting, and testing the cards can take longer.
	prover := sync.OnceValues(open)
	go func() { _, _ = prover() }()

	server := processor.Server{Kind: c.kind, Prover: prover, MaxLine: vanilla.MaxBytes, MaxHeld: maxHeldRequests, Log: engineConfig.Logger}
	// Nothing waits for the prover to close, since a card that hangs must not keep the process alive.
	return server.Serve(ctx, cmd.InOrStdin(), cmd.OutOrStdout())
}

// openProver calls fail if there is no card, now or later. The process then exits, and
// damocles starts another, which gets a new CUDA context.
func (c *processorCommand) openProver(ctx context.Context, cfg engine.Config, fail context.CancelCauseFunc) (filecoin.API, error) {
	if _, err := os.Stat(c.keys.dir + "/"); err != nil { // the first task may be hours away
		cfg.Logger.Warn("every task will fail for want of a key: name their folder with --params", "error", err)
	}
	prover, err := filecoin.New(ctx, filecoin.Config{Engine: cfg, KeyDir: c.keys.dir, AllowUnpublishedKeys: c.allowUnpublished})
	if err != nil {
		fail(err)
		return nil, err
	}
	go func() {
		select {
		case <-prover.OutOfService():
			fail(engine.ErrNoDevice)
		case <-ctx.Done():
		}
		_ = prover.Close()
	}()
	return prover, nil
}

func (c *processorCommand) dial(cmd *cobra.Command, log *slog.Logger) (*client.Client, error) {
	if c.remote.addr == "" {
		return nil, usagef("the --tls flags need --addr")
	}
	address, secure, err := c.remote.resolve()
	if err := cmp.Or(refuseFlags(cmd, "does not apply with --addr: the daemon's own configuration decides", c.localOnly...), err); err != nil {
		return nil, err
	}
	return client.New(client.Config{Address: address.String(), TLS: secure, Logger: log, AllowUnpublishedKeys: c.allowUnpublished})
}
