package engine_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/synth"
)

// BenchmarkWaitingJobs reports the memory that jobs take outside the budget, apart from
// their payloads: the engine's records, and the stacks of the callers.
func BenchmarkWaitingJobs(b *testing.B) {
	for _, size := range []struct{ jobs, partitions int }{{10, 10}, {100, 10}, {10, 126}} {
		b.Run(fmt.Sprintf("jobs=%d/partitions=%d", size.jobs, size.partitions), func(b *testing.B) {
			var total int64
			for b.Loop() {
				total += waitingBytes(b, size.jobs, size.partitions)
			}
			b.ReportMetric(float64(total)/float64(b.N)/1024, "live-KiB")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// waitingBytes measures jobs that wait for a key which never opens.
func waitingBytes(b *testing.B, jobs, partitions int) int64 {
	var admitted, returned sync.WaitGroup
	onEvent := func(event engine.Event) {
		if event.Kind == engine.JobStart {
			admitted.Done()
		}
	}
	e, err := engine.New(b.Context(), engine.Config{Backend: engine.CPU, OnEvent: onEvent})
	require.NoError(b, err)
	job := engine.Job{
		Key: engine.Key{Name: "stuck", Open: func(ctx context.Context) (*synth.Circuit, *groth16.ProvingKey, error) {
			<-ctx.Done()
			return nil, nil, ctx.Err()
		}},
		Partitions: slices.Repeat([]engine.Partition{{Define: factors(3, 5)}}, partitions),
	}

	before := liveBytes()
	admitted.Add(jobs)
	for range jobs {
		returned.Go(func() {
			_, err := e.Prove(b.Context(), job)
			assert.ErrorIs(b, err, engine.ErrClosed)
		})
	}
	admitted.Wait()
	grown := liveBytes() - before

	require.NoError(b, e.Close())
	returned.Wait()
	return grown
}

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // What a sync.Pool refers to survives the first.
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc + stats.StackInuse)
}
