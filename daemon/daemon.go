// Package daemon serves Filecoin proofs over the cuzk.v1 gRPC protocol, which Curio
// speaks, with Prometheus metrics and a status page over HTTP.
//
// [Run] serves from the caller's process. [Supervise] proves in a child process, which it replaces
// when that fails, as `kiln daemon` does. Package client calls either from Go.
//
// proving.proto, beside this file, defines the service, and docs/daemon.md lists
// the configuration keys.
package daemon

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/kilnzk/kiln/daemon/internal/child"
)

// Options say how to run a daemon. The zero value serves a local socket with the
// default configuration, and logs nothing.
type Options struct {
	// ConfigFile is the path of a TOML file, such as cuzk's. It may be empty.
	ConfigFile string
	// Settings override the file. They map keys such as "daemon.listen" to values,
	// with commas between the items of a list.
	Settings map[string]string
	// Log receives the log and the TIMELINE lines, one write at a time. The daemon does
	// not wait for it: what exceeds a queue of 4 MiB is dropped and counted. Run gives it a
	// second to catch up before returning.
	Log io.Writer
	// OnLogger, if set, is given the logger that writes to Log, before anything is served. A
	// program can send its other lines there, as with slog.SetDefault.
	OnLogger func(*slog.Logger)
	// Ready, if set, is called on a goroutine of its own when every preloaded circuit has
	// made a proof on every card. Requests are served before then too. Under [Supervise] with
	// daemon.fallback, it is also called if the first prover fails, or its key folder hangs.
	Ready func()
}

// Run serves until ctx is done. It then takes no new jobs but PoSts, gives the others
// the configured time to finish, and returns nil. It proves in this process.
//
// It returns an error if it cannot start, if a preloaded circuit cannot be proved,
// or if no card is left in service. After the last, the process should exit, since
// only a new one gets a new CUDA context.
func Run(ctx context.Context, opts Options) error {
	return run(ctx, opts, inProcess(child.OpenFilecoin))
}

// Supervise is [Run] as `kiln daemon` does it, for a program that is nothing else. It proves in a
// child process: this program, which must call [RunProver] when it is started with proverArgs.
// If that dies, hangs or loses the last card that a job fits, another takes its jobs. A reload
// starts the file that is then installed under this program's name.
//
// Supervise takes SIGHUP as a reload. Under systemd it reports that it is ready and alive, and
// keeps its sockets there through a restart. It may be called once.
func Supervise(ctx context.Context, opts Options, proverArgs ...string) error {
	reloads := make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGHUP) // never undone, or one could end the process as it exits
	h, err := ownProcess(proverArgs, reloads)
	if err != nil {
		return err
	}
	return run(ctx, opts, h)
}

// RunProver is the child process of [Supervise]. It returns when its front has no more use for it.
func RunProver() error { return runProver(child.OpenFilecoin) }

func runProver(open child.OpenFunc) error {
	conn, err := net.FileConn(os.Stdin)
	if err != nil {
		return fmt.Errorf("only a daemon can start its prover: %w", err)
	}
	// A signal to the whole service is for the front, whose drain needs the prover.
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	// Linux names a process after its file, which here is a descriptor's number.
	_ = os.WriteFile("/proc/self/comm", []byte(filepath.Base(os.Args[0])+"-prover"), 0)
	return child.Serve(conn, os.Stderr, open)
}

func run(ctx context.Context, opts Options, h host) error {
	s, err := newService(opts, h)
	if s == nil {
		return err
	}
	defer s.close()
	if err == nil {
		err = s.listenAndServe(ctx, opts.Ready)
	}
	if err != nil && s.logJSON {
		s.log.Error("exiting", "error", err)
		return loggedError{err}
	}
	return err
}

func (s *service) listenAndServe(ctx context.Context, onReady func()) error {
	on, err := s.openSockets()
	if err != nil {
		return err
	}
	defer on.close()
	return s.serve(ctx, on, onReady)
}

// A loggedError is one that a JSON log already holds. The command looks for its Logged
// method, and then adds no plain line to that log.
type loggedError struct{ error }

func (e loggedError) Unwrap() error { return e.error }
func (loggedError) Logged()         {}
