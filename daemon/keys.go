package daemon

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
)

func (s *service) PreloadSRS(ctx context.Context, req *pb.PreloadSrsRequest) (*pb.PreloadSrsResponse, error) {
	circuit, err := parseCircuit(req.GetCircuitId())
	if err != nil {
		return nil, err
	}
	start, already := time.Now(), false
	err = s.untilStopping(ctx, func(ctx context.Context) (err error) {
		already, err = s.preload(ctx, circuit)
		return err
	})
	if err != nil {
		return nil, err
	}
	return &pb.PreloadSrsResponse{AlreadyLoaded: already, LoadTimeMs: millis(time.Since(start))}, nil
}

func (s *service) preload(ctx context.Context, circuit fil.Circuit) (already bool, err error) {
	start := time.Now()
	if already, err = s.prover.Preload(ctx, circuit); err == nil {
		s.log.Info("warm-up proof verified on each card", "circuit", circuit.ID(), "took", time.Since(start).Round(time.Millisecond))
	}
	return already, err
}

func (s *service) EvictSRS(ctx context.Context, req *pb.EvictSrsRequest) (*pb.EvictSrsResponse, error) {
	circuit, err := parseCircuit(req.GetCircuitId())
	if err != nil {
		return nil, err
	}
	freed, wasLoaded := int64(0), false
	err = s.untilStopping(ctx, func(ctx context.Context) (err error) {
		freed, wasLoaded, err = s.prover.Evict(ctx, circuit)
		return err
	})
	if err != nil {
		return nil, err
	}
	return &pb.EvictSrsResponse{WasLoaded: wasLoaded, FreedBytes: uint64(freed)}, nil
}

// untilStopping runs a call that loads or frees a key, and returns its gRPC error. A daemon that
// is stopping ends or refuses it: no later job would gain, and the draining ones need the cards.
func (s *service) untilStopping(ctx context.Context, call func(context.Context) error) error {
	if s.stopping.Err() == nil {
		work, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.stopping, cancel)()
		if err := call(work); err == nil {
			return nil
		} else if s.stopping.Err() == nil {
			return rpcError(ctx, err)
		}
	}
	return status.Error(codes.Unavailable, "the daemon is stopping, and loads and evicts no keys")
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
