package doctor

import (
	"context"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/filecoin-project/go-state-types/abi"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/plain"
)

const (
	suspectCard = "Stop other programs on the card, and see what nvidia-smi and dmesg say. If it fails again, attach this report to a bug."
	reportIt    = "Attach this report to a bug."
)

// Try tests the cards and the keys by proving simulated sectors with them. Its report is for
// strangers: it reads no real input, and names no address, key folder or miner. It fails only
// if ctx ends.
func Try(ctx context.Context, opts Options) (*Report, error) {
	e := &examination{Report: Report{Version: reportVersion}, machine: thisMachine(), step: opts.Step, forStrangers: true}
	e.topic = "Build"
	e.ok("kiln %s, %s, %s/%s", opts.Build, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	var system unix.Utsname
	if unix.Uname(&system) == nil {
		e.ok("%s %s", unix.ByteSliceToString(system.Sysname[:]), unix.ByteSliceToString(system.Release[:]))
	}
	keyDir := ""
	opts.ConfigFile = absolute(opts.ConfigFile)
	if e.readConfig(opts) {
		e.config.KeyDir = absolute(e.config.KeyDir)
		keyDir = e.config.KeyDir
		canProve := len(e.checkCards()) > 0 || e.mayUseCPU()
		e.checkLimits()
		e.tryKeys(ctx, e.findKeys(ctx), canProve)
	}
	e.anonymise(keyDir, opts.ConfigFile)
	return &e.Report, ctx.Err()
}

// tryKeys takes the preloaded circuits, or else all that are usable.
func (e *examination) tryKeys(ctx context.Context, usable []fil.Circuit, canProve bool) {
	var p *filecoin.Prover
	if canProve {
		p = e.selfTest(ctx)
	}
	if p != nil {
		defer p.Close()
	}
	for _, c := range usable {
		if ctx.Err() != nil || !e.isPreloaded(c) {
			continue
		}
		if e.topic = c.ID(); e.checkDigest(ctx, c) && p != nil {
			e.prove(ctx, p, c)
		}
	}
}

func (e *examination) isPreloaded(c fil.Circuit) bool {
	return len(e.config.Preload) == 0 || slices.Contains(e.config.Preload, c)
}

// selfTest starts a prover, as the daemon would but with no card set aside, or returns nil.
func (e *examination) selfTest(ctx context.Context) *filecoin.Prover {
	e.topic = "Self-test"
	e.step("Testing the cards")
	cfg, start := e.config.Prover(nil), time.Now()
	cfg.Engine.UrgentDevices = nil
	p, err := filecoin.New(ctx, cfg)
	if err != nil {
		e.note(Problem, suspectCard, "%v", err)
		return nil
	}
	for _, d := range p.Status().Devices {
		switch {
		case d.Fault != nil:
			e.note(Problem, suspectCard, "%s: %v", where(d), d.Fault)
		case d.GPU:
			e.ok("%s passed; kernels: %s", where(d), d.Kernels)
		default:
			e.ok("no card was tested: the proofs below are the CPU's")
		}
	}
	e.ok("the engine started in %v", since(start))
	return p
}

func where(d engine.DeviceStatus) string {
	if !d.GPU {
		return "the CPU"
	}
	return plain.Sprintf("card %d (%s)", d.Ordinal, d.Name)
}

func since(start time.Time) time.Duration { return rounded(time.Since(start)) }

func rounded(d time.Duration) time.Duration { return d.Round(time.Millisecond) }

// checkDigest reads the whole of a published key.
func (e *examination) checkDigest(ctx context.Context, c fil.Circuit) (usable bool) {
	e.step("Hashing the " + c.String() + " key")
	start := time.Now()
	switch origin, err := params.Identify(ctx, e.keyPath(c), params.Afresh, nil); {
	case err == nil:
		e.ok("the key has the published digest; hashing took %v", since(start))
	case origin == "": // findKeys has told of the other origins
		e.note(Problem, e.mendRemedy(c), "%v", err)
		return false
	}
	return true
}

// prove makes a whole proof on each card in turn.
func (e *examination) prove(ctx context.Context, p *filecoin.Prover, c fil.Circuit) {
	e.step("Loading the " + c.String() + " key")
	start := time.Now()
	if _, err := p.Load(ctx, c.Kind, abi.SectorSize(c.Size)); err != nil {
		e.note(Problem, "Follow the message; `kiln doctor` shows the memory plan, and `kiln params check` the state of each file.", "%v", err)
		return
	}
	defer p.Evict(ctx, c.Kind, abi.SectorSize(c.Size)) //nolint:errcheck // a key that stays only leaves less memory to the next
	for _, k := range p.Status().Keys {
		e.ok("loaded in %v, in the %s form: %s of VRAM, %s of RAM, %s streamed for a lone partition",
			since(start), k.Form, bytesize.Format(k.DeviceBytes), bytesize.Format(k.HostBytes), bytesize.Format(k.StreamedBytes))
	}
	e.step("Proving a simulated " + c.String())
	t, err := simulate.Task(ctx, simulate.Spec{Proof: c.Usual(), Sectors: 1})
	if err != nil {
		e.note(Problem, reportIt, "%v", err)
		return
	}
	for i, d := range p.Status().Devices {
		if d.Fault != nil {
			continue
		}
		job := p.Job(t)
		job.Device = &d.Ordinal
		done, err := p.Engine().Prove(ctx, job)
		if err != nil {
			e.note(Problem, "If every card fails so, the key or kiln is at fault. "+reportIt, "%s: %v", where(d), err)
			continue
		}
		e.ok("%s: a verified proof in %v; synthesis %v, compute %v, verification %v", where(d),
			rounded(done.Timings.Total), rounded(done.Timings.Synthesis), rounded(done.Timings.Compute), rounded(done.Timings.Verify))
		if failures := p.Status().Devices[i].Failures - d.Failures; failures > 0 {
			e.note(Problem, suspectCard, "%s: %d partitions failed and were done again", where(d), failures)
		}
	}
}
