package waterfall

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/kilnzk/kiln/internal/trace/timeline"
)

// A traceEvent is in Chrome's trace event format, which ui.perfetto.dev opens.
// Times are in microseconds.
type traceEvent struct {
	Phase    string         `json:"ph"`
	Name     string         `json:"name"`
	Category string         `json:"cat,omitempty"`
	Process  int            `json:"pid"`
	Thread   int            `json:"tid"`
	Time     int64          `json:"ts"`
	Duration int64          `json:"dur"`
	Args     map[string]any `json:"args"`
}

// The host is one process of the trace, and each device another.
const (
	hostProcess        = 1
	firstDeviceProcess = 2
)

// WritePerfetto writes a trace with a track for each kind of span on the host and
// on each device, and a counter for each sensor.
func WritePerfetto(w io.Writer, t *timeline.Timeline) error {
	tr := &trace{freeAt: map[track][]time.Duration{}, named: map[int]bool{}}
	for _, span := range byStart(t.Spans) {
		tr.addSpan(span)
	}
	for _, sample := range t.Samples {
		tr.addSample(sample)
	}
	return json.NewEncoder(w).Encode(map[string]any{"displayTimeUnit": "ms", "traceEvents": tr.events})
}

type trace struct {
	events []traceEvent
	freeAt map[track][]time.Duration // when each of a track's threads is free again
	named  map[int]bool              // processes
}

type track struct {
	process int
	kind    timeline.Kind
}

func (tr *trace) addSpan(s timeline.Span) {
	process := hostProcess
	if s.Kind.OnDevice() {
		process = firstDeviceProcess + s.Device
	}
	args := map[string]any{"job": s.Job, "partition": s.Partition}
	if s.Bytes > 0 {
		args["bytes"] = s.Bytes
	}
	tr.nameProcess(process)
	thread := tr.freeThread(track{process, s.Kind}, s.Interval)
	tr.events = append(tr.events, traceEvent{
		Phase: "X", Name: cmp.Or(s.Name, string(s.Kind)), Category: string(s.Kind), Process: process, Thread: thread,
		Time: s.Start.Microseconds(), Duration: s.Duration().Microseconds(), Args: args,
	})
}

// freeThread returns a thread of the track that is free for the interval. Perfetto
// drops slices that overlap on one thread without nesting.
func (tr *trace) freeThread(k track, interval timeline.Interval) (thread int) {
	// Thread ids are global to a trace, and set the order of its tracks.
	const threadsPerTrack = 10_000
	kinds := timeline.Kinds()
	first := (k.process*len(kinds) + slices.Index(kinds, k.kind)) * threadsPerTrack

	i := slices.IndexFunc(tr.freeAt[k], func(free time.Duration) bool { return free <= interval.Start })
	if i < 0 {
		i = len(tr.freeAt[k])
		tr.freeAt[k] = append(tr.freeAt[k], 0)
		tr.events = append(tr.events, traceEvent{
			Phase: "M", Name: "thread_name", Process: k.process, Thread: first + i, Args: map[string]any{"name": k.kind},
		})
	}
	tr.freeAt[k][i] = interval.End
	return first + i
}

func (tr *trace) nameProcess(process int) {
	if tr.named[process] {
		return
	}
	tr.named[process] = true
	name := "host"
	if process != hostProcess {
		name = fmt.Sprintf("device %d", process-firstDeviceProcess)
	}
	tr.events = append(tr.events, traceEvent{Phase: "M", Name: "process_name", Process: process, Args: map[string]any{"name": name}})
}

func (tr *trace) addSample(s timeline.Sample) {
	process := firstDeviceProcess + s.Device
	tr.nameProcess(process)
	counter := func(name, unit string, value float64) {
		if !math.IsNaN(value) {
			tr.events = append(tr.events, traceEvent{
				Phase: "C", Name: name, Process: process, Time: s.At.Microseconds(), Args: map[string]any{unit: value},
			})
		}
	}
	counter("utilization", "%", s.Utilization)
	counter("power", "W", s.Watts)
	counter("PCIe rx", "GB/s", s.RxBytes/1e9)
	counter("PCIe tx", "GB/s", s.TxBytes/1e9)
}
