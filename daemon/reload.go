package daemon

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kilnzk/kiln/daemon/internal/link"
	"github.com/kilnzk/kiln/daemon/internal/logs"
	"github.com/kilnzk/kiln/daemon/internal/supervisor"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
)

// The results in kiln_reloads_total.
const reloadDone, reloadFailed = "done", "failed"

func (s *service) Reload(ctx context.Context, _ *pb.ReloadRequest) (*pb.ReloadResponse, error) {
	version, err := s.reload(ctx)
	if err != nil {
		return nil, status.Error(codes.FailedPrecondition, strings.ToValidUTF8(err.Error(), "?"))
	}
	return &pb.ReloadResponse{Version: version, ConfigFile: strings.ToValidUTF8(s.source.first.File, "?")}, nil
}

// reload returns the new prover's version.
func (s *service) reload(ctx context.Context) (string, error) {
	if !s.reloading.CompareAndSwap(false, true) {
		s.log.Warn("a reload is under way, so another is refused")
		return "", errors.New("another reload is under way; try again when that has ended")
	}
	defer s.reloading.Store(false)
	ctx, cancel := s.untilStopping(ctx)
	defer cancel()
	s.log.Info("reloading")
	plan, err := s.replaceProver(ctx)
	if err != nil {
		s.metrics.reloads.WithLabelValues(reloadFailed).Inc()
		s.log.Error("the reload failed; the old binary and settings go on", "error", err)
		return "", fmt.Errorf("the reload failed, and the old binary and settings go on: %w", err)
	}
	s.metrics.reloads.WithLabelValues(reloadDone).Inc()
	s.log.Info("reloaded", "version", plan.Version)
	return plan.Version, nil
}

func (s *service) replaceProver(ctx context.Context) (link.Plan, error) {
	now := s.settings()
	setup, err := s.source.again()
	if err != nil {
		return link.Plan{}, err
	}
	program, err := s.host.program(s.out, logs.Lines(s.out, now.LogJSON))
	if err != nil {
		return link.Plan{}, err
	}
	var next *settings
	wasDown := s.provers.State().Down
	plan, err := s.provers.Reload(ctx, supervisor.Release{Program: program, Setup: setup}, func(plan link.Plan) (err error) {
		if key := firstChange(now.Fixed, plan.Settings.Fixed); key != "" {
			return fmt.Errorf("%s has changed, which takes a restart of the daemon", key)
		}
		next, err = newSettings(plan.Settings)
		return err
	})
	switch {
	case err == nil:
		s.adopt(next, plan.Warnings)
		s.deadly.Clear()
	case wasDown && next != nil && next.Fallback != now.Fallback: // which is needed most when no prover can start
		only := &settings{Settings: now.Settings, secure: now.secure}
		only.Fallback = next.Fallback
		s.adopt(only, nil)
		err = fmt.Errorf("%w; as there was no prover before either, the new daemon.fallback is in force", err)
	}
	return plan, err
}

// firstChange returns the key of a setting that differs, or "".
func firstChange(a, b link.Fixed) string {
	switch {
	case a.Listen != b.Listen:
		return "daemon.listen"
	case a.StatusListen != b.StatusListen:
		return "daemon.status_listen"
	case a.SocketMode != b.SocketMode:
		return "daemon.socket_mode"
	case a.TLS != b.TLS:
		return "the use of [tls]"
	case a.LogJSON != b.LogJSON:
		return "logging.format"
	}
	return ""
}
