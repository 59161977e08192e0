package main

import (
	"cmp"
	"context"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/daemon/client"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/cuzk/config"
)

// proverFlags say where a command that serves a node proves: in its process, or through a daemon.
type proverFlags struct {
	engine           engineFlags
	remote           remoteFlags
	keys             keyLocation
	allowUnpublished bool
}

func (c *proverFlags) register(cmd *cobra.Command) {
	c.engine.register(cmd, config.Engine)
	c.keys.register(cmd)
	cmd.Flags().BoolVar(&c.allowUnpublished, "allow-unpublished-keys", false, "accept keys that are not in Filecoin's manifest, whose proofs the network rejects")
	c.remote.register(cmd)
}

func (c *proverFlags) throughDaemon() bool { return c.remote != remoteFlags{} }

// openProver calls fail if there is no card, now or later. The process then exits, and
// whatever supervises it starts another, which gets a new CUDA context.
func (c *proverFlags) openProver(ctx context.Context, cfg engine.Config, fail context.CancelCauseFunc) (*filecoin.Prover, error) {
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

func (c *proverFlags) dial(cmd *cobra.Command, log *slog.Logger) (*client.Client, error) {
	if c.remote.addr == "" {
		return nil, usagef("the --tls flags need --addr")
	}
	address, secure, err := c.remote.resolve()
	if err := cmp.Or(c.engine.refuseLocal(cmd, "config", "params"), err); err != nil {
		return nil, err
	}
	if cards, set := os.LookupEnv("CUDA_VISIBLE_DEVICES"); set {
		log.Warn("CUDA_VISIBLE_DEVICES has no effect with --addr: the daemon proves on its own cards, which its gpus.devices chooses", "value", cards)
	}
	return client.New(client.Config{Address: address.String(), TLS: secure, Logger: log, AllowUnpublishedKeys: c.allowUnpublished})
}
