// Package bench holds the workloads of `kiln bench`. Each returns a Report, which
// prints as tables and marshals to versioned JSON.
//
// Inputs are made and keys are loaded before the clock starts, and every timed
// result is checked. The workloads measure the whole process, so run one at a time.
// docs/performance.md defines each figure.
//
// The package serves that command alone, which checks the arguments. Other programs read the JSON.
package bench

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"sync"
	"time"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/fil/task"
)

// Options say where a workload runs and where its progress goes. The zero value proves in this process
// with development keys, and prints no progress.
type Options struct {
	Engine engine.Config
	// Daemon, if set, proves for Batch and Stress in place of an engine in this
	// process. Its proofs are verified afterwards if there is a KeyDir.
	Daemon Daemon
	// KeyDir holds the keys under their published names. If it is empty,
	// development keys are made straight into memory.
	KeyDir string
	// Progress, if set, gets a line for each step and each result as it comes.
	Progress io.Writer
	// Timeline, if set, gets the TIMELINE lines of the timed part as they come.
	Timeline io.Writer
	// SampleInterval is the time between NVML readings. Zero takes none.
	SampleInterval time.Duration
}

// A Daemon is a connection to a server of the cuzk.v1 protocol, kiln's or cuzk's.
type Daemon interface {
	// String names the daemon in reports.
	String() string
	// Preload loads the key of a circuit, such as "porep-32g".
	Preload(ctx context.Context, circuitID string) error
	// Prove may be called concurrently. If the daemon's queue is full, the error
	// wraps engine.ErrOverloaded.
	Prove(ctx context.Context, id string, req task.Request) (proof []byte, _ engine.Timings, _ error)
}

// A Report is a workload's result. A workload that fails or is cancelled midway
// returns a report of what it had finished, along with the error.
type Report interface {
	// WriteText prints the report as tables.
	WriteText(w io.Writer) error
}

// reportVersion changes when a JSON field is removed or changes its meaning.
const reportVersion = 1

// A header begins every report.
type header struct {
	Version  int    `json:"version"`
	Workload string `json:"workload"`
	// Error is why the run ended early, if it did.
	Error string `json:"error,omitempty"`
}

func newHeader(workload string, err error) header {
	h := header{Version: reportVersion, Workload: workload}
	if err != nil {
		h.Error = err.Error()
	}
	return h
}

// A machine is what a workload ran on.
type machine struct {
	Cards []string `json:"cards,omitempty"`
	// Kernels are those that each card picked.
	Kernels []string `json:"kernels,omitempty"`
	Threads int      `json:"cpu_threads,omitempty"`
	Remote  string   `json:"remote,omitempty"`
}

func thisMachine(cards ...string) machine {
	return machine{Cards: cards, Threads: runtime.GOMAXPROCS(0)}
}

// A progressLog writes progress lines, each with the time since the workload began.
type progressLog struct {
	mu    sync.Mutex
	out   io.Writer
	start time.Time
}

func newProgressLog(out io.Writer) *progressLog { return &progressLog{out: out, start: time.Now()} }

func (n *progressLog) printf(format string, args ...any) {
	if n.out == nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	fmt.Fprintf(n.out, "[%6.1f s] %s\n", time.Since(n.start).Seconds(), fmt.Sprintf(format, args...))
}
