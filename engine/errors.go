package engine

import (
	"errors"
	"fmt"

	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/backend/devices"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

// An error from a job matches one of these under errors.Is, unless it is the
// error of the job's context.
var (
	// ErrBadInput means that the job itself is at fault, as when a witness does
	// not satisfy its circuit. It will fail again.
	ErrBadInput = snark.ErrBadInput
	// ErrBadKey means that the key is missing, damaged or not the circuit's. The
	// next job that names the key opens it afresh.
	ErrBadKey = groth16.ErrBadKey
	// ErrOverloaded means that Config.MaxJobs was reached. Try again later.
	ErrOverloaded = errors.New("too many jobs")
	// ErrOutOfMemory means that the job does not fit the cards and the memory
	// budget, even with other work out of its way.
	ErrOutOfMemory = hostmem.ErrOutOfMemory
	// ErrHostShortage means that the system refused the process memory or a file
	// descriptor. The job, the key and the card are sound. The error also matches
	// ErrOutOfMemory.
	ErrHostShortage = hostmem.ErrShortage
	// ErrDeviceFault means that the hardware or its driver failed, and that doing
	// the work again did not help.
	ErrDeviceFault = device.ErrFault
	// ErrNoDevice means that no device is in service, so that no later job can
	// succeed either. It also matches ErrDeviceFault.
	ErrNoDevice = devices.ErrNone
	// ErrClosed means that the engine is closed, or is shutting down.
	ErrClosed = errors.New("the engine is closed")
)

// classify wraps err in kind, unless it matches that already.
func classify(kind, err error) error {
	if errors.Is(err, kind) {
		return err
	}
	return fmt.Errorf("%w: %w", kind, err)
}

// callRecovering calls the user's code, and turns its panic or runtime.Goexit into an error. That code
// runs on the engine's goroutines, where the user could not recover a panic, and where an exit would hang
// the job.
func callRecovering(f func() error) error {
	ended := make(chan error, 1)
	go func() {
		err := errors.New("it called runtime.Goexit")
		defer func() {
			if value := recover(); value != nil {
				err = fmt.Errorf("panic: %v", value)
			}
			ended <- err
		}()
		err = f()
	}()
	return <-ended
}

// A CUDAEndedError reports an error after which, by CUDA's manual, the process must start again to
// use CUDA. It is the Fault of the card that reported it first, and of every other that then fails a
// probe. If no card is left, jobs fail with ErrNoDevice, which wraps it. No job is at fault.
type CUDAEndedError struct {
	// Device is the ordinal of the card that reported it first.
	Device   int
	PCIBusID string
	Err      error
}

func (e *CUDAEndedError) Error() string { return fmt.Sprintf("%v; restart the process", e.Err) }

// Unwrap returns Err.
func (e *CUDAEndedError) Unwrap() error { return e.Err }
