//go:build cuda

package cuda

// #include "kiln_cuda.h"
import "C"

import (
	"cmp"
	"time"

	"github.com/kilnzk/kiln/internal/device"
)

type stream struct {
	card *card
	c    C.kiln_stream
	err  error
}

func (c *card) NewStream(highPriority bool) (device.Stream, error) {
	created := C.kiln_stream{
		device: c.device, multiprocessors: C.int(c.properties.Multiprocessors),
		tensor_field: flag(c.properties.Tuning.TensorField), shared_bytes: u32(c.properties.Tuning.SharedBytes),
	}
	if err := c.call("create a stream", func() C.int { return C.kiln_stream_create(&created, flag(highPriority)) }); err != nil {
		return nil, err
	}
	return &stream{card: c, c: created}, nil
}

// on returns the stream for a call to a curve's kernels.
func (s *stream) on(curve device.Curve) C.kiln_stream {
	c := s.c
	c.curve = C.int(curve)
	return c
}

// enqueue makes the call unless an earlier one has failed: later kernels would use the
// failed one's undefined output as indexes.
func (s *stream) enqueue(doing string, call func() C.int) {
	if s.err == nil {
		s.err = s.card.call(doing, call)
	}
}

func (s *stream) Upload(dst device.Ptr, src []byte) {
	for offset, piece := range pieces(src) {
		s.enqueue("upload", func() C.int { return C.kiln_upload(s.c, ptr(dst.Add(offset)), start(piece), C.uint64_t(len(piece))) })
	}
}

func (s *stream) Download(dst []byte, src device.Ptr) {
	for offset, piece := range pieces(dst) {
		s.enqueue("download", func() C.int { return C.kiln_download(s.c, start(piece), ptr(src.Add(offset)), C.uint64_t(len(piece))) })
	}
}

func (s *stream) Copy(dst, src device.Ptr, bytes int) {
	s.enqueue("copy", func() C.int { return C.kiln_copy(s.c, ptr(dst), ptr(src), C.uint64_t(bytes)) })
}

func (s *stream) Fill(dst device.Ptr, value byte, bytes int) {
	s.enqueue("fill", func() C.int { return C.kiln_fill(s.c, ptr(dst), C.int(value), C.uint64_t(bytes)) })
}

// Record works after a failure too, so that earlier work can be waited for.
func (s *stream) Record() device.Event {
	var handle C.uintptr_t
	err := s.card.always("record an event", func() C.int {
		code := C.kiln_event_create(s.c.device, &handle)
		if code == 0 {
			if code = C.kiln_record(s.c, handle); code != 0 {
				C.kiln_event_destroy(s.c.device, handle)
				handle = 0
			}
		}
		return code
	})
	s.err = cmp.Or(s.err, err)
	return &event{s.card, handle, s.err}
}

func (s *stream) After(other device.Event) {
	e := other.(*event)
	s.err = cmp.Or(s.err, e.err)
	s.enqueue("order two streams", func() C.int { return C.kiln_after(s.c, e.handle) })
}

func (s *stream) Err() error { return s.err }

func (s *stream) Sync() error {
	e := s.Record()
	defer e.Free()
	s.err = nil
	return e.Wait()
}

func (s *stream) Close() {
	_ = s.Sync() // Whoever needed the work has seen its error.
	_ = s.card.always("destroy a stream", func() C.int { return C.kiln_stream_destroy(s.c) })
}

type event struct {
	card   *card
	handle C.uintptr_t // zero if it could not be recorded
	err    error       // of the work before it
}

func (e *event) Wait() error {
	if e.handle == 0 {
		return e.err
	}
	return cmp.Or(e.err, e.card.always("wait for the card", func() C.int { return C.kiln_event_wait(e.card.device, e.handle) }))
}

func (e *event) Since(other device.Event) (time.Duration, error) {
	from := other.(*event)
	if err := cmp.Or(from.err, e.err); err != nil {
		return 0, err
	}
	var milliseconds C.float
	err := e.card.call("time an event", func() C.int { return C.kiln_event_elapsed(e.card.device, from.handle, e.handle, &milliseconds) })
	return time.Duration(float64(milliseconds) * float64(time.Millisecond)), err
}

func (e *event) Free() {
	if e.handle != 0 {
		_ = e.card.always("destroy an event", func() C.int { return C.kiln_event_destroy(e.card.device, e.handle) })
		e.handle = 0
	}
}
