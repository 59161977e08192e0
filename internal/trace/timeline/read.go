package timeline

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Limits on what Read accepts, far above any real log.
const (
	maxLineBytes = 1 << 16 // longer lines are skipped
	maxEvents    = 5_000_000
	maxTime      = 10 * 365 * 24 * time.Hour
	maxIndex     = 1 << 20 // of a partition, device or worker
	maxBytes     = 1 << 40 // of a transfer, and of a sensor's value
)

// ErrEmpty is Read's answer to a log that describes no finished work.
var ErrEmpty = errors.New("no TIMELINE line describes finished work")

var colourCode = regexp.MustCompile("\x1b\\[[0-9;?]*[A-Za-z]")

// aboutAJob matches the start of the daemon's log line about a job, in text or JSON. What
// follows holds a request id, which is the caller's text even if it looks like an event.
var aboutAJob = regexp.MustCompile(`msg\\?"?[=:].*[ "]job\\?"?[=:]`)

// Read collects the TIMELINE lines of a log, kiln's or cuzk's. It skips other
// lines, colour codes, and whatever a logger put before a line. Damaged lines are
// counted in Notes. If the log holds several runs, Read returns the last that did
// any work.
func Read(r io.Reader) (*Timeline, error) {
	p := &parser{}
	in := bufio.NewReaderSize(r, maxLineBytes)
	for number, tooLong := 1, false; ; {
		line, err := in.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			tooLong = true
			continue
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if !tooLong {
			if err := p.line(number, line); err != nil {
				return nil, fmt.Errorf("line %d: %w", number, err)
			}
		}
		if err != nil {
			return p.finish()
		}
		number, tooLong = number+1, false
	}
}

type parser struct {
	run      run
	last     *Timeline // the latest run that ended with some work done
	runs     int
	events   int
	damaged  int
	firstBad int // line number
}

// A run gathers the lines between two starts of an engine.
type run struct {
	Timeline
	fromKiln bool
	cuzk     cuzkMatcher
}

// line returns an error only if reading cannot go on.
func (p *parser) line(number int, line []byte) error {
	if bytes.IndexByte(line, '\x1b') >= 0 {
		line = colourCode.ReplaceAll(line, nil)
	}
	before, line, found := bytes.Cut(line, []byte(linePrefix))
	if !found || aboutAJob.Match(before) {
		return nil
	}
	if p.events++; p.events > maxEvents {
		return fmt.Errorf("more than %d TIMELINE lines; cut the log to the period of interest", maxEvents)
	}
	// A logger that wraps each line in JSON ends it with a quote or an escaped break.
	text := string(bytes.TrimSpace(line))
	if end := strings.IndexAny(text, `"\`); end >= 0 && strings.HasSuffix(text, "}") {
		text = text[:end]
	}
	ok, err := p.event(text)
	if !ok {
		p.damaged++
		p.firstBad = cmp.Or(p.firstBad, number)
	}
	return err
}

// event handles "<ms>,<event>,<job>,<detail>" and reports whether it was sound.
func (p *parser) event(text string) (ok bool, err error) {
	parts := strings.SplitN(text, ",", 3)
	if len(parts) < 3 {
		return false, nil
	}
	ms, err := strconv.ParseUint(parts[0], 10, 63)
	if err != nil || int64(ms) > maxTime.Milliseconds() {
		return false, nil
	}
	at, event := time.Duration(ms)*time.Millisecond, parts[1]
	if isCuzkEvent(event) {
		if !p.run.fromKiln && p.run.cuzk.restartedAt(at) {
			p.endRun()
		}
		return p.run.cuzk.add(at, event, parts[2]), nil
	}
	job, rest, _ := strings.Cut(parts[2], ",")
	d := parseDetail(rest)
	switch kind := Kind(strings.ToLower(event)); {
	case event == headerEvent:
		err = p.header(d)
	case event == sampleEvent:
		p.run.addSample(at, d)
	case slices.Contains(Kinds(), kind):
		p.run.addSpan(kind, job, d)
	}
	return !d.damaged, err
}

func (p *parser) header(d *detail) error {
	version := d.required("version", maxIndex)
	if d.damaged {
		return nil
	}
	if version > formatVersion {
		return fmt.Errorf("timeline format %d is newer than this kiln reads (%d); upgrade kiln", version, formatVersion)
	}
	p.endRun()
	p.run.fromKiln, p.run.Title = true, d.unescape(d.fields["title"])
	return nil
}

func (r *run) addSpan(kind Kind, job string, d *detail) {
	span := Span{
		Interval: Interval{
			Start: time.Duration(d.required("start_us", maxTime.Microseconds())) * time.Microsecond,
			End:   time.Duration(d.required("end_us", maxTime.Microseconds())) * time.Microsecond,
		},
		Kind:      kind,
		Name:      d.unescape(d.fields["name"]),
		Job:       d.unescape(job),
		Partition: d.index("partition"),
		Device:    d.index("gpu"),
		Worker:    d.index("worker"),
		Bytes:     d.optional("bytes", maxBytes),
	}
	if d.damaged = d.damaged || span.End < span.Start; !d.damaged {
		r.fromKiln, r.Spans = true, append(r.Spans, span)
	}
}

func (r *run) addSample(at time.Duration, d *detail) {
	sample := Sample{At: at, Device: d.index("gpu")}
	for _, sensor := range sample.sensors() {
		*sensor.value = math.NaN()
		if _, present := d.fields[sensor.name]; present {
			*sensor.value = float64(d.required(sensor.name, maxBytes))
		}
	}
	if !d.damaged {
		r.Samples = append(r.Samples, sample)
	}
}

func (p *parser) endRun() {
	t := p.run.Timeline
	if !p.run.fromKiln { // otherwise cuzk's events only repeat kiln's, less precisely
		t.Spans, t.Notes = p.run.cuzk.result()
	}
	if len(t.Spans) > 0 {
		slices.SortStableFunc(t.Samples, func(a, b Sample) int { return cmp.Compare(a.At, b.At) })
		p.last = &t
		p.runs++
	}
	p.run = run{}
}

func (p *parser) finish() (*Timeline, error) {
	p.endRun()
	if p.last == nil {
		return nil, ErrEmpty
	}
	if p.runs > 1 {
		p.last.Notes = append(p.last.Notes, fmt.Sprintf("The log holds %d runs; this is the last.", p.runs))
	}
	if p.damaged > 0 {
		p.last.Notes = append(p.last.Notes,
			fmt.Sprintf("Damaged TIMELINE lines skipped: %d, the first at line %d.", p.damaged, p.firstBad))
	}
	return p.last, nil
}

// A detail is a line's key=value fields. Its accessors set damaged on a bad value.
type detail struct {
	fields  map[string]string
	damaged bool
}

func parseDetail(text string) *detail {
	d := &detail{fields: map[string]string{}}
	for field := range strings.SplitSeq(text, ",") {
		key, value, _ := strings.Cut(field, "=")
		d.fields[key] = value
	}
	return d
}

func (d *detail) required(key string, limit int64) int64 {
	n, err := strconv.ParseInt(d.fields[key], 10, 64)
	if err != nil || n < 0 || n > limit {
		d.damaged = true
		return 0
	}
	return n
}

func (d *detail) optional(key string, limit int64) int64 {
	if _, present := d.fields[key]; !present {
		return 0
	}
	return d.required(key, limit)
}

func (d *detail) index(key string) int { return int(d.optional(key, maxIndex)) }

func (d *detail) unescape(text string) string {
	text, err := url.QueryUnescape(text)
	d.damaged = d.damaged || err != nil
	return text
}
