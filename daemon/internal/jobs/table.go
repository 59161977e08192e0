// Package jobs is the daemon's table of jobs: who is waiting for what, how much
// may wait, and what became of it. It does not know how a proof is made.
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

	"github.com/kilnzk/kiln/internal/fil"
)

// Errors that Submit wraps.
var (
	ErrFull     = errors.New("the queue is full")
	ErrDraining = errors.New("the daemon is stopping and takes no new jobs")
)

// Reasons for which a job is stopped. The last counts as a failure.
var (
	errCancelled = errors.New("cancelled by CancelProof")
	errAbandoned = errors.New("cancelled because its last caller had gone")
	errStopped   = errors.New("cancelled because the daemon stopped before the job was done")
	errUnhealthy = errors.New("the daemon is unhealthy")
)

// Options configure a Table.
type Options struct {
	// PerClass is the most unfinished jobs that one class may have.
	PerClass int
	// A result is dropped when it is KeepFor old, or when KeepMost newer ones exist.
	KeepFor  time.Duration
	KeepMost int
	// Ended is called once for each job, before its waiters learn the result.
	Ended func(*Job, Result)
}

// A Table holds the unfinished jobs and the recent results. It is safe for
// concurrent use.
type Table struct {
	opts Options

	mu   sync.Mutex
	byID map[string]*Job
	live []*Job // unfinished, oldest first
	kept []*Job // finished, in the order of their ends
	// Submit refuses the classes below leastClass. drained is made by Drain, and closed
	// when no job is left.
	leastClass Class
	drained    chan struct{}
}

// NewTable returns an empty table.
func NewTable(opts Options) *Table { return &Table{opts: opts, byID: map[string]*Job{}} }

// A Submission is a request for a job.
type Submission struct {
	Kind      fil.Kind
	RequestID string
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
// without an id never join, since nothing says that one repeats the other.
func (t *Table) Submit(s Submission) (Admission, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if ClassOf(s.Kind) < t.leastClass {
		return Admission{}, ErrDraining
	}
	job := t.twin(s)
	joined := job != nil
	if !joined {
		if class := ClassOf(s.Kind); t.count(class) >= t.opts.PerClass {
			return Admission{}, fmt.Errorf("%w: %v has %d jobs (limits.max_queued_jobs); try again later", ErrFull, class, t.opts.PerClass)
		}
		job = t.start(s)
	}
	job.callers++
	return Admission{Job: job, Joined: joined, Ahead: t.ahead(job)}, nil
}

func (t *Table) twin(s Submission) *Job {
	for _, job := range t.live {
		if s.RequestID != "" && job.content == s.Content && !job.cancelled {
			return job
		}
	}
	return nil
}

func (t *Table) count(class Class) (n int) {
	for _, job := range t.live {
		if ClassOf(job.Kind) == class {
			n++
		}
	}
	return n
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
	job := &Job{
		ID: newID(), RequestID: s.RequestID, Kind: s.Kind, Submitted: time.Now(),
		content: s.Content, cancel: cancel, done: make(chan struct{}),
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
	t.endDrain()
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

// Leave withdraws one of the job's submissions, and cancels the job if that was
// the last.
func (t *Table) Leave(job *Job) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if job.callers--; job.callers == 0 {
		job.stop(errAbandoned)
	}
}

// Cancel stops a job for all its callers, and reports whether it was unfinished.
func (t *Table) Cancel(job *Job) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	job.stop(errCancelled)
	return job.ended.IsZero()
}

// Drain refuses new jobs but WinningPoSts, which a node cannot ask for again. It returns
// when no job is left, and from then on refuses those too. After grace it cancels the other
// kinds, and after a further overtime all. It may be called once, and not with Fail.
func (t *Table) Drain(grace, overtime time.Duration) {
	drained := t.startDrain(WinningPoSt)
	defer time.AfterFunc(grace, func() { t.stopBelow(WinningPoSt, errStopped) }).Stop()
	defer time.AfterFunc(grace+overtime, func() { t.stopBelow(Classes, errStopped) }).Stop()
	<-drained
}

// Fail refuses all new jobs, fails the others with fault, and returns when they have ended.
func (t *Table) Fail(fault error) {
	drained := t.startDrain(Classes)
	t.stopBelow(Classes, fmt.Errorf("%w: %w", errUnhealthy, fault))
	<-drained
}

func (t *Table) startDrain(least Class) <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.leastClass, t.drained = least, make(chan struct{})
	t.endDrain()
	return t.drained
}

// endDrain ends a drain that has no job left. The caller holds the mutex.
func (t *Table) endDrain() {
	if t.drained != nil && len(t.live) == 0 {
		t.leastClass = Classes
		close(t.drained)
	}
}

// stopBelow cancels the jobs of the classes below least, and refuses new ones.
func (t *Table) stopBelow(least Class, reason error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.leastClass = max(t.leastClass, least)
	for _, job := range t.live {
		if ClassOf(job.Kind) < least {
			job.stop(reason)
		}
	}
}
