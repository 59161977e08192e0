package child

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/filecoin-project/go-state-types/abi"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/daemon/internal/link"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/trace/gauge"
)

// spareJobs is how many jobs the engine admits beyond the daemon's queues: warm-up proofs, and
// those of queues that a reload has just shortened.
const spareJobs = 10_000

// An Engine is all that the prover needs of the rest of kiln.
type Engine interface {
	// Prepare reads and validates a request, and keeps none of its bytes.
	Prepare(ctx context.Context, req *pb.SubmitProofRequest) (ProveFunc, error)
	// Preload loads a key and makes a proof with it on each card.
	Preload(ctx context.Context, circuit fil.Circuit) (alreadyLoaded bool, err error)
	Evict(ctx context.Context, circuit fil.Circuit) (freedBytes int64, wasLoaded bool, err error)
	Status() engine.Status
	// OutOfService is closed when no card is left.
	OutOfService() <-chan struct{}
	Close() error
}

// A ProveFunc makes a verified proof of a prepared request.
type ProveFunc func(ctx context.Context, job *Job) (jobs.Output, error)

// A Job is the Tag of its engine's job.
type Job struct {
	link.Job
	started func()
}

// Name is how the engine's log and the timeline name the job.
func (j *Job) Name() string {
	if j.RequestID == "" {
		return j.ID
	}
	return j.ID + "_" + j.RequestID
}

// An OpenFunc opens and tests the cards. ctx lasts as long as the prover.
type OpenFunc func(ctx context.Context, env Environment) (Engine, error)

// An Environment is what an Engine is opened with.
type Environment struct {
	Config  *config.Config
	Memory  config.MemoryPlan
	LeftOut link.LeftOut
	Log     *slog.Logger
	// Observe takes the engine's events, and Sense the cards' readings.
	Observe func(engine.Event)
	Sense   func(gauge.Reading)
}

// A Filecoin is the real Engine.
type Filecoin struct {
	*filecoin.Prover
	// checked holds a channel for each key that is checked ahead, which is closed at the end.
	checked map[fil.Circuit]chan struct{}
}

// OpenFilecoin is an OpenFunc that returns a Filecoin.
func OpenFilecoin(ctx context.Context, env Environment) (Engine, error) {
	c := env.Config
	cfg := c.Prover(env.Log)
	cfg.Engine.OnEvent, cfg.Engine.MemoryBudget, cfg.Engine.MaxJobs = env.Observe, env.Memory.Engine, c.MaxQueuedJobs+spareJobs
	cfg.Engine.SkipDevices = map[string]error{}
	for card, fault := range env.LeftOut {
		cfg.Engine.SkipDevices[card] = errors.New("under an earlier prover: " + fault)
	}
	p, err := filecoin.New(ctx, cfg)
	if errors.Is(err, engine.ErrNoDevice) {
		return nil, fmt.Errorf("%w; `kiln doctor` tells more", err)
	}
	if err != nil {
		return nil, err
	}
	go env.watchSensors(ctx, p.Status().Devices)
	return Filecoin{p, env.checkAhead(ctx)}, nil
}

// checkAhead hashes WindowPoSt's keys in the background, which takes minutes the first time. It
// does not load them, since on a host that only seals they would take VRAM for nothing.
func (env Environment) checkAhead(ctx context.Context) map[fil.Circuit]chan struct{} {
	checked := map[fil.Circuit]chan struct{}{}
	for _, circuit := range keysAhead(env.Config, fil.WindowPoSt) {
		done := make(chan struct{})
		checked[circuit] = done
		go func() {
			defer close(done)
			if err := env.checkKey(ctx, circuit); err != nil && ctx.Err() == nil {
				env.Log.Warn("a PoSt key in the folder cannot be used", "circuit", circuit.ID(), "error", err)
			}
		}()
	}
	return checked
}

// awaitCheck spares the engine hashing a file of which a part is already hashed.
func (p Filecoin) awaitCheck(ctx context.Context, circuit fil.Circuit) {
	if done, ok := p.checked[circuit]; ok {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}

// Prepare is Engine.Prepare.
func (p Filecoin) Prepare(ctx context.Context, req *pb.SubmitProofRequest) (ProveFunc, error) {
	t, err := filecoin.Parse(ctx, cuzk.Request(req))
	if err != nil {
		return nil, err
	}
	var priority *engine.Priority
	if req.GetPriority() == pb.Priority_LOW && !t.Proof.Kind.IsPoSt() {
		priority = new(engine.PriorityLow)
	}
	return func(ctx context.Context, job *Job) (jobs.Output, error) {
		p.awaitCheck(ctx, t.Proof.Circuit)
		validation := time.Since(job.Submitted)
		result, err := p.With(filecoin.CallOptions{ID: job.Name(), Tag: job, Priority: priority, Due: job.Due}).Prove(ctx, t)
		return jobs.Output{
			Proof: result.Proof, PublishedKey: result.Published, QueueWait: validation + result.Queue,
			KeyLoad: result.KeyLoad, Synthesis: result.Synthesis, Compute: result.Compute,
		}, withRemedy(err)
	}, nil
}

// Preload is Engine.Preload.
func (p Filecoin) Preload(ctx context.Context, circuit fil.Circuit) (bool, error) {
	p.awaitCheck(ctx, circuit)
	already, err := p.Load(ctx, circuit.Kind, abi.SectorSize(circuit.Size))
	if err == nil {
		_, err = p.Prover.Preload(ctx, circuit.Kind, abi.SectorSize(circuit.Size))
	}
	return already, withRemedy(err)
}

// Evict is Engine.Evict.
func (p Filecoin) Evict(ctx context.Context, circuit fil.Circuit) (int64, bool, error) {
	return p.Prover.Evict(ctx, circuit.Kind, abi.SectorSize(circuit.Size))
}

func withRemedy(err error) error {
	if errors.Is(err, filecoin.ErrUnpublishedKey) {
		return fmt.Errorf("%w with srs.allow_unpublished_keys or --allow-unpublished-keys", err)
	}
	return err
}
