package jobs

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/kilnzk/kiln/internal/fil"
)

// A Spec describes a job.
type Spec struct {
	RequestID string // the caller's; any text, and often not unique
	Kind      fil.Kind
	Sectors   string    // tells a PoSt's partition from the others
	Submitted time.Time // when its call arrived
	// Forwarded marks the job of a daemon whose fallback this one is.
	Forwarded bool
}

// A Job is one proof on its way. Its exported fields never change.
type Job struct {
	ID string // the daemon's own; unique
	Spec

	content [32]byte
	cancel  context.CancelCauseFunc
	done    chan struct{}
	started atomic.Bool

	// Guarded by the table's mutex. The last two are fixed once done is closed.
	callers   int
	cancelled bool
	result    Result
	ended     time.Time
}

// An Output is a proof and where the time went. Synthesis and Compute are sums
// over the partitions.
type Output struct {
	Proof        []byte `json:"proof"`
	PublishedKey bool   `json:"published_key"`
	// ByFallback says that the fallback daemon made the proof.
	ByFallback bool `json:"-"`

	QueueWait time.Duration `json:"queue_wait"`
	KeyLoad   time.Duration `json:"key_load"`
	Synthesis time.Duration `json:"synthesis"`
	Compute   time.Duration `json:"compute"`
}

// An Outcome is the way in which a job ended.
type Outcome int

// The outcomes.
const (
	Completed Outcome = iota
	Failed
	Cancelled
)

// A Result is a job's end. Err is nil if and only if the job completed.
type Result struct {
	Output
	Outcome Outcome
	Err     error
	Total   time.Duration
}

// Interrupted reports whether the job ended only because this daemon cannot go on with it.
func (r Result) Interrupted() bool {
	return errors.Is(r.Err, errStopped) || errors.Is(r.Err, errUnhealthy) || errors.Is(r.Err, ErrReturned)
}

// SetStarted records whether a card has begun to compute the job. Until then it is waiting.
func (j *Job) SetStarted(started bool) { j.started.Store(started) }

// Started returns what SetStarted was last given.
func (j *Job) Started() bool { return j.started.Load() }

// Wait returns the job's result, or false if ctx is done before there is one.
func (j *Job) Wait(ctx context.Context) (Result, bool) {
	select {
	case <-j.done:
	case <-ctx.Done():
	}
	select {
	case <-j.done:
		return j.result, true
	default:
		return Result{}, false
	}
}

// stop cancels the job. The caller holds the table's mutex.
func (j *Job) stop(reason error) {
	j.cancelled = true
	j.cancel(reason)
}

// judge turns what Run returned into a result. A proof that was finished despite
// a cancellation is kept.
func (j *Job) judge(ctx context.Context, output Output, err error) Result {
	total := time.Since(j.Submitted)
	switch {
	case err == nil:
		return Result{Output: output, Outcome: Completed, Total: total}
	case errors.Is(context.Cause(ctx), errUnhealthy):
		return Result{Outcome: Failed, Err: context.Cause(ctx), Total: total}
	case ctx.Err() != nil:
		return Result{Outcome: Cancelled, Err: context.Cause(ctx), Total: total}
	case errors.Is(err, ErrReturned):
		return Result{Outcome: Cancelled, Err: err, Total: total}
	default:
		return Result{Outcome: Failed, Err: err, Total: total}
	}
}
