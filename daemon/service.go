package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/kilnzk/kiln/daemon/internal/intake"
	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/sys/relay"
	"github.com/kilnzk/kiln/internal/sys/version"
	"github.com/kilnzk/kiln/internal/trace/timeline"
)

const (
	// keptResults bounds the results by number as well as by age. The largest proof
	// has 3 KiB.
	keptResults = 10_000
	// overtime is what WinningPoSts get beyond daemon.drain_timeout. It is part of closeTime.
	overtime = 5 * time.Second
	// closeTime is what cancelled jobs and the cards get to wind up after a drain.
	// A card that hangs must not keep the process alive.
	closeTime = 15 * time.Second
	// chartLength is the period that the status page's waterfall shows.
	chartLength = 2 * time.Minute
)

// A state says whether the daemon is starting, serving or stopping.
type state string

const (
	starting  state = "starting"
	ready     state = "ready"
	draining  state = "draining"
	unhealthy state = "unhealthy"
)

// A service is one daemon: the RPCs, and what lies between them and the prover.
type service struct {
	pb.UnimplementedProvingEngineServer

	config  *config.Config
	plan    config.MemoryPlan
	out     *relay.Writer // behind log and timeline
	log     *slog.Logger
	started time.Time
	prover  prover // set before serve

	gate     *intake.Gate
	jobs     *jobs.Table
	health   *health.Server
	metrics  *metrics
	timeline *timeline.Recorder
	sensors  cardSensors
	failures recentFailures

	// stopping ends when the daemon drains or turns unhealthy.
	stopping context.Context
	stop     context.CancelFunc

	mu    sync.Mutex
	state state
}

func newService(c *config.Config, plan config.MemoryPlan, out *relay.Writer) *service {
	s := &service{config: c, plan: plan, out: out, log: newLogger(c, out), started: time.Now(), health: health.NewServer()}
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.gate = intake.NewGate(intake.Options{
		Message: plan.Message,
		Held:    [...]int64{jobs.Sealing: plan.QueuedSealing, jobs.WindowPoSt: plan.Queued, jobs.WinningPoSt: plan.QueuedWinning},
		Refused: s.refused,
		Dropped: s.dropped,
	})
	s.jobs = jobs.NewTable(jobs.Options{PerClass: c.MaxQueuedJobs, KeepFor: c.KeepResults, KeepMost: keptResults, Ended: s.ended})
	s.timeline = timeline.NewRecorder(timeline.Options{Title: "kiln daemon", Keep: chartLength, Lines: timelineWriter(c, out)})
	s.metrics = newMetrics(s.snapshot)
	s.setState(starting)
	return s
}

func (s *service) currentState() state {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

func (s *service) setState(st state) {
	s.mu.Lock()
	s.state = st
	s.mu.Unlock()
	serving := grpc_health_v1.HealthCheckResponse_NOT_SERVING
	if st == ready {
		serving = grpc_health_v1.HealthCheckResponse_SERVING
	}
	s.health.SetServingStatus("", serving)
	s.health.SetServingStatus(pb.ProvingEngine_ServiceDesc.ServiceName, serving)
}

// serve answers requests until ctx is done or the daemon turns unhealthy. It then
// drains the jobs and closes the prover.
func (s *service) serve(ctx context.Context, on sockets, onReady func()) error {
	defer s.watchSensors()()
	failed, stopListening := s.listenOn(on)
	err := s.watch(ctx, failed, onReady)
	s.stop()

	grace := s.config.DrainTimeout
	if err != nil {
		grace = 0
		s.setState(unhealthy)
		s.log.Error("unhealthy; stopping", "error", err)
	} else {
		s.setState(draining)
		s.log.Info("draining", "jobs", len(s.jobs.Unfinished()), "limit", grace)
	}
	closed := make(chan error, 1)
	go func() {
		if err != nil {
			s.jobs.Fail(err)
		} else {
			s.jobs.Drain(grace, overtime)
		}
		stopListening()
		closed <- s.prover.Close()
	}()
	select {
	case closeErr := <-closed:
		s.log.Info("stopped")
		return cmp.Or(err, closeErr)
	case <-time.After(grace + closeTime):
		return cmp.Or(err, errors.New("gave up waiting for a card to stop"))
	}
}

// watch preloads, and then waits for a reason to stop: nil if ctx is done.
func (s *service) watch(ctx context.Context, failed <-chan error, onReady func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	preloaded := make(chan error, 1)
	go func() { preloaded <- s.preloadAll(ctx) }()
	for {
		select {
		case <-ctx.Done():
			return nil
		case err := <-failed:
			return fmt.Errorf("serving: %w", err)
		case <-s.prover.OutOfService():
			return s.whyNoCard()
		case err := <-preloaded:
			if ctx.Err() != nil {
				return nil
			}
			if err != nil {
				return err
			}
			s.setState(ready)
			s.log.Info("ready", "version", version.String())
			if onReady != nil {
				go onReady()
			}
		}
	}
}

func (s *service) whyNoCard() error {
	err := engine.ErrNoDevice
	for _, device := range s.prover.Status().Devices {
		err = fmt.Errorf("%w; card %d: %w", err, device.Ordinal, device.Fault)
	}
	return err
}

// preloadAll takes the most urgent kinds first.
func (s *service) preloadAll(ctx context.Context) error {
	byUrgency := func(a, b fil.Circuit) int { return cmp.Compare(jobs.ClassOf(b.Kind), jobs.ClassOf(a.Kind)) }
	for _, circuit := range slices.SortedStableFunc(slices.Values(s.config.Preload), byUrgency) {
		if _, err := s.preload(ctx, circuit); err != nil {
			return fmt.Errorf("preloading %s: %w", circuit.ID(), err)
		}
	}
	return nil
}

func (s *service) jobLog(job *jobs.Job) *slog.Logger {
	return s.log.With("job", job.ID, "request", job.RequestID, "kind", queueName(job.Kind))
}

func (s *service) ended(job *jobs.Job, result jobs.Result) {
	s.metrics.countEnd(job.Kind, result)
	log := s.jobLog(job).With("total", result.Total.Round(time.Millisecond))
	switch result.Outcome {
	case jobs.Completed:
		log.Info("proof verified")
	case jobs.Failed:
		s.failures.add(job, result.Err)
		log.Error("job failed", "cause", cuzk.Cause(result.Err), "error", result.Err)
	case jobs.Cancelled:
		log.Warn("job cancelled", "reason", result.Err)
	}
}

func (s *service) refused(class jobs.Class, reason error) {
	s.metrics.countRefusal(class)
	s.log.Warn("request refused", "reason", reason)
}

func (s *service) dropped(peer string, reason error) {
	s.metrics.countDroppedUpload()
	s.log.Warn("upload dropped", "peer", peer, "reason", reason)
}
