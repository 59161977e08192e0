package daemon

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"google.golang.org/grpc/health"

	"github.com/kilnzk/kiln/daemon/internal/child"
	"github.com/kilnzk/kiln/daemon/internal/intake"
	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/daemon/internal/link"
	"github.com/kilnzk/kiln/daemon/internal/logs"
	"github.com/kilnzk/kiln/daemon/internal/supervisor"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/sys/relay"
	"github.com/kilnzk/kiln/internal/sys/version"
	"github.com/kilnzk/kiln/internal/sys/wait"
)

const (
	// keptResults bounds the results by number as well as by age. The largest proof
	// has 3 KiB.
	keptResults = 10_000
	// overtime is what the PoSts get beyond daemon.drain_timeout.
	overtime = 5 * time.Second
	// beat is how often the front tells its health, and that it is alive.
	beat = 250 * time.Millisecond
)

// A service is the daemon's front: the RPCs, and what lies between them and the prover.
type service struct {
	pb.UnimplementedProvingEngineServer

	host    host
	source  source
	out     *relay.Writer // behind log
	level   slog.LevelVar
	log     *slog.Logger
	logJSON bool
	started time.Time
	current atomic.Pointer[settings]

	gate     *intake.Gate
	jobs     *jobs.Table
	provers  *supervisor.Supervisor
	health   *health.Server
	metrics  *metrics
	clients  clientTable
	failures recentFailures
	deadly   sync.Map // fil.Circuit to time.Time; see deadlyFor

	publishing sync.Mutex
	reloading  atomic.Bool
	// stopping ends when the daemon drains or turns unhealthy, which is then its cause.
	stopping context.Context
	stop     context.CancelCauseFunc
}

// newService reads the config file. It returns a nil service if there is no log yet.
func newService(opts Options, h host) (*service, error) {
	from, err := newSource(opts)
	if err != nil {
		return nil, err
	}
	plan, err := child.Plan(from.first)
	if err != nil {
		return nil, err
	}
	s := &service{host: h, source: from, out: relay.NewWriter(cmp.Or(opts.Log, io.Discard)), started: time.Now(), health: health.NewServer()}
	s.log, s.logJSON = logs.New(s.out, &s.level, plan.Settings.LogJSON), plan.Settings.LogJSON
	s.level.Set(plan.Settings.LogLevel)
	if opts.OnLogger != nil {
		opts.OnLogger(s.log)
	}
	s.stopping, s.stop = context.WithCancelCause(context.Background())
	s.gate = intake.NewGate(intake.Limits{}, s.unserved)
	s.jobs = jobs.NewTable(jobs.Options{KeepMost: keptResults, Ended: s.ended})
	s.metrics = newMetrics(s.snapshot)
	s.log.Info("starting", "version", version.String(), "keys", plan.KeyDir)
	return s, s.prepare(plan)
}

// prepare takes the first plan. It opens nothing that lasts unless it succeeds.
func (s *service) prepare(plan link.Plan) error {
	first, err := newSettings(plan.Settings)
	if err != nil {
		return err
	}
	program, err := s.host.program(s.out, logs.Lines(s.out, first.LogJSON))
	if err != nil {
		return err
	}
	s.provers = supervisor.New(supervisor.Release{Program: program, Setup: s.source.first, KeyDir: plan.KeyDir}, supervisor.Options{
		Log: s.log, Limits: s.host.limits, Restart: s.host.restarts, Persist: s.host.restarts && !first.Fallback.IsZero(),
	})
	s.adopt(first, plan.Warnings)
	return nil
}

// serve answers requests until ctx is done or the daemon turns unhealthy. It then
// drains the jobs and ends the prover.
func (s *service) serve(ctx context.Context, on sockets, onReady func()) error {
	proving, stopProving := context.WithCancel(context.Background())
	defer stopProving()
	gaveUp, provedLast := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(provedLast)
		if err := s.provers.Run(proving); err != nil {
			gaveUp <- err
		}
	}()
	s.publishHealth()
	go s.keepBeating(proving)
	failed, stopListening := s.listenOn(on)

	err := s.watch(ctx, gaveUp, failed, onReady)
	s.stop(cmp.Or(err, supervisor.ErrStopping))
	s.publishHealth()
	if err == nil {
		err = s.drain(gaveUp)
	}
	if err != nil {
		s.log.Error("unhealthy; stopping", "error", err)
		s.jobs.Fail(err)
	}
	stopListening()
	stopProving()
	<-provedLast
	s.log.Info("stopped")
	return err
}

// watch waits for a reason to stop: nil if ctx is done.
func (s *service) watch(ctx context.Context, gaveUp, failed <-chan error, onReady func()) error {
	for settled := s.provers.Settled(); ; {
		select {
		case <-ctx.Done():
			return nil
		case err := <-gaveUp:
			return err
		case err := <-failed:
			return fmt.Errorf("serving: %w", err)
		case <-s.host.reloads:
			go s.reload(context.Background()) //nolint:errcheck // it logs its error
		case <-settled:
			settled = nil
			s.publishHealth()
			s.notify(systemd.SdNotifyReady)
			if onReady != nil {
				go onReady()
			}
		}
	}
}

// drain returns when no job is left. It takes PoSts until then, since a node cannot ask for
// those later. After daemon.drain_timeout it cancels the other kinds, and after overtime all.
func (s *service) drain(gaveUp <-chan error) error {
	grace := s.settings().DrainTimeout
	s.log.Info("draining", "jobs", len(s.jobs.Unfinished()), "limit", grace)
	defer time.AfterFunc(grace, func() { s.jobs.Stop(jobs.WindowPoSt) }).Stop()
	defer s.jobs.Stop(jobs.Classes)
	select {
	case err := <-gaveUp:
		s.jobs.Fail(err) // before they are cancelled
		return err
	case <-s.gate.Drain(jobs.WindowPoSt):
	case <-time.After(grace + overtime):
	}
	return nil
}

// keepBeating takes the locks that every call needs, so a front that is stuck falls silent.
func (s *service) keepBeating(ctx context.Context) {
	for {
		s.publishHealth()
		s.gate.Load()
		s.jobs.Unfinished()
		s.host.alive()
		if !wait.Sleep(ctx, beat) {
			return
		}
	}
}
