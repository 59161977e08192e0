// Package child is the daemon's prover: the half that owns CUDA and the engine. It keeps
// nothing that matters, so the front may end it at any moment and start another.
package child

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/daemon/internal/link"
	"github.com/kilnzk/kiln/daemon/internal/logs"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/sys/relay"
	"github.com/kilnzk/kiln/internal/sys/version"
	"github.com/kilnzk/kiln/internal/sys/wait"
	"github.com/kilnzk/kiln/internal/trace/timeline"
)

const (
	// decoders is the number of a class's requests that are decoded at once. Decoding takes
	// several times a request's size, which this keeps bounded.
	decoders = 2
	// chartLength is the period that the status page's waterfall shows.
	chartLength = 2 * time.Minute
)

// A prover is a link.Prover.
type prover struct {
	alive    context.Context // ends with the link
	out      *relay.Writer
	open     OpenFunc
	decoding [jobs.Classes]*semaphore.Weighted
	stages   stageTimes
	sensors  cardSensors

	// opening is held while Configure and Open set what follows.
	opening      sync.Mutex
	env          Environment
	timeline     *timeline.Recorder
	engine       Engine
	opened       atomic.Bool
	earlierCards []int64 // see link.Setup
}

// Serve is a prover for the front at the other end of conn, until that closes. It logs to log.
func Serve(conn net.Conn, log io.Writer, open OpenFunc) error {
	alive, end := context.WithCancel(context.Background())
	p := &prover{alive: alive, out: relay.NewWriter(log), open: open, stages: newStageTimes()}
	defer p.out.Settle()
	for class := range p.decoding {
		p.decoding[class] = semaphore.NewWeighted(decoders)
	}
	link.Serve(conn, p)
	end()
	p.opening.Lock()
	defer p.opening.Unlock()
	if p.engine == nil {
		return nil
	}
	return p.engine.Close()
}

func (p *prover) Configure(ctx context.Context, setup link.Setup) (link.Plan, error) {
	if setup.Protocol != link.Protocol {
		return link.Plan{}, fmt.Errorf("kiln %s cannot prove for the running front, whose protocol is %d and not %d: restart the daemon to change both",
			version.String(), setup.Protocol, link.Protocol)
	}
	c, memory, err := readSetup(setup)
	if err != nil {
		return link.Plan{}, err
	}
	p.opening.Lock()
	defer p.opening.Unlock()
	p.env = Environment{Config: c, Memory: memory, Log: logs.New(p.out, c.LogLevel, c.LogJSON), Observe: p.observe, Sense: p.sense}
	p.earlierCards = setup.Cards
	env := p.env
	preloads, err := wait.For(ctx, func() ([]link.Preload, error) { return env.surveyKeys(setup), nil }, nil)
	if err != nil {
		return link.Plan{}, err
	}
	if setup.Replacing {
		if err := p.env.checkKeys(ctx, setup.Loaded); err != nil {
			return link.Plan{}, err
		}
	}
	return newPlan(c, memory, preloads), nil
}

func (p *prover) Open(_ context.Context, leftOut link.LeftOut) (link.Report, error) {
	p.opening.Lock()
	defer p.opening.Unlock()
	if err := p.alive.Err(); err != nil {
		return link.Report{}, err
	}
	p.timeline = timeline.NewRecorder(timeline.Options{Title: "kiln daemon", Keep: chartLength, Lines: timelineLines(p.env.Config, p.out)})
	p.env.LeftOut = leftOut
	opened, err := p.open(p.alive, p.env)
	if errors.Is(err, engine.ErrNoDevice) {
		return link.Report{Fault: link.FailureOf(err), LeftOut: afterFailedOpen(leftOut, err)}, nil
	}
	if err != nil {
		return link.Report{}, err
	}
	p.engine = opened
	p.opened.Store(true)
	return p.report(), nil
}

// timelineLines returns nil if the TIMELINE lines are off.
func timelineLines(c *config.Config, out io.Writer) io.Writer {
	if !c.Timeline {
		return nil
	}
	return logs.Lines(out, c.LogJSON)
}

func (p *prover) Prove(ctx context.Context, job link.Job, request io.Reader, started func()) (jobs.Output, error) {
	var output jobs.Output
	prove, err := p.prepare(ctx, job, request)
	if err == nil {
		output, err = prove(ctx, &Job{job, started})
	}
	return output, p.blame(ctx, p.noteLargerCard(job.Kind, err))
}

func (p *prover) prepare(ctx context.Context, job link.Job, request io.Reader) (ProveFunc, error) {
	turn := p.decoding[jobs.ClassOf(job.Kind)]
	if err := turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer turn.Release(1)
	message := make([]byte, job.Size)
	if _, err := io.ReadFull(request, message); err != nil {
		return nil, err
	}
	req, err := cuzk.DecodeRequest(message)
	if err != nil {
		return nil, err
	}
	return p.engine.Prepare(ctx, req)
}

// blame passes on the error of a call, unless the cause is that no card is left. Such a call
// is not answered: the front ends this prover, and makes it again of the next.
func (p *prover) blame(ctx context.Context, err error) error {
	if err != nil && p.isOutOfService() {
		<-ctx.Done()
	}
	return err
}

// noteLargerCard adds link.ErrNeedsCard to a lack of VRAM, if a card that the kind may use is out of
// service, or has gone, and is larger than those left. One whose size is not known may be.
func (p *prover) noteLargerCard(kind fil.Kind, err error) error {
	if !errors.Is(err, device.ErrNoRoom) {
		return err
	}
	cards := p.engine.Status().Devices
	if len(cards) < len(p.earlierCards) {
		largest := slices.Max(p.earlierCards)
		if !slices.ContainsFunc(cards, func(card engine.DeviceStatus) bool { return card.TotalMemory >= largest }) {
			cards = append(slices.Clip(cards), engine.DeviceStatus{TotalMemory: largest, Fault: engine.ErrNoDevice})
		}
	}
	var left, out int64
	for _, card := range cards {
		size := min(cmp.Or(card.TotalMemory, math.MaxInt64), cmp.Or(p.env.Config.VRAMLimit, math.MaxInt64))
		switch {
		case card.SetAside && !kind.IsPoSt():
		case card.Fault == nil:
			left = max(left, size)
		default:
			out = max(out, size)
		}
	}
	if out <= left {
		return err
	}
	return fmt.Errorf("%w; %w", err, link.ErrNeedsCard)
}

func (p *prover) isOutOfService() bool {
	p.engine.Status() // which waits until the engine has finished the step that failed a job
	select {
	case <-p.engine.OutOfService():
		return true
	default:
		return false
	}
}

func (p *prover) Preload(ctx context.Context, id string) (*pb.PreloadSrsResponse, error) {
	circuit, err := fil.ParseCircuit(id)
	if err != nil {
		return nil, err
	}
	start := time.Now()
	already, err := p.engine.Preload(ctx, circuit)
	if err != nil {
		return nil, p.blame(ctx, p.noteLargerCard(circuit.Kind, err))
	}
	p.env.Log.Info("warm-up proof verified on each card", "circuit", id, "took", time.Since(start).Round(time.Millisecond))
	return &pb.PreloadSrsResponse{AlreadyLoaded: already, LoadTimeMs: uint64(time.Since(start).Milliseconds())}, nil
}

func (p *prover) Evict(ctx context.Context, id string) (*pb.EvictSrsResponse, error) {
	circuit, err := fil.ParseCircuit(id)
	if err != nil {
		return nil, err
	}
	freed, wasLoaded, err := p.engine.Evict(ctx, circuit)
	return &pb.EvictSrsResponse{WasLoaded: wasLoaded, FreedBytes: uint64(freed)}, p.blame(ctx, err)
}
