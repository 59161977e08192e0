package daemon

import (
	"context"
	"errors"

	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/kilnzk/kiln/daemon/internal/fallback"
	"github.com/kilnzk/kiln/daemon/internal/supervisor"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
)

// A state says what becomes of a call. docs/daemon.md has the table.
type state string

const (
	starting  state = "starting"
	ready     state = "ready" // through the short gap of a restart too
	covered   state = "fallback"
	down      state = "down"
	draining  state = "draining"
	unhealthy state = "unhealthy"
)

// serves reports whether a node should send its work here.
func (st state) serves() bool { return st == ready || st == covered }

func (s *service) currentState() state {
	switch stopped, provers := context.Cause(s.stopping), s.provers.State(); {
	case errors.Is(stopped, supervisor.ErrStopping):
		return draining
	case stopped != nil:
		return unhealthy
	case provers.Down && s.usableFallback() != nil:
		return covered
	case provers.Down && (provers.Ready || provers.Restarts > 0):
		return down
	case provers.Ready:
		return ready
	}
	return starting
}

func (s *service) publishHealth() {
	s.publishing.Lock() // or an older state could be published last
	defer s.publishing.Unlock()
	set := func(service string, serving bool) {
		status := grpc_health_v1.HealthCheckResponse_NOT_SERVING
		if serving {
			status = grpc_health_v1.HealthCheckResponse_SERVING
		}
		s.health.SetServingStatus(service, status)
	}
	serves := s.currentState().serves()
	set("", serves)
	set(pb.ProvingEngine_ServiceDesc.ServiceName, serves)
	set(fallback.OwnProver, s.stopping.Err() == nil && s.provers.State().PID != 0)
}

// A healthService answers a check with the state of that moment, and not of the last beat.
type healthService struct {
	*health.Server
	publish func()
}

func (h healthService) Check(ctx context.Context, req *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	h.publish()
	return h.Server.Check(ctx, req)
}
