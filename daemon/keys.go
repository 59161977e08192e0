package daemon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/kilnzk/kiln/daemon/internal/fallback"
	"github.com/kilnzk/kiln/daemon/internal/link"
	"github.com/kilnzk/kiln/daemon/internal/supervisor"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
)

// PreloadSRS loads the key where the jobs would go, since a node sends none until it has loaded.
func (s *service) PreloadSRS(ctx context.Context, req *pb.PreloadSrsRequest) (*pb.PreloadSrsResponse, error) {
	covering := func(lacksRoom bool) *fallback.Daemon {
		if len(metadata.ValueFromIncomingContext(ctx, fallback.Header)) > 0 || !lacksRoom && s.currentState() != covered {
			return nil
		}
		return s.usableFallback()
	}
	peer := covering(false)
	if peer == nil {
		response, err := s.preloadHere(ctx, req.GetCircuitId())
		if err == nil {
			return response, nil
		}
		if peer = covering(hasClass(err, engine.ErrOutOfMemory)); peer == nil { // the prover may have gone during the call
			return nil, err
		}
	}
	circuit, err := parseCircuit(req.GetCircuitId())
	if err != nil {
		return nil, err
	}
	work, cancel := s.untilStopping(ctx)
	defer cancel()
	response, err := peer.Preload(work, circuit.ID())
	if err != nil {
		return nil, s.keyError(ctx, fmt.Errorf("this host has no prover or no room for the key, and at the fallback: %w", err))
	}
	return response, nil
}

// deadlyFor is how long a seal or SnapDeals key is refused after its preload kept ending the prover.
// A worker asks again and again, and each call would end five more. A PoSt cannot wait that long.
const deadlyFor = 30 * time.Minute

func (s *service) preloadHere(ctx context.Context, id string) (*pb.PreloadSrsResponse, error) {
	circuit, err := parseCircuit(id)
	if err != nil {
		return nil, err
	}
	if at, ok := s.deadly.Load(circuit); ok && time.Since(at.(time.Time)) < deadlyFor {
		return nil, cuzk.Status(fmt.Errorf("%w: %s is not loaded again before %s, or a reload; the daemon's log says why the provers ended",
			cuzk.ErrKillsProver, circuit.ID(), at.(time.Time).Add(deadlyFor).Format(time.RFC3339)))
	}
	response, err := callOnKey(ctx, s, id, link.Prover.Preload)
	if err != nil && !circuit.Kind.IsPoSt() && hasClass(err, cuzk.ErrKillsProver) {
		s.deadly.Store(circuit, time.Now())
	}
	return response, err
}

// hasClass is errors.Is for a gRPC error.
func hasClass(err, class error) bool {
	return errors.Is(cuzk.CallError(status.Convert(err), nil), class)
}

func (s *service) EvictSRS(ctx context.Context, req *pb.EvictSrsRequest) (*pb.EvictSrsResponse, error) {
	return callOnKey(ctx, s, req.GetCircuitId(), link.Prover.Evict)
}

// callOnKey makes a call that loads or frees a key, and returns its gRPC error. It outlasts a
// restart of the prover but not an outage, since a node may be starting and have a fallback to use.
// A daemon that is stopping ends or refuses it: no later job would gain, and the draining ones
// need the cards.
func callOnKey[T any](ctx context.Context, s *service, id string, call func(link.Prover, context.Context, string) (*T, error)) (*T, error) {
	circuit, err := parseCircuit(id)
	if err != nil {
		return nil, err
	}
	work, cancel := s.untilStopping(ctx)
	defer cancel()
	var response *T
	err = s.provers.Call(work, func(p link.Prover) (err error) {
		response, err = call(p, work, circuit.ID())
		return err
	})
	if err != nil {
		return nil, s.keyError(ctx, err)
	}
	return response, nil
}

func (s *service) keyError(ctx context.Context, err error) error {
	if s.stopping.Err() != nil {
		return status.Error(codes.Unavailable, "the daemon is stopping, and loads and evicts no keys")
	}
	return rpcError(ctx, err)
}

// untilStopping returns a context that also ends when the daemon begins to stop.
func (s *service) untilStopping(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if s.stopping.Err() != nil {
		cancel(supervisor.ErrStopping)
	}
	forget := context.AfterFunc(s.stopping, func() { cancel(supervisor.ErrStopping) })
	return ctx, func() {
		forget()
		cancel(nil)
	}
}

func parseCircuit(id string) (fil.Circuit, error) {
	const longest = 64 // keeps the error, which quotes the id, short
	circuit, err := fil.ParseCircuit(id[:min(len(id), longest)])
	if err != nil {
		return circuit, status.Error(codes.InvalidArgument, err.Error())
	}
	return circuit, nil
}

func rpcError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return status.FromContextError(ctx.Err()).Err()
	}
	return cuzk.Status(err)
}
