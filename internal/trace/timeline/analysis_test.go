package timeline

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// span takes its times in milliseconds.
func span(kind Kind, job string, partition, start, end int) Span {
	return Span{
		Interval: Interval{time.Duration(start) * time.Millisecond, time.Duration(end) * time.Millisecond},
		Kind:     kind, Job: job, Partition: partition,
	}
}

func (s Span) named(name string) Span { s.Name = name; return s }
func (s Span) on(device int) Span     { s.Device = device; return s }

// periodic has one-partition jobs whose synthesis and kernels each run back to back
// as far as the other allows.
func periodic(jobs, synthesis, kernels int) *Timeline {
	t, free := &Timeline{}, 0
	for i := range jobs {
		job, ready := fmt.Sprint("job-", i), (i+1)*synthesis
		start := max(ready, free)
		free = start + kernels
		t.Spans = append(t.Spans, span(Job, job, 0, 0, free), span(Synthesis, job, 0, ready-synthesis, ready),
			span(Queue, job, 0, ready, start), span(Kernel, job, 0, start, free).named("msm-h"))
	}
	return t
}

func TestSteadyRateIsThePeriodEvenForFewJobs(t *testing.T) {
	for jobs := 2; jobs <= 5; jobs++ {
		a := Analyze(periodic(jobs, 1000, 3000))
		assert.Equal(t, BetweenJobs, a.Steady.Basis)
		assert.InDelta(t, 3, a.Steady.SecondsPerPartition, 1e-9)
		assert.InDelta(t, 1, a.Steady.Busy, 1e-9)
		assert.Equal(t, "kernels (msm-h)", a.Bottleneck)
		assert.True(t, a.JobsAlike)

		a = Analyze(periodic(jobs, 6000, 1500))
		assert.InDelta(t, 6, a.Steady.SecondsPerPartition, 1e-9)
		assert.InDelta(t, 0.25, a.Steady.Busy, 1e-9)
		assert.Equal(t, "synthesis", a.Bottleneck)
	}
}

func TestJobsThatEndTogetherDoNotFlatterTheRate(t *testing.T) {
	tl := &Timeline{}
	for i := range 20 {
		tl.Spans = append(tl.Spans, span(Kernel, fmt.Sprint("job-", i%2), i/2, 1000*i, 1000*(i+1)))
	}
	steady := Analyze(tl).Steady
	assert.Equal(t, BetweenPartitions, steady.Basis)
	assert.InDelta(t, 1, steady.SecondsPerPartition, 1e-9)
	assert.InDelta(t, 19, steady.Partitions, 1e-9)
}

func TestOnePartitionHasNoSteadyState(t *testing.T) {
	steady := Analyze(periodic(1, 1000, 3000)).Steady
	assert.Equal(t, WholeRun, steady.Basis)
	assert.InDelta(t, 4, steady.SecondsPerPartition, 1e-9)
	assert.InDelta(t, 0.75, steady.Busy, 1e-9)
}

func TestOverlappingKernelsCountOnceOnEachDevice(t *testing.T) {
	upload := span(Upload, "a", 0, 0, 2000)
	upload.Bytes = 7
	a := Analyze(&Timeline{Spans: []Span{
		upload,
		span(Kernel, "a", 0, 1000, 3000).named("msm"), span(Kernel, "a", 0, 2000, 4000).named("msm"),
		span(Kernel, "a", 0, 1500, 2500).named("sort"),
		span(Kernel, "a", 1, 3000, 4000).named("msm").on(1),
	}})
	assert.InDelta(t, (3+1)/8.0, a.Steady.Busy, 1e-9)
	assert.Equal(t, []Step{{Upload, "", "upload", 2, 7}, {Kernel, "msm", "kernel msm", 2, 0}, {Kernel, "sort", "kernel sort", 1, 0}}, a.Steps)
	assert.InDelta(t, 0.5, a.UploadHidden, 1e-9)
	assert.EqualValues(t, 7, a.UploadBytes)
}

func TestGapsAreBlamedOnWhatTheNextPartitionWasDoing(t *testing.T) {
	for cause, spans := range map[string][]Span{
		"upload":                      {span(Worker, "b", 0, 100, 1000), span(Upload, "b", 0, 150, 850)},
		"host work between kernels":   {span(Worker, "b", 0, 100, 1000), span(Compute, "b", 0, 150, 1000)},
		"waiting for the semaphore":   {span(Worker, "b", 0, 0, 1000), span(Wait, "b", 0, 0, 900)},
		"key load":                    {span(Worker, "b", 0, 0, 1000), span(KeyLoad, "", 0, 0, 800)},
		"waiting for a device worker": {span(Queue, "b", 0, 0, 800)},
		"synthesis":                   {span(Synthesis, "b", 0, 0, 800), span(Upload, "b", 0, 800, 900)},
		"waiting to start synthesis":  {span(Job, "b", 0, 0, 1000), span(Synthesis, "b", 0, 800, 900)},
		"reading the input":           {span(Input, "b", 0, 0, 800)},
		"no job submitted":            {span(Job, "b", 0, 800, 1000), span(Upload, "other", 0, 100, 900)},
	} {
		gaps := Gaps(&Timeline{Spans: append(spans, span(Kernel, "a", 0, 0, 100), span(Kernel, "b", 0, 900, 1000))})
		require.Len(t, gaps, 1, cause)
		assert.Equal(t, cause, gaps[0].Cause)
		assert.Equal(t, "b", gaps[0].Job)
		assert.InDelta(t, 0.8, gaps[0].Seconds, 1e-9)
	}
}

func TestPowerIsAveragedOverTheSteadyState(t *testing.T) {
	tl := periodic(3, 1000, 3000) // steady from 4 s to 10 s
	for at, watts := range map[int]float64{1: 70, 5: 600, 7: math.NaN(), 9: 400, 11: 70} {
		tl.Samples = append(tl.Samples, Sample{At: time.Duration(at) * time.Second, Watts: watts, Utilization: math.NaN()})
	}
	steady := Analyze(tl).Steady
	assert.InDelta(t, 500, steady.Watts, 1e-9)
	assert.Zero(t, steady.Utilization)
}

func randomSpans(random *rand.Rand, n int) []Span {
	spans := make([]Span, n)
	for i := range spans {
		kind, start := Kinds()[random.IntN(len(Kinds()))], random.IntN(1000)
		spans[i] = span(kind, fmt.Sprint("job-", random.IntN(3)), 0, start, start+random.IntN(100))
		if kind.OnDevice() {
			spans[i].Partition, spans[i].Device, spans[i].Worker = random.IntN(3), random.IntN(2), random.IntN(4)
		}
	}
	return spans
}

func requireTimeIsAccountedFor(t *testing.T, a *Analysis) {
	t.Helper()
	if a.Devices == 0 {
		return
	}
	window := a.Steady.End - a.Steady.Start
	accounted := a.Steady.Busy * window
	for _, idle := range a.Steady.Idle {
		accounted += idle.Seconds
	}
	require.InDelta(t, window, accounted, 1e-6*max(1, window))
}

func TestBusyAndIdleTimeAddUp(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 500 {
		requireTimeIsAccountedFor(t, Analyze(&Timeline{Spans: randomSpans(random, random.IntN(80))}))
	}
}

func TestSharedWorkIsSpreadOverThePartitionsOfItsKey(t *testing.T) {
	second := Interval{End: time.Second}
	spans := []Span{{Kind: Job, Job: "a", Name: "seal"}, {Kind: Job, Job: "b", Name: "seal"}, {Kind: Job, Job: "c", Name: "post"}}
	for _, job := range []string{"a", "b", "c"} {
		for partition := range 2 {
			spans = append(spans, Span{Kind: Kernel, Name: "ntt", Job: job, Partition: partition, Interval: second})
		}
	}
	spans = append(spans, Span{Kind: Upload, Name: "key", Job: "a", Bytes: 400, Interval: second})
	got := steps(spans)
	require.Len(t, got, 2)
	require.Equal(t, Step{Upload, "key", label(Upload, "key"), 0.25, 100}, got[0])
	require.InDelta(t, 1, got[1].Seconds, 1e-9)
}
