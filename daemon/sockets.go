package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"math"
	"net"
	"net/http"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/daemon/internal/listen"
	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/cuzk/endpoint"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
)

const (
	// handshakeTimeout is the time that a new connection has to say what it wants.
	handshakeTimeout = 30 * time.Second
	// A connection that is silent for pingAfter is pinged, and closed if it does not
	// answer. So the calls of a client whose machine has died are cancelled.
	pingAfter = 30 * time.Second
	// spareStreams is how many calls a connection may make at once beyond one for
	// each job, so that waiting seal calls never leave a PoSt without a stream.
	spareStreams = 1000
	// answerTime is the time that the last answers get to leave at shutdown.
	answerTime = 2 * time.Second
)

// sockets are the daemon's listeners. status is nil if HTTP is off.
type sockets struct{ grpc, status net.Listener }

func openSockets(c *config.Config, log *slog.Logger) (sockets, error) {
	var secure *tls.Config
	var err error
	if c.TLS.Enabled() {
		if secure, err = endpoint.MutualTLS(c.TLS.Cert, c.TLS.Key, c.TLS.ClientCA); err != nil {
			return sockets{}, err
		}
	}
	var s sockets
	if s.grpc, err = listen.Open(c.Listen, c.SocketMode); err != nil {
		return sockets{}, err
	}
	if !c.StatusListen.IsZero() {
		if s.status, err = listen.Open(c.StatusListen, c.SocketMode); err != nil {
			return sockets{}, errors.Join(err, s.grpc.Close())
		}
	}
	s.announce(c, log)
	s.grpc = listen.AllowList(c.Allow).Filter(s.grpc, func(peer string) {
		log.Warn("closed a connection from an address that is not in daemon.allow", "peer", peer)
	})
	if secure != nil {
		s.grpc = tls.NewListener(s.grpc, secure)
	}
	return s, nil
}

func (s sockets) announce(c *config.Config, log *slog.Logger) {
	log.Info("listening for gRPC", "address", listen.Address(s.grpc).String(), "tls", c.TLS.Enabled())
	if !listen.IsLocal(s.grpc.Addr()) && len(c.Allow) == 0 && !c.TLS.Enabled() {
		log.Warn("anyone who can reach the gRPC port can use the cards and cancel jobs: set daemon.allow or [tls]")
	}
	if s.status == nil {
		return
	}
	log.Info("listening for HTTP", "address", listen.Address(s.status).String())
	if !listen.IsLocal(s.status.Addr()) && len(c.Allow) == 0 {
		log.Warn("anyone who can reach the HTTP port can read job and request ids: set daemon.allow")
	}
}

// close may be called after a server has closed the listeners.
func (s sockets) close() {
	_ = s.grpc.Close()
	if s.status != nil {
		_ = s.status.Close()
	}
}

// listenOn serves on the sockets until stop is called. A listener's failure
// arrives on failed.
func (s *service) listenOn(on sockets) (failed <-chan error, stop func()) {
	rpc := grpc.NewServer(grpc.MaxRecvMsgSize(math.MaxInt32)) // the gate applies the real limit
	pb.RegisterProvingEngineServer(rpc, s)
	grpc_health_v1.RegisterHealthServer(rpc, s.health)
	reflection.Register(rpc)

	ended := make(chan error, 2)
	var servers []*http.Server
	var serving sync.WaitGroup
	start := func(l net.Listener, server *http.Server) {
		server.ErrorLog = slog.NewLogLogger(s.log.Handler(), slog.LevelWarn)
		servers = append(servers, server)
		serving.Go(func() { ended <- server.Serve(l) })
	}
	start(on.grpc, &http.Server{
		Handler: s.gate.Guard(rpc), Protocols: onlyHTTP2(), ReadHeaderTimeout: handshakeTimeout,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: int(jobs.Classes)*s.config.MaxQueuedJobs + spareStreams,
			SendPingTimeout:      pingAfter,
		},
	})
	if on.status != nil {
		start(on.status, &http.Server{Handler: s.httpHandler(), ReadTimeout: handshakeTimeout, WriteTimeout: handshakeTimeout})
	}
	return ended, func() {
		ctx, cancel := context.WithTimeout(context.Background(), answerTime)
		defer cancel()
		for _, server := range servers {
			if server.Shutdown(ctx) != nil { // a health watch never ends by itself
				_ = server.Close()
			}
		}
		rpc.Stop()
		serving.Wait()
	}
}

func onlyHTTP2() *http.Protocols {
	var p http.Protocols
	p.SetHTTP2(true)
	p.SetUnencryptedHTTP2(true)
	return &p
}
