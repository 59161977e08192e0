package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/kilnzk/kiln/engine/internal/residency"
	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/testhook"
)

// A job is a call of Prove or, if it has no partitions, of Preload.
type job struct {
	Job
	front         frontend.Job // used in place of Job.Key.Open and Job.Partitions
	owner         keyOwner
	sumUnused     bool            // its proofs have fixed r and s, and so need the queries marked Unused
	ctx           context.Context // ends when the job does
	cancel        context.CancelFunc
	submitted     time.Time
	due           time.Time // zero if it has no deadline
	serial        uint64
	series        uint64 // see grouping.Rule
	key           *key
	only          *card    // if set, the one card that the job may use
	preferred     *keyCopy // where its grouped partitions go by preference
	urgentPreload bool     // it may use the cards that are set aside

	todo         []*partition // those without a witness, ascending
	synthesizing int
	unproved     int
	verified     atomic.Int64 // for events, which are emitted without the mutex
	proofs       [][]byte
	retried      bool             // a partition has failed, so the key should be loaded on another card too
	refusals     []refusal        // by card index
	decision     residency.Action // the last residency decision for its key

	foundLoaded       bool // the key was ready when the job arrived
	keyReady, started time.Time
	timings           Timings
	computed          bool // a partition has held a semaphore
	// working counts the partitions in a stage for which isWork is true. worked is the total time, up to
	// lastMove, for which that count was above zero.
	working  int
	worked   time.Duration
	lastMove time.Time

	// Once ended is set, err and timings are final. returned is closed once, in addition, none of the
	// caller's code is running.
	ended    bool
	err      error
	returned chan struct{}
}

// A partition is in its job's todo list, or else holds a buffer and is in one
// stage of the pipeline.
type partition struct {
	job     *job
	index   int
	stage   Stage
	buffer  *buffer
	witness frontend.Witness
	queued  time.Time
	bound   *keyCopy // see group.go
	attempt *attempt // the current one; the outcome of an earlier one is ignored

	assignments int // syntheses that have started

	failures  int
	failedOn  *card      // where it last failed
	lastWrong *outcome   // its last result, if that did not verify
	unjudged  []*outcome // earlier such results, which no other result for their witness followed
	sums      *basisSums // the MSMs that cards made during its synthesis
	// sumsOnCPU is set after one of those MSMs was wrong, and reassigned after a frontend.ErrAssignAgain.
	sumsOnCPU, reassigned bool
	reloaded              bool // a copy of its key has been reloaded because of its wrong results
}

// noStage is the stage of a partition that is outside the pipeline.
const noStage Stage = ""

func newJob(ctx context.Context, spec Job, front frontend.Job, partitions int) *job {
	j := &job{
		Job:       spec,
		front:     front,
		owner:     keyOwnerOf(front),
		sumUnused: testhook.Blinding(ctx) != nil,
		submitted: time.Now(),
		unproved:  partitions,
		proofs:    make([][]byte, partitions),
		returned:  make(chan struct{}),
	}
	j.due = dueTime(ctx, spec.Due)
	j.ctx, j.cancel = context.WithCancel(context.Background())
	for i := range j.proofs {
		j.todo = append(j.todo, &partition{job: j, index: i, stage: noStage})
	}
	return j
}

func (j *job) isPreload() bool { return len(j.proofs) == 0 }

func (j *job) mayUse(c *card) bool {
	if j.only != nil {
		return c.fault == nil && c == j.only
	}
	return c.fault == nil && (!c.setAside || j.Priority >= PriorityHigh || j.urgentPreload)
}

// isReady reports whether the job's key is ready on a card that it may use.
func (j *job) isReady() bool {
	return slices.ContainsFunc(j.key.copies, func(kc *keyCopy) bool { return kc.isReady() && j.mayUse(kc.card) })
}

// compareJobs is negative if a is served before b.
func compareJobs(a, b *job) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), compareDeadlines(a, b), cmp.Compare(a.serial, b.serial))
}

func comparePartitions(a, b *partition) int {
	return cmp.Or(compareJobs(a.job, b.job), cmp.Compare(a.index, b.index))
}

func (j *job) event(kind EventKind) Event {
	return Event{Kind: kind, Job: j.ID, Tag: j.Tag, Key: j.Key.Name, Partition: -1, Device: -1, Worker: -1}
}

func (p *partition) event(kind EventKind) Event {
	event := p.job.event(kind)
	event.Partition, event.KeyTag = p.index, p.job.key.tag
	return event
}

// admit adds a job to the engine, or says why it is refused. It takes the mutex.
func (e *Engine) admit(ctx context.Context, j *job) error {
	err := ctx.Err()
	if err == nil {
		e.locked(func() {
			if err = e.enter(j); err == nil {
				e.schedule()
			}
		})
	}
	if err != nil {
		j.cancel()
	}
	return err
}

func (e *Engine) enter(j *job) error {
	if e.draining {
		return ErrClosed
	}
	if ordinal := j.Device; ordinal != nil {
		if j.only = e.cardAt(*ordinal); j.only == nil {
			return fmt.Errorf("%w: the engine has no device %d", ErrBadInput, *ordinal)
		}
	}
	if k := e.keys[j.Key.Name]; k != nil && k.owner != j.owner {
		return fmt.Errorf("%w: the engine holds another key named %s; choose another name, or evict that key", ErrBadInput, k.name)
	}
	if err := e.checkService(j); err != nil {
		return err
	}
	peers := 0
	for _, other := range e.jobs {
		if other.Priority == j.Priority {
			peers++
		}
	}
	if peers >= e.cfg.MaxJobs {
		e.counters.JobsRefused++
		return fmt.Errorf("%w: %d of this priority are unfinished; try again later", ErrOverloaded, peers)
	}

	e.serial++
	j.serial = e.serial
	j.ID = cmp.Or(j.ID, strconv.FormatUint(j.serial, 10))
	j.refusals = make([]refusal, len(e.cards))
	j.key = e.acquireKey(j)
	j.foundLoaded = j.isReady()
	i, _ := slices.BinarySearchFunc(e.jobs, j, compareJobs)
	if j.series = j.serial; i > 0 && e.jobs[i-1].key == j.key {
		j.series = e.jobs[i-1].series
	}
	e.jobs = slices.Concat(e.jobs[:i], []*job{j}, e.jobs[i:])
	if !j.isPreload() {
		start := j.event(JobStart)
		start.Time, start.Total = j.submitted, int64(len(j.proofs))
		e.emit(start)
	}
	return nil
}

// wait returns when j has ended, and ends it if ctx does. It takes the mutex.
func (e *Engine) wait(ctx context.Context, j *job) {
	defer e.watchDeadline(j)()
	select {
	case <-j.returned:
	case <-ctx.Done():
		e.update(func() { e.finish(j, ctx.Err()) })
		<-j.returned
	}
}

// finish ends a job, unless it has ended. Partitions that are under way notice
// its context, and are dropped as they come back.
func (e *Engine) finish(j *job, err error) {
	if j.ended {
		return
	}
	j.ended, j.err = true, err
	j.cancel()
	j.timings.Total = time.Since(j.submitted)
	if !j.started.IsZero() {
		j.recordStageChange(noStage, noStage)
		j.timings.KeyLoad = j.keyReady.Sub(j.submitted)
		j.timings.Queue = max(0, j.timings.Total-j.timings.KeyLoad-j.worked)
	}
	i := slices.Index(e.jobs, j)
	e.jobs = slices.Concat(e.jobs[:i], e.jobs[i+1:])
	j.key.jobs--
	j.key.unproved -= j.unproved
	j.key.lastUsed, j.key.lastPriority = time.Now(), j.Priority

	switch {
	case j.isPreload():
	case err == nil:
		e.counters.JobsProved++
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded), errors.Is(err, ErrClosed):
		e.counters.JobsCancelled++
	default:
		e.counters.JobsFailed++
	}
	j.returnIfDone()
}

func (j *job) returnIfDone() {
	if j.ended && j.synthesizing == 0 {
		close(j.returned)
	}
}

// recordStageChange records that one of the job's partitions changes its stage.
func (j *job) recordStageChange(from, to Stage) {
	now := time.Now()
	if j.working > 0 {
		j.worked += now.Sub(j.lastMove)
	}
	j.lastMove = now
	if from.isWork() {
		j.working--
	}
	if to.isWork() {
		j.working++
	}
	j.computed = j.computed || to == Computing
}

// addTime adds to one of the job's timings, unless its caller may be reading them.
func (j *job) addTime(timing *time.Duration, elapsed time.Duration) {
	if !j.ended {
		*timing += elapsed
	}
}

// drop takes a partition out of the pipeline and gives up its witness.
func (e *Engine) drop(p *partition) {
	e.unbind(p)
	e.occupancy.move(p, noStage)
	e.classOf(p.job).live--
	e.releaseBuffer(p.buffer)
	p.buffer, p.witness, p.sums = nil, nil, nil
}

// resynthesize drops a partition that is to be synthesized again.
func (e *Engine) resynthesize(p *partition) {
	e.drop(p)
	p.job.todo = insertPartition(p.job.todo, p)
}

// fail drops a partition and ends its job.
func (e *Engine) fail(p *partition, kind, err error) {
	e.drop(p)
	if len(p.job.Partitions) > 0 || len(p.job.proofs) > 1 { // Other front ends' users may know no partitions.
		err = fmt.Errorf("partition %d: %w", p.index, err)
	}
	e.finish(p.job, classify(kind, err))
}
