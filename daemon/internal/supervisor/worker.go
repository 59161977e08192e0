package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/kilnzk/kiln/daemon/internal/link"
)

// A worker is one prover, from its start to its end.
type worker struct {
	link.Prover // nil if it did not start
	release     Release
	pid         int
	// alive ends when the worker does, with the reason as its cause.
	alive context.Context
	end   context.CancelCauseFunc
	// ready is closed when it has made its warm-up proofs, exited when its process has gone, and
	// retired when the supervisor has drawn the consequences of its end.
	ready, exited, retired chan struct{}
	exit                   error                       // set before exited is closed
	report                 atomic.Pointer[link.Report] // the latest; never nil

	// Guarded by the supervisor's mutex.
	plan       *link.Plan // nil until it is configured
	onTrial    bool       // it replaces another, and has not been ready yet
	takesAll   bool       // and not only WinningPoSts
	preloading string
	calls      int        // of Supervisor.Call, which may be what ends it
	reopening  *reopening // nil unless it has stranded a job
}

// spawn starts a prover and watches it. One that cannot start has simply ended.
func spawn(release Release, limits Limits) *worker {
	w := &worker{release: release, ready: make(chan struct{}), exited: make(chan struct{}), retired: make(chan struct{})}
	w.alive, w.end = context.WithCancelCause(context.Background())
	w.report.Store(new(link.Report))
	process, err := release.Program.Start()
	if err != nil {
		w.end(err)
		close(w.exited)
		return w
	}
	w.pid = process.PID
	go func() {
		w.exit = process.Wait()
		w.end(cmp.Or(w.exit, link.ErrBroken))
		close(w.exited)
	}()
	context.AfterFunc(w.alive, func() { w.stop(process) })
	if w.Prover, err = link.Dial(w.alive, process.Conn); err != nil {
		w.end(err)
	} else if process.Kill != nil {
		go w.takePulse(limits.Frozen)
	}
	return w
}

func (w *worker) stop(process *Process) {
	// lastWordsTime lets the log's last lines out. The system frees the rest, and no slower
	// than the prover would.
	const lastWordsTime = 100 * time.Millisecond
	_ = process.Conn.Close()
	if process.Kill != nil && !wait(w.exited, lastWordsTime) {
		process.Kill()
	}
}

// reason returns why the worker ended. A link breaks before its process's end is known, which
// says more.
func (w *worker) reason() error {
	const patience = time.Second
	cause := context.Cause(w.alive)
	if errors.Is(cause, link.ErrBroken) && wait(w.exited, patience) {
		return cmp.Or(w.exit, cause)
	}
	return cause
}

// takePulse asks for a report again and again, and ends a worker that gives none for the limit.
// It counts ticks and not time, so that a front that was itself stopped blames nobody.
func (w *worker) takePulse(limit time.Duration) {
	const ticksToEnd = 20
	ticker := time.NewTicker(limit / ticksToEnd)
	defer ticker.Stop()
	var silence atomic.Int64 // in ticks; zero while no question is open
	for {
		select {
		case <-w.alive.Done():
			return
		case <-ticker.C:
		}
		switch ticks := silence.Add(1); {
		case ticks > ticksToEnd:
			w.end(fmt.Errorf("it did not answer for %v", limit))
		case ticks == 1:
			go func() {
				if w.refresh(w.alive) == nil {
					silence.Store(0)
				}
			}()
		}
	}
}

// refresh fetches a report.
func (w *worker) refresh(ctx context.Context) error {
	before := w.report.Load()
	report, err := w.Report(ctx)
	if err == nil && before.Fault == nil {
		w.report.CompareAndSwap(before, &report) // or else the other is at least as new
	}
	return err
}

// configure reports whether the worker lives.
func (w *worker) configure(setup link.Setup) (plan link.Plan, ok bool) {
	if w.alive.Err() != nil {
		return plan, false
	}
	plan, err := w.Configure(w.alive, setup)
	if err != nil {
		w.end(err)
	}
	return plan, err == nil
}

// open reports whether the worker has a card. It ends when it has none left.
func (w *worker) open(leftOut link.LeftOut) bool {
	if !w.accept(w.Open(w.alive, leftOut)) {
		return false
	}
	go func() { w.accept(w.LastReport(w.alive)) }()
	return true
}

// accept keeps a report, and returns whether the worker goes on.
func (w *worker) accept(report link.Report, err error) bool {
	if err != nil {
		w.end(err)
		return false
	}
	if w.report.Store(&report); report.Fault != nil {
		w.end(report.Fault)
	}
	return report.Fault == nil
}

// wait reports whether done was closed within the limit.
func wait(done <-chan struct{}, limit time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}
