package engine

import (
	"fmt"
	"time"
)

// A watchdog times one task's calls into a card. Such a call cannot be
// interrupted, so when the time is up the engine stops waiting for the task.
type watchdog struct {
	limit time.Duration
	timer *time.Timer // nil on the CPU, which is slow but does not hang
}

// feed starts the time afresh.
func (w *watchdog) feed() {
	if w.timer != nil {
		w.timer.Reset(w.limit)
	}
}

// pause stops the time until the next feed.
func (w *watchdog) pause() {
	if w.timer != nil {
		w.timer.Stop()
	}
}

// spawnOn starts a task that calls a card. If its watchdog runs out, onHang is
// applied and the card is retired. The task's commit still applies if it ever
// returns.
func (e *Engine) spawnOn(c *card, limit time.Duration, onHang commit, work func(*watchdog) commit) {
	var hung, returned bool
	dog := &watchdog{limit: limit}
	if c.info.GPU {
		dog.timer = time.AfterFunc(limit, func() {
			e.update(func() {
				if hung || returned {
					return
				}
				hung = true
				e.tasks--
				c.hungCalls++
				c.failures++
				onHang()
				e.retire(c, fmt.Errorf("it made no progress for %v", limit))
			})
		})
	}
	e.spawn(func() commit {
		apply := work(dog)
		dog.pause()
		return func() {
			returned = true
			if hung {
				e.tasks++ // it was written off
				c.hungCalls--
			}
			apply()
		}
	})
}
