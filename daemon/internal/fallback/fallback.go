// Package fallback is the client of the daemon that proves while this one cannot.
//
// A forwarded call is marked, and a daemon never forwards a marked call. So a job makes one
// hop at most, however the daemons name each other.
package fallback

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/metadata"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/daemon/internal/link"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/cuzk/client"
	"github.com/kilnzk/kiln/internal/cuzk/endpoint"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/sys/wait"
)

const (
	// Header marks a forwarded call, which is answered with Details.
	Header = "kiln-forwarded"
	// OwnProver is the service under which a daemon's gRPC health says whether it can prove
	// by itself. Its other services count its fallback too.
	OwnProver = "kiln.Prover"

	checkInterval = time.Second
	checkTime     = 5 * time.Second
)

var errClosed = errors.New("a reload has replaced the connection")

// A Daemon is a fallback. It is safe for concurrent use.
type Daemon struct {
	Address endpoint.Address

	conn  *client.Client
	fault atomic.Pointer[error]
	open  context.Context // ends with Close
	close context.CancelFunc
}

// Dial connects in the background, and checks the daemon's health until Close. So a mistyped
// address is in the log long before it is needed. With a nil secure it speaks plaintext.
func Dial(address endpoint.Address, secure *tls.Config, log *slog.Logger) (*Daemon, error) {
	conn, err := client.Dial(address, secure)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	d := &Daemon{Address: address, conn: conn, open: ctx, close: cancel}
	d.fault.Store(new(errors.New("it has not answered yet")))
	go d.watch(ctx, log.With("fallback", address.String()))
	return d, nil
}

// Close ends the calls in flight.
func (d *Daemon) Close() {
	d.close()
	_ = d.conn.Close() // fails only if it is closed already
}

// Fault returns why the daemon could not prove when it was last asked, or nil.
func (d *Daemon) Fault() error { return *d.fault.Load() }

func (d *Daemon) watch(ctx context.Context, log *slog.Logger) {
	for first := true; ; first = false {
		fault := d.check(ctx)
		if ctx.Err() != nil {
			return
		}
		switch before := *d.fault.Swap(&fault); {
		case fault == nil && before != nil:
			log.Info("the fallback can prove")
		case fault != nil && (before == nil || first):
			log.Warn("the fallback cannot prove", "reason", fault)
		}
		wait.Sleep(ctx, checkInterval)
	}
}

func (d *Daemon) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, checkTime)
	defer cancel()
	err := d.conn.Serving(ctx, OwnProver)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errors.ErrUnsupported) {
		return errors.New("it is cuzk, or a kiln too old to be a fallback")
	}
	return err
}

// IsPassing reports whether a call that failed with err may succeed later, if need be with the
// Daemon that has replaced this one.
func IsPassing(err error) bool {
	return errors.Is(err, client.ErrUnavailable) || errors.Is(err, engine.ErrOverloaded) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, errClosed)
}

// Preload has the daemon load a key, unless it has it: a node may ask at each heartbeat, which a
// warm-up proof would outlast.
func (d *Daemon) Preload(ctx context.Context, circuit string) (*pb.PreloadSrsResponse, error) {
	status, err := d.conn.Status(ctx)
	if err != nil {
		return nil, err
	}
	for _, key := range status.GetLoadedSrs() {
		if key.GetCircuitId() == circuit {
			return &pb.PreloadSrsResponse{AlreadyLoaded: true}, nil
		}
	}
	return d.conn.PreloadKey(metadata.AppendToOutgoingContext(ctx, Header, "1"), circuit)
}

// Prove has the daemon make and verify the proof of an encoded SubmitProofRequest.
func (d *Daemon) Prove(ctx context.Context, job link.Job, request io.Reader) (jobs.Output, error) {
	message := make([]byte, job.Size)
	if _, err := io.ReadFull(request, message); err != nil {
		return jobs.Output{}, err
	}
	req, err := cuzk.DecodeRequest(message)
	if err != nil {
		return jobs.Output{}, err
	}
	if time.Until(job.Due) > 0 { // the job may have outlasted its first caller
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, job.Due)
		defer cancel()
	}
	response, err := d.conn.Send(metadata.AppendToOutgoingContext(ctx, Header, "1"), req)
	result, details := response.GetResult(), response.GetDetails()
	switch {
	case err != nil && d.open.Err() != nil:
		return jobs.Output{}, errClosed
	case err != nil:
		return jobs.Output{}, err
	case details == nil: // cuzk does not verify its PoSts
		return jobs.Output{}, errors.New("the fallback is not a kiln daemon")
	}
	millis := func(n uint64) time.Duration { return time.Duration(n) * time.Millisecond }
	return jobs.Output{
		Proof: result.GetProof(), PublishedKey: details.GetPublishedKey(), ByFallback: true, QueueWait: millis(result.GetQueueWaitMs()),
		KeyLoad: millis(result.GetSrsLoadMs()), Synthesis: millis(result.GetSynthesisMs()), Compute: millis(result.GetGpuComputeMs()),
	}, nil
}
