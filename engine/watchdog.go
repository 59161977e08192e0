package engine

import (
	"fmt"
	"time"
)

// spawnOn starts a task that calls a card. A call into the driver cannot be interrupted, so when one has
// lasted for the watchdog's time the card is retired. Its tasks then have a little longer to notice. For
// any that has still not returned, onHang is applied, and the engine stops waiting for it; its commit
// still applies if it ever returns. Time outside the driver counts against no card.
func (e *Engine) spawnOn(c *card, onHang commit, work func() commit) {
	limit, hung, returned := e.cfg.Watchdog, false, false
	var timer *time.Timer
	timer = time.AfterFunc(limit, func() {
		e.update(func() {
			switch stalled, grace := c.device.Stalled(), limit/16; {
			case returned:
			case stalled < limit:
				timer.Reset(limit - stalled)
			case c.fault == nil:
				c.failures++
				e.retire(c, fmt.Errorf("it made no progress for %v", limit))
				timer.Reset(grace)
			case stalled < limit+grace:
				timer.Reset(limit + grace - stalled)
			default:
				hung = true
				e.tasks--
				c.hungCalls++
				onHang()
			}
		})
	})
	e.spawn(func() commit {
		apply := work()
		return func() {
			returned = true
			if timer.Stop(); hung {
				e.tasks++ // it was subtracted when it was declared hung
				c.hungCalls--
			}
			apply()
		}
	})
}

// spawnUsing is spawnOn for a task that reads a copy of a key and a buffer. The task has its own
// references to both, since it outlives its partition if the card hangs.
func (e *Engine) spawnUsing(kc *keyCopy, b *buffer, onHang commit, work func() commit) {
	kc.attempts++
	b.refs++
	hung := false
	markHung := func() {
		hung, kc.stuck = true, true
		b.hungRefs++
		onHang()
	}
	e.spawnOn(kc.card, markHung, func() commit {
		apply := work()
		return func() {
			if hung {
				b.hungRefs--
			}
			kc.attempts--
			e.releaseBuffer(b)
			apply()
		}
	})
}
