// Package logs writes the one log that the daemon's front and its prover share.
package logs

import (
	"bytes"
	"io"
	"log/slog"
)

// New returns a logger whose handler quotes or escapes every value, so that a request id
// cannot forge a line.
func New(out io.Writer, level slog.Leveler, asJSON bool) *slog.Logger {
	opts := &slog.HandlerOptions{Level: level}
	if asJSON {
		return slog.New(slog.NewJSONHandler(out, opts))
	}
	return slog.New(slog.NewTextHandler(out, opts))
}

// Lines returns a writer for lines that have no level, such as the TIMELINE lines. In a JSON
// log each becomes the message of a record.
func Lines(out io.Writer, asJSON bool) io.Writer {
	if asJSON {
		return lineLogger{slog.New(slog.NewJSONHandler(out, &slog.HandlerOptions{ReplaceAttr: omitLevel}))}
	}
	return out
}

// IsOwn reports whether a line came from New or is a TIMELINE line. Others on a prover's
// standard error are from Go's runtime, the loader or the driver.
func IsOwn(line []byte) bool {
	return bytes.HasPrefix(line, []byte("time=")) || bytes.HasPrefix(line, []byte(`{"time":`)) || bytes.HasPrefix(line, []byte("TIMELINE,"))
}

func omitLevel(_ []string, attr slog.Attr) slog.Attr {
	if attr.Key == slog.LevelKey {
		return slog.Attr{}
	}
	return attr
}

type lineLogger struct{ log *slog.Logger }

func (l lineLogger) Write(lines []byte) (int, error) {
	for line := range bytes.Lines(lines) {
		l.log.Info(string(bytes.TrimSuffix(line, []byte("\n"))))
	}
	return len(lines), nil
}
