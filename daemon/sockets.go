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

	"github.com/kilnzk/kiln/daemon/internal/link"
	"github.com/kilnzk/kiln/daemon/internal/listen"
	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
)

const (
	// handshakeTimeout is the time that a new connection has to say what it wants.
	handshakeTimeout = 30 * time.Second
	// A connection that is silent for pingAfter is pinged, and closed if it does not
	// answer. So the calls of a client whose machine has died are cancelled.
	pingAfter = 30 * time.Second
	// maxStreams is more calls than the largest queues and their waiting calls have together, so
	// that seal calls never leave a PoSt on their connection without a stream.
	maxStreams = 1 << 15
	// goAwayTime lets clients learn that their connection is closing before the waiting calls
	// are refused. Their next tries then go to the next daemon, and are not spent on this one.
	goAwayTime = 100 * time.Millisecond
	// answerTime is the time that the last answers get to leave at shutdown.
	answerTime = 2 * time.Second
)

// sockets are the daemon's listeners. status is nil if HTTP is off.
type sockets struct{ grpc, status net.Listener }

func (s *service) openSockets() (on sockets, err error) {
	c := s.settings()
	open := s.host.sockets(c.Fixed, s.log)
	if on.grpc, err = open(c.Listen, c.SocketMode); err != nil {
		return sockets{}, err
	}
	if !c.StatusListen.IsZero() {
		if on.status, err = open(c.StatusListen, c.SocketMode); err != nil {
			return sockets{}, errors.Join(err, on.grpc.Close())
		}
	}
	on.announce(c.Settings, s.log)
	on.grpc = listen.Filter(on.grpc, func() listen.AllowList { return s.settings().Allow }, func(peer string) {
		s.log.Warn("closed a connection from an address that is not in daemon.allow", "peer", peer)
	})
	if c.TLS {
		on.grpc = tls.NewListener(on.grpc, &tls.Config{
			GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.settings().secure, nil },
		})
	}
	return on, nil
}

func (s sockets) announce(c link.Settings, log *slog.Logger) {
	log.Info("listening for gRPC", "address", listen.Address(s.grpc).String(), "tls", c.TLS)
	if !listen.IsLocal(s.grpc.Addr()) && len(c.Allow) == 0 && !c.TLS {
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
	rpc := grpc.NewServer()
	pb.RegisterProvingEngineServer(rpc, s)
	grpc_health_v1.RegisterHealthServer(rpc, healthService{s.health, s.publishHealth})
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
		Handler: s.clients.count(s.gate.Guard(rpc, peerOf)), ConnContext: s.clients.connected, ConnState: s.clients.changed,
		Protocols: onlyHTTP2(), ReadHeaderTimeout: handshakeTimeout,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxStreams, SendPingTimeout: pingAfter,
			// A call that waits for room fills its stream's window. It must not fill the
			// connection's, which it shares with more urgent calls.
			MaxReceiveBufferPerStream: config.WaitingCallBytes, MaxReceiveBufferPerConnection: math.MaxInt32,
		},
	})
	if on.status != nil {
		start(on.status, &http.Server{Handler: s.httpHandler(), ReadTimeout: handshakeTimeout, WriteTimeout: handshakeTimeout})
	}
	return ended, func() {
		ctx, cancel := context.WithTimeout(context.Background(), answerTime)
		defer cancel()
		defer s.gate.Close()
		defer time.AfterFunc(goAwayTime, s.gate.Close).Stop()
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
