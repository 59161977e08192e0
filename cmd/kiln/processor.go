package main

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/cmd/kiln/internal/processor"
	"github.com/kilnzk/kiln/daemon/client"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/relay"
	"github.com/kilnzk/kiln/internal/sys/wait"
)

type processorCommand struct {
	kind        processor.Kind
	readTimeout time.Duration
	proverFlags
}

// A preloadingAPI is a prover or a daemon's client.
type preloadingAPI interface {
	filecoin.API
	Preload(context.Context, filecoin.Kind, abi.SectorSize) (filecoin.KeyInfo, error)
}

func newProcessorCommand() *cobra.Command {
	parent := &cobra.Command{Use: "processor", Short: "Serve damocles as an external processor"}
	for _, kind := range processor.Kinds() {
		c := &processorCommand{kind: kind}
		cmd := &cobra.Command{
			Use: kind.Name, Short: kind.Summary, RunE: c.run,
			Long: kind.Summary + " for damocles, which starts this command and talks to it over\n" +
				"standard input and output. It proves in this process, or with --addr through a daemon.",
		}
		c.register(cmd)
		if kind.Proof.IsPoSt() {
			cmd.Flags().DurationVar(&c.readTimeout, "read-timeout", 0, "the `time` that a sector may wait for its files (default 2m, and 25s for a WinningPoSt)")
		}
		parent.AddCommand(cmd)
	}
	return parent
}

func (c *processorCommand) run(cmd *cobra.Command, _ []string) error {
	if c.readTimeout < 0 {
		return usagef("--read-timeout is negative")
	}
	stderr := relay.NewWriter(cmd.ErrOrStderr())
	defer stderr.Settle()
	engineConfig, err := c.engine.config(stderr)
	if err != nil {
		return err
	}
	log := engineConfig.Logger
	slog.SetDefault(log)
	ctx, fail := context.WithCancelCause(cmd.Context())
	defer fail(nil)
	var daemon *client.Client
	if c.throughDaemon() {
		if daemon, err = c.dial(cmd, log); err != nil {
			return err
		}
	}
	room := requestRoom()
	// damocles waits only 5 s for the greeting, and testing the cards can take longer.
	open := sync.OnceValues(func() (preloadingAPI, error) {
		if daemon != nil {
			return daemon, nil
		}
		return c.openProver(ctx, engineConfig, fail)
	})
	go func() {
		if prover, err := open(); err == nil {
			preloadAnySize(ctx, prover, c.kind.Proof, log)
		}
	}()
	server := processor.Server{
		Kind: c.kind, Prover: func() (filecoin.API, error) { return open() }, ReadTimeout: c.readTimeout,
		MaxLine: min(room, vanilla.MaxBytes), MaxHeld: room, Log: log,
	}
	// Nothing waits for the prover to close, since a card that hangs must not keep the process alive.
	return server.Serve(ctx, cmd.InOrStdin(), cmd.OutOrStdout())
}

// requestRoom returns how many bytes of requests to hold: a hundred C1 outputs of 32 GiB, or what fits.
func requestRoom() int64 {
	const copies = 8 // a line's parts, the line, what is read or sent of it, and their garbage
	room := int64(2 * vanilla.MaxBytes)
	for room > bytesize.MiB && checkMemory(copies*room) != nil {
		room -= room / 8
	}
	return room
}

// preloadAnySize loads the first key of a kind that there is, so that a missing or wrong one is
// reported now, and not with a task that may be hours away. Only tasks tell the sector size.
func preloadAnySize(ctx context.Context, prover preloadingAPI, kind filecoin.Kind, log *slog.Logger) {
	const mainnetSizes, pause = 2, time.Second
	sizes := []fil.SectorSize{fil.Size32GiB, fil.Size64GiB, fil.Size512MiB, fil.Size8MiB, fil.Size2KiB}
	var causes []error
	for len(causes) < len(sizes) {
		size := abi.SectorSize(sizes[len(causes)])
		switch _, err := prover.Preload(ctx, kind, size); {
		case ctx.Err() != nil:
			return
		case err == nil:
			log.Info("key ready", "key", kind.KeyName(size))
			return
		case errors.Is(err, client.ErrUnavailable): // of which the client has warned
			wait.Sleep(ctx, pause)
		case errors.Is(err, engine.ErrBadKey) && !errors.Is(err, filecoin.ErrUnpublishedKey):
			causes = append(causes, err)
		default:
			log.Error("tasks will fail: the key cannot be used", "key", kind.KeyName(size), "error", err)
			return
		}
	}
	log.Error("every task will fail: no sector size has a usable key", "error", errors.Join(causes[:mainnetSizes]...))
}
