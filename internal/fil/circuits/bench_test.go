package circuits_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/synth"
)

// benchmark32GiB times the step that prepare returns, for each kind of proof. It
// also reports the CPU time of all cores together.
func benchmark32GiB(b *testing.B, prepare func(b *testing.B, c fil.Circuit) (step func() error)) {
	for _, kind := range fil.Kinds() {
		b.Run(kind.String(), func(b *testing.B) {
			step := prepare(b, fil.Circuit{Kind: kind, Size: fil.Size32GiB})
			b.ReportAllocs()
			start := cpuTime(b)
			for b.Loop() {
				require.NoError(b, step())
			}
			b.ReportMetric((cpuTime(b)-start).Seconds()/float64(b.N), "cpu-s/op")
		})
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func BenchmarkCompile(b *testing.B) {
	benchmark32GiB(b, func(b *testing.B, c fil.Circuit) func() error {
		return func() error {
			compile(b, c)
			return nil
		}
	})
}

func BenchmarkDigest(b *testing.B) {
	benchmark32GiB(b, func(b *testing.B, c fil.Circuit) func() error {
		circuit := compile(b, c)
		return func() error {
			_, err := circuit.Digest(b.Context())
			return err
		}
	})
}

// BenchmarkAssign fills one partition's witness in a buffer that has been used before.
func BenchmarkAssign(b *testing.B) {
	benchmark32GiB(b, func(b *testing.B, c fil.Circuit) func() error {
		circuit, job := compile(b, c), simulated(b, c)
		opts := synth.AssignOptions{Buffer: make([]byte, circuit.WitnessBytes())}
		clear(opts.Buffer) // maps the pages
		return func() error {
			_, err := circuit.Assign(b.Context(), job.Definitions[0], opts)
			return err
		}
	})
}

// BenchmarkParse reads and validates a request as a node sends it, with a full WindowPoSt partition.
func BenchmarkParse(b *testing.B) {
	benchmark32GiB(b, func(b *testing.B, c fil.Circuit) func() error {
		req, err := simulate.Request(b.Context(), simulate.Spec{Proof: c.Usual(), Seed: 1, MinerID: 1000})
		require.NoError(b, err)
		return func() error {
			_, err := task.Parse(b.Context(), req)
			return err
		}
	})
}
