package lotus

import (
	"context"
	"log/slog"
	"time"

	"github.com/kilnzk/kiln/internal/sys/relay"
)

// newLogger gives Lotus's handler the text of errors, which it would encode as {}.
func newLogger() *slog.Logger { return relay.NewLog(slog.Default().With("logger", "kiln")).Logger }

// retry calls try until it succeeds, or else returns the error of ctx. It logs each new cause.
func (a *Adapter) retry(ctx context.Context, log *slog.Logger, message string, try func() error) error {
	for logged := ""; ; {
		err := try()
		if err == nil {
			return nil
		}
		if err.Error() != logged && ctx.Err() == nil {
			logged = err.Error()
			log.Error(message, "error", err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(a.pause):
		}
	}
}
