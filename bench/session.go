package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/plain"
	"github.com/kilnzk/kiln/internal/trace/timeline"
)

// A session sends proofs to an engine in this process or to a daemon, and
// keeps their times.
type session struct {
	options  Options
	progress *progressLog
	local    *local // nil if remote proves
	remote   Daemon
	start    time.Time

	mu       sync.Mutex
	finished []proofReport // in the order that they finished
}

// A proofReport is one proof. Times are in seconds, and End counts from the clock's start.
type proofReport struct {
	ID        string  `json:"id"`
	End       float64 `json:"end"`
	Latency   float64 `json:"latency"`
	Queue     float64 `json:"queue"`
	Synthesis float64 `json:"synthesis"`
	Compute   float64 `json:"compute"`
	// RAM and VRAM are those in use at the end.
	RAM  int64 `json:"ram_bytes,omitempty"`
	VRAM int64 `json:"vram_bytes,omitempty"`

	inputs *inputs
	index  int
	proof  []byte
}

func latency(p proofReport) float64 { return p.Latency }

// A runReport is what batch and stress both report.
type runReport struct {
	Machine machine `json:"machine"`
	// VerifiedBy is "engine", "bench", or "remote" if only the daemon verified the proofs.
	VerifiedBy string             `json:"verified_by"`
	Seconds    float64            `json:"seconds"`
	Proofs     []proofReport      `json:"proofs"`
	Local      *localReport       `json:"process,omitempty"`
	Pipeline   *timeline.Analysis `json:"pipeline,omitempty"`
}

func openSession(ctx context.Context, options Options, progress *progressLog, circuits ...fil.Circuit) (*session, error) {
	s := &session{options: options, progress: progress, remote: options.Daemon}
	var err error
	if options.Daemon == nil {
		s.local, err = openLocal(ctx, options, progress, circuits...)
		return s, err
	}
	for _, circuit := range circuits {
		start := time.Now()
		if err := s.remote.Preload(ctx, circuit.ID()); err != nil {
			return nil, fmt.Errorf("preloading %s: %w", circuit.ID(), err)
		}
		progress.printf("%s: ready on %v after %s", circuit.ID(), s.remote, seconds(time.Since(start).Seconds()))
	}
	return s, nil
}

func (s *session) close() {
	if s.local != nil {
		s.local.close()
	}
}

// run starts the clock and calls timed. The report is valid even if there is an error.
func (s *session) run(ctx context.Context, title string, timed func() error) (r runReport, err error) {
	clocked := func() error {
		s.progress.printf("the clock starts: %s", title)
		s.start = time.Now()
		defer func() { r.Seconds, r.Proofs = time.Since(s.start).Seconds(), s.finished }()
		return timed()
	}
	if s.local != nil {
		local, t, err := s.local.measure(ctx, title, clocked)
		r.Machine, r.VerifiedBy, r.Local, r.Pipeline = s.local.machine(), "engine", local, timeline.Analyze(t)
		return r, err
	}
	err = clocked()
	r.Machine, r.VerifiedBy = machine{Remote: s.remote.String()}, "remote"
	if s.options.KeyDir == "" || ctx.Err() != nil {
		return r, err
	}
	var verifyErr error
	r.Proofs, verifyErr = s.verified(ctx)
	r.VerifiedBy = "bench"
	return r, errors.Join(err, verifyErr)
}

// prove sends a workload's i-th proof, whose latency counts from due.
func (s *session) prove(ctx context.Context, id string, in *inputs, i int, due time.Time) error {
	prove := s.local.Prove
	if s.local == nil {
		prove = s.remote.Prove
	}
	proof, took, err := prove(ctx, id, in.request(i))
	if err != nil {
		return fmt.Errorf("%s: %w", id, err)
	}
	end := time.Now()
	p := proofReport{
		ID: id, End: end.Sub(s.start).Seconds(), Latency: end.Sub(due).Seconds(),
		Queue: (took.KeyLoad + took.Queue).Seconds(), Synthesis: took.Synthesis.Seconds(), Compute: took.Compute.Seconds(),
		inputs: in, index: i, proof: proof,
	}
	memory := ""
	if s.local != nil {
		p.RAM, p.VRAM = s.local.memoryNow()
		memory = ", RAM " + bytesize.Format(p.RAM)
	}
	s.progress.printf("%s done at %.2f s: latency %s, queue %s, synthesis %s, compute %s%s",
		id, p.End, seconds(p.Latency), seconds(p.Queue), seconds(p.Synthesis), seconds(p.Compute), memory)

	s.mu.Lock()
	defer s.mu.Unlock()
	at, _ := slices.BinarySearchFunc(s.finished, p, func(a, b proofReport) int { return cmp.Compare(a.End, b.End) })
	s.finished = slices.Insert(s.finished, at, p)
	return nil
}

// verified returns the finished proofs that verify, and the first error.
func (s *session) verified(ctx context.Context) (valid []proofReport, first error) {
	verifier, err := filecoin.NewVerifier(filecoin.Config{Engine: s.options.Engine, KeyDir: s.options.KeyDir, AllowUnpublishedKeys: true})
	if err != nil {
		return nil, err
	}
	for _, p := range s.finished {
		t, err := task.Parse(ctx, p.inputs.request(p.index))
		if err == nil {
			_, err = verifier.Verify(ctx, t, p.proof)
		}
		if err != nil {
			first = cmp.Or(first, fmt.Errorf("verifying %s: %w", p.ID, err))
			continue
		}
		valid = append(valid, p)
	}
	return valid, first
}

// summary says how many proofs there were and whether they were verified here.
func (r *runReport) summary() string {
	verified := "each verified"
	if r.VerifiedBy == "remote" {
		verified = "not verified here (give --params)"
	}
	return fmt.Sprintf("%s in %s, %s", plain.Count(len(r.Proofs), "proof"), seconds(r.Seconds), verified)
}

// runDetails adds the rest of a report, starting with rows of the current table.
func (p *page) runDetails(r *runReport) {
	if r.Local == nil {
		return
	}
	computed := r.Pipeline.BusyFrom == timeline.Kernel
	if computed {
		p.pipelineRows(r.Pipeline)
	}
	p.localRows(r.Local)
	p.setupTable(r.Local.Setup)
	if computed {
		p.pipelineTables(r.Pipeline)
	}
}
