package relay

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
)

// How much of a log may wait for its reader.
const (
	maxRecords = 4096
	maxBytes   = 4 << 20
)

// A Log is a logger whose records reach another's handler through a queue.
type Log struct {
	*slog.Logger
	*Queue[func()]
}

// NewLog relays to a logger, or to nowhere if that is nil. Given a Log's logger it shares
// that Log's queue, so that the two keep one order and one count.
func NewLog(to *slog.Logger) Log {
	if to == nil {
		return Log{slog.New(slog.DiscardHandler), NewQueue[func()](0, nil)}
	}
	h, relayed := to.Handler().(handler)
	if !relayed {
		h = handler{NewQueue(maxRecords, func(handle func()) { handle() }), to.Handler}
	}
	return Log{slog.New(h), h.queue}
}

// A handler calls the one behind it only from the queue, since any of that one's methods
// may take the lock under which it writes.
type handler struct {
	queue *Queue[func()]
	next  func() slog.Handler
}

func (handler) Enabled(context.Context, slog.Level) bool { return true }

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	original := record
	record = slog.NewRecord(record.Time, record.Level, record.Message, record.PC)
	for attr := range original.Attrs {
		record.AddAttrs(errorAsText(attr))
	}
	h.queue.Put(func() {
		if next := h.next(); next.Enabled(ctx, record.Level) {
			_ = next.Handle(ctx, record) // as in slog.Logger, there is nobody to tell
		}
	}, 1)
	return nil
}

// errorAsText is for handlers that encode a value by reflection, as that of Lotus does. An error
// has no exported field, and would show as {}.
func errorAsText(attr slog.Attr) slog.Attr {
	if err, ok := attr.Value.Any().(error); ok {
		return slog.String(attr.Key, fmt.Sprint(err))
	}
	return attr
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.queue, sync.OnceValue(func() slog.Handler { return h.next().WithAttrs(attrs) })}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.queue, sync.OnceValue(func() slog.Handler { return h.next().WithGroup(name) })}
}

// A Writer passes each write on whole, or not at all. It never blocks or fails.
type Writer struct {
	queue *Queue[[]byte]
	lost  atomic.Int64
}

// NewWriter returns a Writer that makes one write at a time to w.
func NewWriter(w io.Writer) *Writer {
	r := new(Writer)
	r.queue = NewQueue(maxBytes, func(lines []byte) {
		if _, err := w.Write(lines); err != nil {
			r.lose(lines)
		}
	})
	return r
}

func (w *Writer) Write(lines []byte) (int, error) {
	if len(lines) > 0 && !w.queue.Put(bytes.Clone(lines), len(lines)) {
		w.lose(lines)
	}
	return len(lines), nil
}

func (w *Writer) lose(lines []byte) { w.lost.Add(int64(bytes.Count(lines, []byte("\n")))) }

// Lost returns the number of lines that did not fit in the queue or could not be written.
func (w *Writer) Lost() int64 { return w.lost.Load() }

// Settle is Queue.Settle.
func (w *Writer) Settle() { w.queue.Settle() }
