// Package daemon serves Filecoin proofs over the cuzk.v1 gRPC protocol, which Curio
// speaks, with Prometheus metrics and a status page over HTTP.
//
// proving.proto, beside this file, defines the service, and docs/daemon.md lists
// the configuration keys.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"

	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/sys/memlimit"
	"github.com/kilnzk/kiln/internal/sys/relay"
	"github.com/kilnzk/kiln/internal/sys/version"
)

// Options say how to run a daemon. The zero value serves a local socket with the
// default configuration, and logs nothing.
type Options struct {
	// ConfigFile is the path of a TOML file, such as cuzk's. It may be empty.
	ConfigFile string
	// Settings override the file. They map keys such as "daemon.listen" to values,
	// with commas between the items of a list.
	Settings map[string]string
	// Log receives the log and the TIMELINE lines, one write at a time. The daemon does
	// not wait for it: what exceeds a queue of 4 MiB is dropped and counted. Run gives it a
	// second to catch up before returning.
	Log io.Writer
	// OnLogger, if set, is given the logger that writes to Log, before anything is served. A
	// program can send its other lines there, as with slog.SetDefault.
	OnLogger func(*slog.Logger)
	// Ready, if set, is called on a goroutine of its own when every preloaded circuit has
	// made a proof on every card. Requests are served before then too.
	Ready func()
}

// Run serves until ctx is done. It then refuses new jobs but WinningPoSts, gives the others
// the configured time to finish, and returns nil.
//
// It returns an error if it cannot start, if a preloaded circuit cannot be proved,
// or if no card is left in service. After the last, the process should exit, since
// only a new one gets a new CUDA context.
func Run(ctx context.Context, opts Options) error {
	c, err := config.Load(opts.ConfigFile, opts.Settings)
	if err != nil {
		return err
	}
	out := relay.NewWriter(cmp.Or(opts.Log, io.Discard))
	defer out.Settle()
	if opts.OnLogger != nil {
		opts.OnLogger(newLogger(c, out))
	}
	if err = run(ctx, c, out, opts.Ready); err != nil && c.LogJSON {
		newLogger(c, out).Error("exiting", "error", err)
		return loggedError{err}
	}
	return err
}

func run(ctx context.Context, c *config.Config, out *relay.Writer, onReady func()) error {
	limit, err := memlimit.Host()
	if err != nil {
		return err
	}
	plan, err := c.PlanMemory(limit)
	if err != nil {
		return err
	}
	s := newService(c, plan, out)
	s.log.Info("starting", "version", version.String(), "keys", c.KeyDir)
	for _, warning := range c.Warnings {
		s.log.Warn(warning)
	}
	on, err := openSockets(c, s.log)
	if err != nil {
		return err
	}
	defer on.close()
	if s.prover, err = s.openProver(ctx); err != nil {
		if errors.Is(err, ctx.Err()) {
			return nil
		}
		return err
	}
	return s.serve(ctx, on, onReady)
}
