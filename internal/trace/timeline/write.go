package timeline

import (
	"fmt"
	"math"
	"net/url"
	"strings"
	"time"

	"github.com/kilnzk/kiln/engine"
)

const (
	linePrefix = "TIMELINE,"
	// formatVersion covers the events that kiln adds to cuzk's. New events and new
	// fields keep it, since readers skip what they do not know.
	formatVersion = 1

	headerEvent = "KILN"
	sampleEvent = "NVML"
	noJob       = "-"
)

// escape leaves no comma, space, line break or control character in free text, so
// that a request id can forge neither a field nor a line.
func escape(text string) string { return url.QueryEscape(text) }

func appendLine(lines []byte, at time.Duration, event, job, detail string) []byte {
	return fmt.Appendf(lines, "%s%d,%s,%s,%s\n", linePrefix, at.Milliseconds(), event, job, detail)
}

func appendHeader(lines []byte, title string) []byte {
	return appendLine(lines, 0, headerEvent, noJob, fmt.Sprintf("version=%d,title=%s", formatVersion, escape(title)))
}

func appendSpan(lines []byte, s Span) []byte {
	detail := fmt.Appendf(nil, "start_us=%d,end_us=%d", s.Start.Microseconds(), s.End.Microseconds())
	if s.Kind.ofPartition() {
		detail = fmt.Appendf(detail, ",partition=%d", s.Partition)
	}
	if s.Kind.OnDevice() {
		detail = fmt.Appendf(detail, ",gpu=%d,worker=%d", s.Device, s.Worker)
	}
	if s.Name != "" {
		detail = fmt.Appendf(detail, ",name=%s", escape(s.Name))
	}
	if s.Bytes != 0 {
		detail = fmt.Appendf(detail, ",bytes=%d", s.Bytes)
	}
	return appendLine(lines, s.End, strings.ToUpper(string(s.Kind)), escape(s.Job), string(detail))
}

// appendCuzkLines adds the lines, if any, that cuzk writes at such an event.
func appendCuzkLines(lines []byte, at time.Duration, e engine.Event) []byte {
	add := func(event, format string, args ...any) {
		lines = appendLine(lines, at, event, escape(e.Job), fmt.Sprintf(format, args...))
	}
	switch e.Kind {
	case engine.SynthStart:
		add(synthStart, "partition=%d", e.Partition)
	case engine.SynthEnd:
		add(synthEnd, "partition=%d,synth_ms=%d", e.Partition, e.Elapsed.Milliseconds())
	case engine.Queued:
		add(gpuQueue, "partition=%d", e.Partition)
	case engine.Pickup:
		add(gpuPickup, "worker=%d,partition=%d", e.Worker, e.Partition)
		add(gpuStart, "worker=%d,partition=%d", e.Worker, e.Partition)
	case engine.Released:
		add(gpuEnd, "worker=%d,partition=%d,gpu_ms=%d", e.Worker, e.Partition, e.Elapsed.Milliseconds())
	default:
	}
	return lines
}

// sensors returns a sample's values under the names that they have in a line.
func (s *Sample) sensors() [4]sensor {
	return [4]sensor{{"util", &s.Utilization}, {"watts", &s.Watts}, {"rx", &s.RxBytes}, {"tx", &s.TxBytes}}
}

type sensor struct {
	name  string
	value *float64
}

func appendSample(lines []byte, s Sample) []byte {
	detail := fmt.Appendf(nil, "gpu=%d", s.Device)
	for _, sensor := range s.sensors() {
		if !math.IsNaN(*sensor.value) {
			detail = fmt.Appendf(detail, ",%s=%.0f", sensor.name, *sensor.value)
		}
	}
	return appendLine(lines, s.At, sampleEvent, noJob, string(detail))
}
