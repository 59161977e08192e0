// Package device describes a card in Go terms, and has the means to keep one busy:
// accounted memory, rings for streamed points, double-buffered steps and their timing.
// Package cuda implements Card without making it public. The contracts of the kernels
// are in cuda/include/kiln_cuda.h.
package device

import (
	"time"
	"unsafe"
)

// Properties describe a card.
type Properties struct {
	Ordinal         int
	Name            string
	PCIBusID        string
	Major, Minor    int // the compute capability
	Multiprocessors int
	TotalMemory     int64
	Tuning          Tuning
}

// A Ptr is an address on a card.
type Ptr uint64

// Add returns the address that many bytes further.
func (p Ptr) Add(bytes int) Ptr { return p + Ptr(bytes) }

// A Card is one GPU. It is safe for concurrent use.
type Card interface {
	Properties() Properties
	// Retuned returns a handle of the same card with another tuning.
	Retuned(Tuning) Card
	// Monitor is shared with the handles that Retuned returns, and with no other handle of the same GPU.
	Monitor() *Monitor
	// Open makes the card ready, or says why kiln cannot run on it.
	Open() error
	FreeMemory() (int64, error)
	Alloc(bytes int) (Ptr, error)
	Free(Ptr)
	// Pin registers memory outside the Go heap with every card.
	Pin(buf []byte) error
	// Unpin takes the same slice. Any card can unpin it. If one fails to, hostmem.Free will not
	// unmap the memory.
	Unpin(buf []byte) error
	// Mapped returns the address at which kernels, but not Copy, read a pinned buffer.
	Mapped(buf []byte) (Ptr, error)
	NewStream(highPriority bool) (Stream, error)
	MSMScratchBytes(Group, Batch) (int, error)
	// TensorPassScratchBytes returns the scratch memory of any TensorPass.
	TensorPassScratchBytes() int
}

// A Stream is a queue of work, used by one goroutine at a time. Its methods only
// enqueue. After one fails the others do nothing, and the error is reported by
// every later event and by Sync, which clears it.
type Stream interface {
	Kernels
	// Upload and Download are asynchronous only if the host memory is pinned.
	Upload(dst Ptr, src []byte)
	Download(dst []byte, src Ptr)
	Copy(dst, src Ptr, bytes int)
	Fill(dst Ptr, value byte, bytes int)
	Record() Event
	After(Event)
	// Err reports a failure to enqueue, without waiting.
	Err() error
	Sync() error
	// Close waits for the stream's work.
	Close()
}

// An Event marks a place in a stream.
type Event interface {
	Wait() error
	// Since returns the time between two events that have both been reached.
	Since(Event) (time.Duration, error)
	// Free may be called while a stream is still waiting for the event.
	Free()
}

// Bytes views a slice of pointer-free values as bytes.
func Bytes[T any](values []T) []byte {
	var zero T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(zero)))
}

// Values views suitably aligned bytes as pointer-free values.
func Values[T any](bytes []byte) []T {
	var zero T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(bytes))), len(bytes)/int(unsafe.Sizeof(zero)))
}
