package engine

import (
	"context"
	"time"
)

// The engine is a state machine under one mutex. Whatever takes time or calls a
// device is a task: a goroutine that works without the mutex and returns a
// commit, which is applied under it. After each change, schedule starts all that
// can start, most urgent first. No task waits while it holds the mutex, and no
// decision is made outside it.
//
// The caller of an unexported method of Engine must hold the mutex, unless the method's comment says that
// it takes the mutex or runs without it.

// A commit applies the outcome of a task.
type commit func()

// update takes the mutex, applies change and schedules.
func (e *Engine) update(change func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change()
	e.schedule()
}

// locked takes the mutex and applies a change that lets nothing new start.
func (e *Engine) locked(change func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change()
}

// await takes the mutex and calls done after each update until it returns true.
// On that last call, done may change the engine's state.
func (e *Engine) await(ctx context.Context, done func() bool) error {
	for {
		e.mu.Lock()
		if done() {
			e.schedule()
			e.mu.Unlock()
			return nil
		}
		if e.changed == nil {
			e.changed = make(chan struct{})
		}
		changed := e.changed
		e.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// spawn starts a task that calls no device.
func (e *Engine) spawn(work func() commit) {
	e.tasks++
	go func() {
		apply := work()
		e.update(func() {
			e.tasks--
			apply()
		})
	}()
}

func (e *Engine) schedule() {
	// A step that ends a job can unblock the steps before it.
	for again := true; again; {
		unfinished := len(e.jobs)
		e.startLoads()
		e.dispatch()
		e.closeKeys()
		e.trimPool()
		e.startSyntheses()
		again = len(e.jobs) != unfinished
	}
	if e.closed && e.tasks == 0 {
		e.closeDevices()
	}
	if e.changed != nil {
		close(e.changed)
		e.changed = nil
	}
}

// begin emits event, and returns a function that emits the event of kind end
// and returns the time between the two. The mutex must not be held.
func (e *Engine) begin(event Event, end EventKind) func(error) time.Duration {
	event.Time = time.Now()
	e.emit(event)
	return func(err error) time.Duration {
		now := time.Now()
		event.Kind, event.Time, event.Elapsed, event.Err = end, now, now.Sub(event.Time), err
		e.emit(event)
		return event.Elapsed
	}
}
