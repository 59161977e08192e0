// Package jobs is the daemon's table of jobs: who is waiting for what, and what became
// of it. It does not know how a proof is made.
package jobs

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// ErrReturned ends a forwarded job that this daemon cannot prove either.
var ErrReturned = errors.New("this daemon has no prover either, and forwards no forwarded job")

// Reasons for which a job is stopped. The last counts as a failure.
var (
	errCancelled = errors.New("cancelled by CancelProof")
	errAbandoned = errors.New("cancelled because its last caller had gone")
	errStopped   = errors.New("cancelled because the daemon stopped before the job was done")
	errUnhealthy = errors.New("the daemon is unhealthy")
)

// Options configure a Table.
type Options struct {
	// A result is dropped when it is KeepFor old, or when KeepMost newer ones exist.
	KeepFor  time.Duration
	KeepMost int
	// Ended is called once for each job, before its waiters learn the result.
	Ended func(*Job, Result)
}

// A Table holds the unfinished jobs and the recent results. It is safe for
// concurrent use.
type Table struct {
	mu   sync.Mutex
	opts Options
	byID map[string]*Job
	live []*Job // unfinished, oldest first
	kept []*Job // finished, in the order of their ends
	// stopped holds, for each class that has been stopped, the reason.
	stopped [Classes]error
}

// NewTable returns an empty table.
func NewTable(opts Options) *Table { return &Table{opts: opts, byID: map[string]*Job{}} }

// A Submission is a request for a job.
type Submission struct {
	Spec
	// Content is a collision-resistant digest of the whole request.
	Content [32]byte
	// Run does the work, in a goroutine of its own. It is called if and only if
	// the submission makes a new job.
	Run func(ctx context.Context, job *Job) (Output, error)
}

// An Admission is the answer to a Submission.
type Admission struct {
	Job *Job
	// Joined says that the job was there already.
	Joined bool
	// Ahead is the number of older jobs, at least as urgent, that have not started.
	Ahead int
}

// Submit starts a job, or joins an unfinished one with the same content. Requests
// without an id never join, since nothing says that one repeats the other. A forwarded one
// joins only its like, or two daemons' jobs could each be the other's last caller.
func (t *Table) Submit(s Submission) Admission {
	t.mu.Lock()
	defer t.mu.Unlock()
	job := t.twin(s)
	joined := job != nil
	if !joined {
		job = t.start(s)
	}
	job.callers++
	return Admission{Job: job, Joined: joined, Ahead: t.ahead(job)}
}

func (t *Table) twin(s Submission) *Job {
	for _, job := range t.live {
		if s.RequestID != "" && job.content == s.Content && job.Forwarded == s.Forwarded && !job.cancelled {
			return job
		}
	}
	return nil
}

func (t *Table) ahead(job *Job) (n int) {
	for _, other := range t.live[:slices.Index(t.live, job)] {
		if ClassOf(other.Kind) >= ClassOf(job.Kind) && !other.Started() {
			n++
		}
	}
	return n
}

func (t *Table) start(s Submission) *Job {
	ctx, cancel := context.WithCancelCause(context.Background())
	job := &Job{ID: newID(), Spec: s.Spec, content: s.Content, cancel: cancel, done: make(chan struct{})}
	if reason := t.stopped[ClassOf(s.Kind)]; reason != nil {
		job.stop(reason)
	}
	t.byID[job.ID] = job
	t.live = append(t.live, job)
	go func() {
		defer cancel(nil)
		output, err := s.Run(ctx, job)
		t.finish(job, job.judge(ctx, output, err))
	}()
	return job
}

// newID returns a random id, so that one from before a restart names nothing.
func newID() string {
	var id [8]byte
	rand.Read(id[:])
	return hex.EncodeToString(id[:])
}

func (t *Table) finish(job *Job, result Result) {
	t.opts.Ended(job, result)
	t.mu.Lock()
	defer t.mu.Unlock()
	job.result, job.ended = result, time.Now()
	t.live = slices.DeleteFunc(t.live, func(j *Job) bool { return j == job })
	t.kept = append(t.kept, job)
	t.expire()
	close(job.done)
}

// KeepFor changes Options.KeepFor.
func (t *Table) KeepFor(d time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.opts.KeepFor = d
}

func (t *Table) expire() {
	for len(t.kept) > 0 && (len(t.kept) > t.opts.KeepMost || time.Since(t.kept[0].ended) > t.opts.KeepFor) {
		delete(t.byID, t.kept[0].ID)
		t.kept[0], t.kept = nil, t.kept[1:]
	}
}

// Find returns the job with that id, or nil if there is none any more.
func (t *Table) Find(id string) *Job {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.expire()
	return t.byID[id]
}

// Unfinished returns the jobs that have not ended, oldest first.
func (t *Table) Unfinished() []*Job {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.live)
}

// Leave withdraws one of the job's submissions. If that was the last, it cancels the job
// and returns true.
func (t *Table) Leave(job *Job) (wasLast bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if job.callers--; job.callers == 0 {
		job.stop(errAbandoned)
	}
	return job.callers == 0
}

// Cancel stops a job for all its callers, and reports whether it was unfinished.
func (t *Table) Cancel(job *Job) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	job.stop(errCancelled)
	return job.ended.IsZero()
}

// Stop cancels the jobs of the classes below least, later ones included.
func (t *Table) Stop(least Class) { t.stopBelow(least, errStopped) }

// Fail fails all jobs with fault, later ones included.
func (t *Table) Fail(fault error) { t.stopBelow(Classes, fmt.Errorf("%w: %w", errUnhealthy, fault)) }

func (t *Table) stopBelow(least Class, reason error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for class := range least {
		t.stopped[class] = reason
	}
	for _, job := range t.live {
		if ClassOf(job.Kind) < least {
			job.stop(reason)
		}
	}
}
