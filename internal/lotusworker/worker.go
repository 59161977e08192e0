// Package lotusworker makes the proofs of a stock lotus-miner, as one of its workers.
//
// It speaks Lotus's worker API, JSON-RPC over HTTP, and imports nothing of Lotus. It holds no
// sectors: a PoSt's vanilla proofs come from the Lotus processes that do.
package lotusworker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/filecoin-project/go-state-types/abi"

	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/sys/wait"
)

// A Prover makes the proofs, in this process or elsewhere.
type Prover interface {
	filecoin.API
	// Ready returns at once, with nil if a proof could start now.
	Ready(context.Context) error
	// Preload fails if the key is not usable.
	Preload(context.Context, filecoin.Kind, abi.SectorSize) (filecoin.KeyInfo, error)
}

// Config configures [Run]. Every field is required.
type Config struct {
	Prover Prover
	// FindMiner is called again while the miner is not running.
	FindMiner func() (Endpoint, error)
	// Listen is host:port. Without a host, it is this host's address as the miner sees it.
	Listen string
	// Tasks are some of [Tasks].
	Tasks []string
	// Jobs is how many proofs of each task Lotus may ask for at once.
	Jobs int
	// StateDir gets a folder for the miner, with the jobs that must outlast a restart.
	StateDir string
	Log      *slog.Logger
}

type timing struct {
	poll            time.Duration // between looks at the prover and the miner
	check           time.Duration // for the prover to say that it is ready, and the miner to take a job back
	missed          time.Duration // between two of Lotus's heartbeats, if one was lost
	drain           time.Duration // for the PoSts that are running at a stop
	winning, window postLimits
}

// A WinningPoSt is of no use after its epoch. A WindowPoSt has its deadline's 30 minutes and the
// ten before them, and Lotus asks for it again after a failure.
var defaultTiming = timing{
	poll: time.Second, check: 4 * time.Second, missed: 15 * time.Second, drain: 30 * time.Second,
	winning: postLimits{total: 30 * time.Second, outage: 3 * time.Second, silence: 10 * time.Second, lastSilence: 25 * time.Second},
	window:  postLimits{total: 40 * time.Minute, outage: time.Minute, silence: 2 * time.Minute},
}

type worker struct {
	Config
	identity
	timing timing
	miner  *miner
	roles  []*role
	wakeUp *wakeUp // nil without a role for WindowPoSt
	spool  *spool
	tokens tokenCache
	prover condition
	turn   sync.Mutex // see aloneAfter

	life    context.Context // of the jobs, which outlast the calls that start them
	running sync.WaitGroup
}

// Run serves the miner until ctx ends, and then returns nil. It waits for a miner or a prover
// that is away. It fails at the start if the miner refuses the token.
func Run(ctx context.Context, cfg Config) error { return run(ctx, cfg, defaultTiming) }

func run(ctx context.Context, cfg Config, t timing) error {
	w := &worker{Config: cfg, timing: t}
	w.prover.set(errStarting)
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	w.life = life
	defer func() {
		end()
		w.running.Wait()
		if w.spool != nil {
			w.spool.close()
		}
	}()
	w.running.Go(func() { w.watchProver(life) })

	if err := w.awaitMiner(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	defer w.miner.http.CloseIdleConnections()
	listener, address, err := w.listen()
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer listener.Close()
	for _, t := range tasks {
		if slices.Contains(w.Tasks, t.name) {
			r := newRole(t, address, w.Jobs)
			if w.roles = append(w.roles, r); t.kind == filecoin.WindowPoSt {
				w.wakeUp = newWakeUp(r, address)
			}
		}
	}
	if w.spool, err = openSpool(filepath.Join(w.StateDir, filepath.Base("/"+w.actor))); err != nil {
		return fmt.Errorf("%w; give this worker a folder with --state", err)
	}
	if err := w.resumeJobs(); err != nil {
		w.Log.Error("some jobs cannot be resumed: end them with `lotus-miner sealing abort`", "error", err)
	}
	w.running.Go(func() { w.loadKeys(life) })
	w.running.Go(func() { w.stayRegistered(life) })

	server, failed := w.newServer(), make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	w.stop(server)
	return err
}

// stop lets the running calls end. Jobs are left to the next run.
func (w *worker) stop(server *http.Server) {
	ctx, cancel := context.WithTimeout(w.life, w.timing.drain)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		server.Close()
	}
}

// loadKeys takes the keys in turn, so that a seal key's minutes delay no WinningPoSt's.
func (w *worker) loadKeys(ctx context.Context) {
	for _, r := range w.roles {
		tried := make(chan struct{})
		w.running.Go(func() { w.watchKey(ctx, r, sync.OnceFunc(func() { close(tried) })) })
		select {
		case <-tried:
		case <-ctx.Done():
			return
		}
	}
}

func (w *worker) awaitMiner(ctx context.Context) error {
	var contact condition
	for ; ctx.Err() == nil; wait.Sleep(ctx, w.timing.poll) {
		at, err := w.FindMiner()
		if err != nil && !errors.Is(err, errMinerStopped) {
			return err
		} else if err == nil {
			w.miner = newMiner(at)
			w.identity, err = w.miner.identify(ctx)
		}
		switch {
		case err == nil:
			w.Log.Info("found lotus-miner", "miner", at, "actor", w.actor, "sector_size", w.sectorSize.ShortString())
			return nil
		case errors.Is(err, errRefused):
			return fmt.Errorf("lotus-miner at %v does not take the token as an admin's; `lotus-miner auth api-info --perm admin` prints one", at)
		case contact.set(err) && ctx.Err() == nil:
			w.Log.Warn("waiting for lotus-miner", "error", err)
		}
	}
	return nil
}

// listen returns the address that the miner is to call.
func (w *worker) listen() (listener net.Listener, address string, err error) {
	host, port, err := net.SplitHostPort(w.Listen)
	if err != nil {
		return nil, "", err
	}
	if host == "" {
		host = w.route.String()
	}
	if listener, err = net.Listen("tcp", net.JoinHostPort(host, port)); err != nil {
		return nil, "", err
	}
	if net.ParseIP(host).IsUnspecified() {
		host = w.route.String()
	}
	return listener, net.JoinHostPort(host, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)), nil
}
