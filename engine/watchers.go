package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/kilnzk/kiln/internal/sys/relay"
)

// maxEvents is how many events may wait for Config.OnEvent: ten seconds or more of a
// busy card's, in about 16 MiB.
const maxEvents = 1 << 16

// watchers are the queues in front of Config.Logger and Config.OnEvent. They keep the caller's code off
// the goroutines that prove.
type watchers struct {
	log    relay.Log
	events *relay.Queue[Event]
}

// newWatchers replaces cfg.Logger by one that never blocks.
func newWatchers(cfg *Config) watchers {
	w := watchers{relay.NewLog(cfg.Logger), relay.NewQueue(maxEvents, cfg.OnEvent)}
	cfg.Logger = w.log.Logger
	return w
}

// flushBriefly waits for the two queues to empty, at most relay.Patience for each.
func (w watchers) flushBriefly() {
	w.log.Settle()
	w.events.Settle()
}

// emit reports an event. It never blocks, and may be called with or without the mutex.
func (e *Engine) emit(event Event) {
	if e.cfg.OnEvent == nil || !e.serving.Load() {
		return
	}
	if event.Time.IsZero() {
		event.Time = time.Now()
	}
	e.watchers.events.Put(event, 1)
}

// Flush waits until Config.OnEvent and Config.Logger have been given all that has happened
// so far and was not dropped. It fails only if ctx ends first.
func (e *Engine) Flush(ctx context.Context) error {
	return cmp.Or(e.watchers.events.Flush(ctx), e.watchers.log.Flush(ctx))
}
