package msm

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

// A forest is a witness of Merkle paths to random leaves, in trees of ten levels and arity eight.
type forest struct {
	name                        string
	group                       device.Group
	trees, paths, valuesForNode int
}

// pointPeriod is the number of distinct points, which repeat in turn.
const pointPeriod = 65521

// scalars also returns their sum for each distinct point.
func (f forest) scalars() (scalars, totals fr.Vector) {
	const levels = 10
	scalars, totals = make(fr.Vector, f.trees*f.paths*levels*f.valuesForNode), make(fr.Vector, pointPeriod)
	var workers sync.WaitGroup
	for path := range f.trees * f.paths {
		workers.Go(func() {
			node := rand.NewPCG(uint64(path), 0).Uint64() % (1 << (3 * levels))
			for level := range levels {
				node /= 8
				random := rand.NewPCG(uint64(path/f.paths*levels+level), node)
				for i := range f.valuesForNode {
					scalars[(path*levels+level)*f.valuesForNode+i] = fr.Element{random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64() >> 2}
				}
			}
		})
	}
	workers.Wait()
	for first := 0; first < len(scalars); first += pointPeriod {
		part := totals[:min(pointPeriod, len(scalars)-first)]
		part.Add(part, scalars[first:][:len(part)])
	}
	return scalars, totals
}

// BenchmarkMerging times MSMs of the sizes of Filecoin's wide variables, plain and merged. The
// streamed ones take their chunks from the card's own memory. Every result is checked.
func BenchmarkMerging(b *testing.B) {
	if devicetest.Slow(b) {
		b.Skip("it needs a card")
	}
	for _, f := range []forest{
		{"winning-post/l", device.G1, 1, 66, 568}, {"winning-post/b2", device.G2, 1, 66, 380},
		{"porep/l", device.G1, 1, 400, 425}, {"porep/b2", device.G2, 1, 400, 308},
		{"window-post/l", device.G1, 2349, 10, 537}, {"window-post/b2", device.G2, 2349, 10, 358},
	} {
		b.Run(f.name, f.benchmark)
	}
}

func (f forest) benchmark(b *testing.B) {
	const scratchBytes, chunkBytes = 4 << 30, 768 << 20
	scalars, totals := f.scalars()
	n, size, logs, memory := len(scalars), f.group.AffineBytes(), devicetest.Scalars(1, pointPeriod), devicetest.NewBench(b)
	job := device.MSMJob{
		Points: memory.Alloc(n * size), Prepared: memory.Alloc(device.PreparedBytes(n)), Scratch: memory.Alloc(scratchBytes), Disposable: true,
		Scalars: device.Scalars{A: devicetest.Put(memory, scalars), Count: n, AScale: fr.One()},
	}
	memory.Upload(job.Points, devicetest.Points(f.group, logs))
	for done := pointPeriod * size; done < n*size; done *= 2 {
		memory.Copy(job.Points.Add(done), job.Points, min(done, n*size-done))
	}
	job.Feed = func(first, count int, _ func() error) (device.Ptr, error) {
		chunk := job.Scratch.Add(scratchBytes - chunkBytes)
		job.Stream.Copy(chunk, job.Points.Add(first*size), count*size)
		return chunk, nil
	}
	require.NoError(b, memory.Sync())

	run := func(name string, tuning device.Tuning, chunk, scratchBytes int) {
		card := memory.Card.Retuned(tuning)
		pl, problem := plannerOf(card, 0), device.MSMProblem{Group: f.group, Count: n, Chunk: chunk, Uniform: true}
		for i, planning := range []func(device.MSMProblem, int) (device.MSMPlan, error){pl.Plan, pl.PlanMerging} {
			b.Run(fmt.Sprint(name, "/", []string{"plain", "merged"}[i]), func(b *testing.B) {
				plan, err := planning(problem, scratchBytes)
				require.NoError(b, err)
				job.Stream = devicetest.BenchOn(b, card).Stream
				timeSums(b, plan, &job)
				requireSum(b, f.group, logs, totals, *job.Sum)
			})
		}
	}
	tuning := memory.Card.Properties().Tuning
	run("resident", tuning, 0, scratchBytes)
	if n*size > chunkBytes {
		run("consumer, streamed", tuning.Consumer(), chunkBytes/size, scratchBytes-2*chunkBytes)
	} else {
		run("consumer", tuning.Consumer(), 0, scratchBytes)
	}
}

// timeSums leaves out a first sum, from which a plan may learn, and reports the last one's merging.
func timeSums(b *testing.B, plan device.MSMPlan, job *device.MSMJob) {
	results, merging := make([]byte, 2*device.ResultBytes), time.Duration(0)
	sum := func() {
		job.Sum, job.Trace, merging = new(device.Sum), new(device.Trace), 0
		defer job.Trace.Free()
		job.Trace.Anchor(job.Stream)
		require.NoError(b, device.RunAll(b.Context(), job.Stream, plan.Steps(job), results))
		for _, span := range job.Trace.Spans() {
			if span.Name == "-merge" {
				merging += span.End.Sub(span.Start)
			}
		}
	}
	for sum(); b.Loop(); {
		sum()
	}
	b.ReportMetric(merging.Seconds()*1000, "merging-ms")
}
