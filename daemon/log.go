package daemon

import (
	"bytes"
	"io"
	"log/slog"

	"github.com/kilnzk/kiln/internal/cuzk/config"
)

// newLogger returns a logger whose handler quotes or escapes every value, so that
// a request id cannot forge a line.
func newLogger(c *config.Config, out io.Writer) *slog.Logger {
	opts := &slog.HandlerOptions{Level: c.LogLevel}
	if c.LogJSON {
		return slog.New(slog.NewJSONHandler(out, opts))
	}
	return slog.New(slog.NewTextHandler(out, opts))
}

// timelineWriter returns where the TIMELINE lines go, or nil if they are off. They have
// no level, so logging.level does not apply to them.
func timelineWriter(c *config.Config, out io.Writer) io.Writer {
	switch {
	case !c.Timeline:
		return nil
	case c.LogJSON:
		return lineLogger{slog.New(slog.NewJSONHandler(out, &slog.HandlerOptions{ReplaceAttr: omitLevel}))}
	}
	return out
}

func omitLevel(_ []string, attr slog.Attr) slog.Attr {
	if attr.Key == slog.LevelKey {
		return slog.Attr{}
	}
	return attr
}

// A lineLogger makes each line the message of a record.
type lineLogger struct{ log *slog.Logger }

func (l lineLogger) Write(lines []byte) (int, error) {
	for line := range bytes.Lines(lines) {
		l.log.Info(string(bytes.TrimSuffix(line, []byte("\n"))))
	}
	return len(lines), nil
}

// A loggedError is one that a JSON log already holds. The command looks for its Logged
// method, and then adds no plain line to that log.
type loggedError struct{ error }

func (e loggedError) Unwrap() error { return e.error }
func (loggedError) Logged()         {}
