package main

import (
	"context"
	"log/slog"
	"sync"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/cmd/kiln/internal/processor"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
	"github.com/kilnzk/kiln/internal/sys/relay"
)

// maxHeldRequests is in bytes: a hundred C1 outputs of 32 GiB.
const maxHeldRequests = 2 * vanilla.MaxBytes

type processorCommand struct {
	kind processor.Kind
	proverFlags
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
		c.register(cmd)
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
	if c.throughDaemon() {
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
