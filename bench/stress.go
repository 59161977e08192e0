package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/fil"
)

// A Stream is one kind of proof in a stress run. Exactly one of Period and
// Concurrency is set.
type Stream struct {
	Workload
	// Period makes one proof arrive at a random moment of each period, whether or
	// not the earlier ones are done.
	Period time.Duration
	// Concurrency keeps that many proofs under way, which saturates the prover.
	Concurrency int
}

// A Mix is the work of a stress run. It needs a Duration, a Count or both.
type Mix struct {
	Streams []Stream
	// Duration ends the arrivals. When the periodic proofs are done, the saturating
	// ones that are still under way are cancelled.
	Duration time.Duration
	// Count ends the arrivals after that many over all streams, and all are awaited.
	Count int
	// Distinct is the number of inputs that each stream proves in turn. The default
	// is eight, or one more than its concurrency.
	Distinct int
}

// Stress runs several streams of proofs at once and reports the latency of each. A
// proof that fails or is refused does not stop the run, but a failure is returned.
func Stress(ctx context.Context, options Options, mix Mix) (Report, error) {
	progress, run := newProgressLog(options.Progress), &stressRun{Mix: mix, countReached: make(chan struct{})}
	var circuits []fil.Circuit
	for _, stream := range mix.Streams {
		distinct := cmp.Or(mix.Distinct, max(8, stream.Concurrency+1))
		in, err := stream.prepare(ctx, progress, proofs(min(distinct, cmp.Or(mix.Count, distinct))))
		if err != nil {
			return nil, err
		}
		run.sources = append(run.sources, &source{Stream: stream, inputs: in})
		if !slices.Contains(circuits, in.proof.Circuit) {
			circuits = append(circuits, in.proof.Circuit)
		}
	}
	// The most urgent kinds load first, as in a node, and so have first claim on VRAM.
	slices.SortStableFunc(circuits, func(a, b fil.Circuit) int { return cmp.Compare(b.Kind, a.Kind) })
	var err error
	if run.session, err = openSession(ctx, options, progress, circuits...); err != nil {
		return nil, err
	}
	defer run.session.close()

	result, err := run.session.run(ctx, run.title(), func() error { return run.drive(ctx) })
	return newStressReport(run, result, err), err
}

type stressRun struct {
	Mix
	session *session
	sources []*source
	arrived atomic.Int64
	// countReached is closed by the arrival that completes Count.
	countReached chan struct{}

	mu           sync.Mutex
	firstFailure error
}

// A source is a stream with its inputs and its counts.
type source struct {
	Stream
	inputs                           *inputs
	sent, refused, failed, cancelled atomic.Int64
}

// retryPause keeps a saturating stream from spinning on refusals or failures.
const retryPause = 100 * time.Millisecond

func (r *stressRun) drive(ctx context.Context) error {
	background, cancelBackground := context.WithCancel(ctx)
	defer cancelBackground()
	var periodic, saturating sync.WaitGroup
	for i, src := range r.sources {
		if src.Period > 0 {
			random := rand.New(rand.NewPCG(src.Seed, uint64(i)))
			periodic.Go(func() { r.arrive(ctx, src, random) })
		}
		for range src.Concurrency {
			saturating.Go(func() { r.saturate(background, src) })
		}
	}
	timedOut := r.Duration > 0 && r.pause(ctx, r.Duration)
	// Saturation outlasts the periodic proofs, or the last would find the prover idle.
	periodic.Wait()
	if timedOut {
		cancelBackground()
	}
	saturating.Wait()
	return cmp.Or(ctx.Err(), r.firstFailure)
}

// arrive sends a periodic stream's proofs and waits for them. The moment within each period is random, so
// that arrivals cannot synchronise with the partitions.
func (r *stressRun) arrive(ctx context.Context, src *source, random *rand.Rand) {
	var sent sync.WaitGroup
	defer sent.Wait()
	for period := time.Duration(0); ; period += src.Period {
		offset := period + time.Duration(random.Int64N(int64(src.Period)))
		due := r.session.start.Add(offset)
		if r.Duration > 0 && offset >= r.Duration || !r.pause(ctx, time.Until(due)) {
			return
		}
		number, ok := r.admit()
		if !ok {
			return
		}
		sent.Go(func() { r.send(ctx, src, number, due) })
	}
}

func (r *stressRun) saturate(ctx context.Context, src *source) {
	for ctx.Err() == nil {
		number, ok := r.admit()
		if !ok {
			return
		}
		if !r.send(ctx, src, number, time.Now()) {
			r.pause(ctx, retryPause)
		}
	}
}

// admit numbers an arrival, unless there have been enough.
func (r *stressRun) admit() (number int64, ok bool) {
	number = r.arrived.Add(1)
	if number == int64(r.Count) {
		close(r.countReached)
	}
	return number, r.Count == 0 || number <= int64(r.Count)
}

// pause reports whether the time passed with the run still going on.
func (r *stressRun) pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-r.countReached:
	case <-ctx.Done():
	}
	return false
}

// send proves one arrival, counts what became of it, and reports whether it was proved.
func (r *stressRun) send(ctx context.Context, src *source, number int64, due time.Time) bool {
	id := fmt.Sprintf("%s-%d", src.inputs.proof.Kind, number)
	err := r.session.prove(ctx, id, src.inputs, int(src.sent.Add(1)-1), due)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		src.cancelled.Add(1)
	case errors.Is(err, engine.ErrOverloaded):
		src.refused.Add(1)
	default:
		src.failed.Add(1)
		r.session.progress.printf("failed: %v", err)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.firstFailure = cmp.Or(r.firstFailure, err)
	}
	return err == nil
}
