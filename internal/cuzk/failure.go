package cuzk

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/filecoin-project/go-state-types/abi"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
)

// gRPC's own way for a server to say that a refused call would be refused again. It tells
// a request that is too large from a queue that is full, since both are RESOURCE_EXHAUSTED.
const (
	RetryTrailer = "grpc-retry-pushback-ms"
	NeverRetry   = "-1"
)

// errorClasses returns the errors that keep their identity across the protocol, by their
// names in Details.error_classes.
func errorClasses() map[string]error {
	return map[string]error{
		"bad_input": engine.ErrBadInput, "bad_key": engine.ErrBadKey, "missing_file": fs.ErrNotExist,
		"overloaded": engine.ErrOverloaded, "out_of_memory": engine.ErrOutOfMemory, "host_shortage": engine.ErrHostShortage,
		"device_fault": engine.ErrDeviceFault, "no_device": engine.ErrNoDevice, "closed": engine.ErrClosed,
		"unsupported": errors.ErrUnsupported,
	}
}

// ErrorDetails returns the classes and the bad sectors of a job's error, which may be nil.
func ErrorDetails(err error) *pb.Details {
	details, classes := new(pb.Details), errorClasses()
	for _, name := range slices.Sorted(maps.Keys(classes)) {
		if errors.Is(err, classes[name]) {
			details.ErrorClasses = append(details.ErrorClasses, name)
		}
	}
	if sectors, ok := errors.AsType[*filecoin.SectorsError](err); ok {
		for _, bad := range sectors.Bad {
			reason := strings.ToValidUTF8(bad.Err.Error(), "?")
			details.BadSectors = append(details.BadSectors, &pb.BadSector{Index: uint32(bad.Index), Number: uint64(bad.Number), Reason: reason})
		}
	}
	return details
}

// JobError is the inverse of ErrorDetails: it returns the error that a filecoin.Prover
// would have, for a job of that many vanilla proofs that did not complete.
func JobError(response *pb.ProveResponse, proofs int) error {
	details := response.GetDetails()
	if len(details.GetBadSectors()) > 0 {
		err := &filecoin.SectorsError{Total: proofs}
		for _, bad := range details.GetBadSectors() {
			err.Bad = append(err.Bad, filecoin.BadSector{
				Index: int(bad.GetIndex()), Number: abi.SectorNumber(bad.GetNumber()), Err: errors.New(bad.GetReason()),
			})
		}
		return err
	}
	err, classes := &jobError{text: response.GetResult().GetErrorMessage()}, errorClasses()
	for _, name := range details.GetErrorClasses() {
		if class, known := classes[name]; known {
			err.classes = append(err.classes, class)
		}
	}
	if response.GetResult().GetStatus() == pb.AwaitProofResponse_CANCELLED && !details.GetInterrupted() {
		err.classes = append(err.classes, context.Canceled)
	}
	return err
}

// A jobError has the daemon's text, and matches what the daemon's error matched.
type jobError struct {
	text    string
	classes []error
}

func (e *jobError) Error() string   { return e.text }
func (e *jobError) Unwrap() []error { return e.classes }
