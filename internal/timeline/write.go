package timeline

import (
	"fmt"
	"math"
	"net/url"
	"strings"
	"time"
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

// appendSpan adds the span's own line, and then the lines that cuzk has for it.
func appendSpan(lines []byte, s Span) []byte {
	detail := fmt.Appendf(nil, "start_us=%d,end_us=%d", s.Start.Microseconds(), s.End.Microseconds())
	if s.Kind != Job && s.Kind != KeyLoad {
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
	lines = appendLine(lines, s.End, strings.ToUpper(string(s.Kind)), escape(s.Job), string(detail))
	return appendCuzkLines(lines, s)
}

func appendCuzkLines(lines []byte, s Span) []byte {
	add := func(at time.Duration, event, format string, args ...any) {
		lines = appendLine(lines, at, event, escape(s.Job), fmt.Sprintf(format, args...))
	}
	switch s.Kind {
	case Synthesis:
		add(s.Start, synthStart, "partition=%d", s.Partition)
		add(s.End, synthEnd, "partition=%d,synth_ms=%d", s.Partition, s.Duration().Milliseconds())
	case Queue:
		add(s.Start, gpuQueue, "partition=%d", s.Partition)
	case Worker:
		add(s.Start, gpuPickup, "worker=%d,partition=%d", s.Worker, s.Partition)
		add(s.Start, gpuStart, "worker=%d,partition=%d", s.Worker, s.Partition)
		add(s.End, gpuEnd, "worker=%d,partition=%d,gpu_ms=%d", s.Worker, s.Partition, s.Duration().Milliseconds())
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
