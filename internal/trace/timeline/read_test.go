package timeline

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const cuzkLog = "\x1b[2m2026-03-01T10:00:00Z\x1b[0m \x1b[32m INFO\x1b[0m engine started\n" +
	"TIMELINE,100,SYNTH_START,porep-1,0,partition=0\n" +
	"Mar 01 10:00:01 host cuzk[7]: TIMELINE,110,SYNTH_START,porep-1,0,partition=1\r\n" +
	"\x1b[0mTIMELINE,900,\x1b[1mSYNTH_END\x1b[0m,porep-1,0,partition=0,synth_ms=800\n" +
	"TIMELINE,900,GPU_QUEUE,porep-1,0,partition=0\n" +
	"TIMELINE,950,GPU_PICKUP,porep-1,0,worker=1,partition=0\n" +
	`{"log":"TIMELINE,950,GPU_START,porep-1,0,worker=1,partition=0\n","stream":"stderr"}` + "\n" +
	"TIMELINE,1000,GPU_START,wdpost-1000-0-[1 2 3],worker=0\n" +
	"TIMELINE,1001,CHAN_SEND,porep-1,0,partition=0\n" +
	"TIMELINE,3000,GPU_END,porep-1,0,worker=1,partition=0,gpu_ms=2050\n" +
	"TIMELINE,5000,GPU_END,wdpost-1000-0-[1 2 3],worker=0,partition=2,gpu_ms=4000"

func read(t *testing.T, log string) *Timeline {
	t.Helper()
	tl, err := Read(strings.NewReader(log))
	require.NoError(t, err)
	return tl
}

func written(title string, spans ...Span) string {
	log := appendHeader(nil, title)
	for _, span := range spans {
		log = appendSpan(log, span)
	}
	return string(log)
}

func TestReadFindsCuzksEventsAmidNoise(t *testing.T) {
	tl := read(t, cuzkLog)
	seal := span(Worker, "porep-1,0", 0, 950, 3000)
	seal.Worker = 1
	assert.Equal(t, []Span{
		span(Synthesis, "porep-1,0", 0, 100, 900), span(Queue, "porep-1,0", 0, 900, 950),
		seal, span(Worker, "wdpost-1000-0-[1 2 3]", 0, 1000, 5000),
	}, tl.Spans)
	require.Len(t, tl.Notes, 2)
	assert.Contains(t, tl.Notes[1], "start or end: 1.")
	assert.Equal(t, Worker, Analyze(tl).BusyFrom)
}

func TestLinesRoundTrip(t *testing.T) {
	spans := randomSpans(rand.New(rand.NewPCG(5, 6)), 300)
	spans[0].Job = "a,b\nTIMELINE,1,KILN,-,version=9\x1b[31m \"%zz\" \xff"
	spans[1].Name, spans[1].Bytes, spans[1].End = "x=1,y", 1<<33, spans[1].End+17*time.Microsecond
	tl := read(t, written("32 GiB, c=5", spans...))
	assert.Equal(t, &Timeline{Title: "32 GiB, c=5", Spans: spans}, tl)
}

func TestReadTakesTheLastRun(t *testing.T) {
	last := span(Kernel, "new", 0, 0, 5)
	tl := read(t, written("first", span(Kernel, "old", 0, 0, 9))+written("second", last)+written("idle"))
	assert.Equal(t, &Timeline{Title: "second", Spans: []Span{last}, Notes: []string{"The log holds 2 runs; this is the last."}}, tl)

	tl = read(t, cuzkLog+"\n"+cuzkLog)
	assert.Len(t, tl.Spans, 4)
	assert.Contains(t, tl.Notes, "The log holds 2 runs; this is the last.")
}

func TestReadCountsDamagedLines(t *testing.T) {
	tl := read(t, written("", span(Kernel, "j", 0, 0, 5))+strings.Repeat("x", 3*maxLineBytes)+"\n"+
		"TIMELINE,7,KERNEL,j,start_us=9,end_us=3\n"+
		"TIMELINE,-7,KERNEL,j,start_us=1,end_us=3\n"+
		"TIMELINE,7,KERNEL,j,start_us=1,end_us=99999999999999999\n"+
		"TIMELINE,7,NVML,-,gpu=0,watts=NaN\n"+
		"TIMELINE,7,KERN")
	assert.Len(t, tl.Spans, 1)
	assert.Empty(t, tl.Samples)
	assert.Equal(t, []string{"Damaged TIMELINE lines skipped: 5, the first at line 4."}, tl.Notes)
}

func TestReadRefusals(t *testing.T) {
	_, err := Read(strings.NewReader("only\nlog lines\n"))
	require.ErrorIs(t, err, ErrEmpty)
	_, err = Read(strings.NewReader("\nTIMELINE,0,KILN,-,version=2\n"))
	require.ErrorContains(t, err, "line 2: timeline format 2 is newer")
	_, err = Read(iotest.ErrReader(io.ErrClosedPipe))
	require.ErrorIs(t, err, io.ErrClosedPipe)
}

// FuzzRead checks that any log is refused or yields a timeline that can be
// analysed, and that survives being written and read again.
func FuzzRead(f *testing.F) {
	f.Add(cuzkLog)
	f.Add(written("title", randomSpans(rand.New(rand.NewPCG(7, 8)), 12)...))
	f.Add("TIMELINE,5,KERNEL,j,start_us=0,end_us=5000,gpu=1\nTIMELINE,3,NVML,-,gpu=1,util=99,watts=600,rx=1,tx=2\n")
	f.Fuzz(func(t *testing.T, log string) {
		tl, err := Read(strings.NewReader(log))
		if err != nil {
			require.True(t, errors.Is(err, ErrEmpty) || strings.Contains(err.Error(), "newer"), err)
			return
		}
		a := Analyze(tl)
		requireTimeIsAccountedFor(t, a)
		_, err = json.Marshal(a) // refuses NaN and infinities
		require.NoError(t, err)
		if len(log) < maxLineBytes/4 { // escaping may triple a line
			require.Equal(t, tl.Extent(), read(t, written(tl.Title, tl.Spans...)).Extent())
		}
	})
}

// cuzkJob returns cuzk's lines for a job that synthesises its partitions side by side
// for 20 s, and then computes the first of them for 2 s each.
func cuzkJob(id string, start, partitions, computed int) (log string) {
	line := func(at int, event string, partition int) {
		log += fmt.Sprintf("TIMELINE,%d,%s,%s,worker=%d,partition=%d\n", start+at, event, id, partition%2, partition)
	}
	for at, event := range []string{synthStart, synthEnd} {
		for k := range partitions {
			line(20_000*at, event, k)
		}
	}
	for k := range computed {
		line(20_000+2000*k, gpuStart, k)
		line(22_000+2000*k, gpuEnd, k)
	}
	return log
}

func TestJobsThatShareAnIDAreToldApart(t *testing.T) {
	for name, first := range map[string][2]int{"a retry": {10, 10}, "after a failure": {4, 1}, "of one partition": {1, 1}} {
		analyze := func(second string) *Analysis {
			return Analyze(read(t, cuzkJob("a", 0, first[0], first[1])+cuzkJob(second, 40_000, 10, 10)))
		}
		got := analyze("a")
		assert.Equal(t, analyze("a (2)"), got, name)
		assert.Equal(t, []any{2, first[1] + 10, "synthesis"}, []any{got.Jobs, got.Partitions, got.Bottleneck}, name)
	}

	deadline := Analyze(read(t, "TIMELINE,0,GPU_START,w,worker=0\nTIMELINE,1,GPU_START,w,worker=1\n"+
		"TIMELINE,900,GPU_END,w,worker=0,partition=0\nTIMELINE,1800,GPU_END,w,worker=1,partition=1\n"))
	assert.Equal(t, []int{2, 2}, []int{deadline.Jobs, deadline.Partitions}, "a deadline's partitions, side by side")
}
