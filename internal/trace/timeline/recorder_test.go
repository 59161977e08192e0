package timeline

import (
	"bytes"
	"io"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/trace/gauge"
)

// observe tells r of partition 3 of a job, on worker 1 of device 2. Times are in
// milliseconds.
func observe(r *Recorder, job string, kind engine.EventKind, at, elapsed int) {
	e := engine.Event{
		Kind: kind, Time: r.epoch.Add(time.Duration(at) * time.Millisecond), Elapsed: time.Duration(elapsed) * time.Millisecond,
		Job: job, Partition: 3, Device: 2, Worker: 1,
	}
	e.Span = engine.Span{Kind: engine.UploadSpan, Name: "witness", Start: e.Time.Add(-e.Elapsed), End: e.Time, Bytes: 99}
	r.Observe(e)
}

func TestEventsBecomeSpansAndCuzksLines(t *testing.T) {
	var log bytes.Buffer
	r := NewRecorder(Options{Title: "run", Lines: &log})
	observe(r, "j", engine.SynthStart, 5, 0)
	assert.True(t, strings.HasSuffix(log.String(), "\nTIMELINE,5,SYNTH_START,j,partition=3\n"), "a start is written at once")
	observe(r, "j", engine.SynthEnd, 20, 15)
	observe(r, "j", engine.Queued, 20, 0)
	observe(r, "j", engine.Pickup, 30, 10)
	observe(r, "j", engine.DeviceSpan, 40, 8)
	observe(r, "j", engine.Released, 75, 45)
	assert.Subset(t, strings.Split(log.String(), "\n"), []string{
		"TIMELINE,20,SYNTH_END,j,partition=3,synth_ms=15",
		"TIMELINE,20,GPU_QUEUE,j,partition=3",
		"TIMELINE,30,GPU_PICKUP,j,worker=1,partition=3",
		"TIMELINE,30,GPU_START,j,worker=1,partition=3",
		"TIMELINE,40,UPLOAD,j,start_us=32000,end_us=40000,partition=3,gpu=2,worker=1,name=witness,bytes=99",
		"TIMELINE,75,GPU_END,j,worker=1,partition=3,gpu_ms=45",
	})
	assert.Len(t, r.Snapshot().Spans, 4)
	assert.Equal(t, r.Snapshot(), read(t, log.String()))
}

func TestAJobIDCannotForgeALine(t *testing.T) {
	var log bytes.Buffer
	observe(NewRecorder(Options{Lines: &log}), "a\nTIMELINE,1,GPU_END,b,worker=0\x1b[2J", engine.SynthStart, 5, 0)
	assert.Equal(t, 2, strings.Count(log.String(), "\n"))
	assert.Equal(t, 2, strings.Count(log.String(), linePrefix))
	assert.NotContains(t, log.String(), "\x1b")
}

func TestSamplesRoundTripWithMissingSensors(t *testing.T) {
	var log bytes.Buffer
	r := NewRecorder(Options{Lines: &log})
	r.AddInput("j", r.epoch)
	r.AddReading(gauge.Reading{
		Time: r.epoch.Add(time.Second), Device: 2, Utilization: 97, Watts: math.NaN(), RxBytes: 53e9,
	})
	samples := read(t, log.String()).Samples
	require.Len(t, samples, 1)
	assert.True(t, math.IsNaN(samples[0].Watts))
	samples[0].Watts = 0
	assert.Equal(t, Sample{At: time.Second, Device: 2, Utilization: 97, RxBytes: 53e9}, samples[0])
}

func TestRecorderForgetsOldSpans(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := NewRecorder(Options{Keep: time.Minute})
		observe(r, "old", engine.SynthEnd, 10_000, 10_000)
		observe(r, "recent", engine.SynthEnd, 50_000, 50_000)
		time.Sleep(90 * time.Second)
		assert.Equal(t, []Span{span(Synthesis, "recent", 3, 0, 50_000)}, r.Snapshot().Spans)
	})
}

func TestRecorderOutlivesItsWriter(t *testing.T) {
	reader, writer := io.Pipe()
	require.NoError(t, reader.Close())
	r := NewRecorder(Options{Lines: writer})
	observe(r, "j", engine.SynthEnd, 1, 1)
	require.ErrorIs(t, r.Err(), io.ErrClosedPipe)
	assert.Len(t, r.Snapshot().Spans, 1)
}
