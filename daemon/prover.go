package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/filecoin-project/go-state-types/abi"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
)

// warmUpJobs is how many jobs the engine admits beyond the daemon's queues.
const warmUpJobs = 1024

// A prover is all that the service needs of the rest of kiln.
type prover interface {
	// Prepare reads and validates a request, and keeps none of its bytes.
	Prepare(ctx context.Context, req *pb.SubmitProofRequest) (proveFunc, error)
	// Preload loads a key and makes a proof with it on each card.
	Preload(ctx context.Context, circuit fil.Circuit) (alreadyLoaded bool, err error)
	Evict(ctx context.Context, circuit fil.Circuit) (freedBytes int64, wasLoaded bool, err error)
	Status() engine.Status
	// OutOfService is closed when no card is left.
	OutOfService() <-chan struct{}
	Close() error
}

// A proveFunc makes a verified proof of a prepared request. due may be zero.
type proveFunc func(ctx context.Context, job *jobs.Job, due time.Time) (jobs.Output, error)

// A filecoinProver is the real prover.
type filecoinProver struct {
	*filecoin.Prover
}

// openProver opens and tests the cards. The engine's events go to the service.
func (s *service) openProver(ctx context.Context) (prover, error) {
	c := s.config
	cfg := c.Prover(s.log)
	cfg.Engine.OnEvent, cfg.Engine.MemoryBudget, cfg.Engine.MaxJobs = s.observe, s.plan.Engine, c.MaxQueuedJobs+warmUpJobs
	p, err := filecoin.New(ctx, cfg)
	if errors.Is(err, engine.ErrNoDevice) {
		return nil, fmt.Errorf("%w\n`kiln doctor` tells more, and --backend cpu serves without a card", err)
	}
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(c.KeyDir + "/"); err != nil { // the slash asks for a folder
		s.log.Warn("every job will fail for want of a key: set srs.param_cache", "error", err)
	}
	return filecoinProver{p}, nil
}

func (p filecoinProver) Prepare(ctx context.Context, req *pb.SubmitProofRequest) (proveFunc, error) {
	t, err := filecoin.Parse(ctx, cuzk.Request(req))
	if err != nil {
		return nil, err
	}
	var priority *engine.Priority
	if req.GetPriority() == pb.Priority_LOW && !t.Proof.Kind.IsPoSt() {
		priority = new(engine.PriorityLow)
	}
	return func(ctx context.Context, job *jobs.Job, due time.Time) (jobs.Output, error) {
		validation := time.Since(job.Submitted)
		result, err := p.With(filecoin.CallOptions{ID: displayName(job), Tag: job, Priority: priority, Due: due}).Prove(ctx, t)
		return jobs.Output{
			Proof: result.Proof, PublishedKey: result.Published, QueueWait: validation + result.Queue,
			KeyLoad: result.KeyLoad, Synthesis: result.Synthesis, Compute: result.Compute,
		}, withRemedy(err)
	}, nil
}

func (p filecoinProver) Preload(ctx context.Context, circuit fil.Circuit) (bool, error) {
	already, err := p.Load(ctx, circuit.Kind, abi.SectorSize(circuit.Size))
	if err == nil {
		_, err = p.Prover.Preload(ctx, circuit.Kind, abi.SectorSize(circuit.Size))
	}
	return already, withRemedy(err)
}

func (p filecoinProver) Evict(ctx context.Context, circuit fil.Circuit) (int64, bool, error) {
	return p.Prover.Evict(ctx, circuit.Kind, abi.SectorSize(circuit.Size))
}

func withRemedy(err error) error {
	if errors.Is(err, filecoin.ErrUnpublishedKey) {
		return fmt.Errorf("%w with srs.allow_unpublished_keys or --allow-unpublished-keys", err)
	}
	return err
}
