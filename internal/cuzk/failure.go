package cuzk

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/filecoin-project/go-state-types/abi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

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

// ErrKillsProver is the error of a request that the daemon gave up on, after several provers had
// ended while they worked on it.
var ErrKillsProver = errors.New("the request keeps ending the prover")

// CrashTries is how often a client that waits out all other trouble gets ErrKillsProver for one
// request before it gives up. Each try ends five provers, and with them all callers' running work.
const CrashTries = 2

// A class is a kind of error that keeps its identity across the protocol.
type class struct {
	is   error
	name string // in Details.error_classes
	// cause and code are its name in the daemon's log and metrics, and its gRPC status. A class
	// without them counts as the wider one that its errors also match, or as "other".
	cause string
	code  codes.Code
}

// classes is in order of precedence.
var classes = []class{
	{engine.ErrBadInput, "bad_input", "bad_input", codes.InvalidArgument},
	{errors.ErrUnsupported, "unsupported", "unsupported", codes.Unimplemented},
	{fs.ErrNotExist, "missing_file", "missing_key", codes.NotFound},
	{engine.ErrBadKey, "bad_key", "bad_key", codes.FailedPrecondition},
	{engine.ErrOverloaded, "overloaded", "overload", codes.ResourceExhausted},
	{engine.ErrOutOfMemory, "out_of_memory", "out_of_memory", codes.ResourceExhausted},
	{engine.ErrDeviceFault, "device_fault", "device_fault", codes.Unavailable},
	{ErrKillsProver, "prover_crash", "prover_crash", codes.Aborted},
	{is: filecoin.ErrUnpublishedKey, name: "unpublished_key"},
	{is: engine.ErrHostShortage, name: "host_shortage"},
	{is: engine.ErrNoDevice, name: "no_device"},
	{is: engine.ErrClosed, name: "closed"},
}

var otherClass = class{cause: "other", code: codes.Internal}

func classOf(err error) class {
	for _, c := range classes {
		if c.cause != "" && errors.Is(err, c.is) {
			return c
		}
	}
	return otherClass
}

// Cause returns the name of an error's class in the daemon's log and metrics.
func Cause(err error) string { return classOf(err).cause }

// Causes returns every name that Cause may.
func Causes() []string {
	names := []string{otherClass.cause}
	for _, c := range classes {
		if c.cause != "" {
			names = append(names, c.cause)
		}
	}
	return names
}

// Status returns the gRPC error of a call that failed with err. Its details hold err's classes.
func Status(err error) error {
	st, _ := status.New(classOf(err).code, strings.ToValidUTF8(err.Error(), "?")).WithDetails(ErrorDetails(err)) // fails only for OK
	return st.Err()
}

// CallError is the inverse of Status. An answer without details has the first class of its code.
// A refusal that would be repeated, as that of a request which is too large, is bad input.
func CallError(st *status.Status, trailer metadata.MD) error {
	for _, detail := range st.Details() {
		if details, ok := detail.(*pb.Details); ok {
			return newRemoteError(st.Message(), details)
		}
	}
	err := &remoteError{text: st.Message()}
	if slices.Contains(trailer.Get(RetryTrailer), NeverRetry) {
		err.classes = []error{engine.ErrBadInput}
	} else if i := slices.IndexFunc(classes, func(c class) bool { return c.code == st.Code() }); i >= 0 {
		err.classes = []error{classes[i].is}
	}
	return err
}

// ErrorDetails returns the classes and the bad sectors of a job's error, which may be nil.
func ErrorDetails(err error) *pb.Details {
	details := new(pb.Details)
	for _, c := range classes {
		if errors.Is(err, c.is) {
			details.ErrorClasses = append(details.ErrorClasses, c.name)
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
	err := newRemoteError(response.GetResult().GetErrorMessage(), details)
	if response.GetResult().GetStatus() == pb.AwaitProofResponse_CANCELLED && !details.GetInterrupted() {
		err.classes = append(err.classes, context.Canceled)
	}
	return err
}

// A remoteError has the daemon's text, and matches what the daemon's error matched.
type remoteError struct {
	text    string
	classes []error
}

func newRemoteError(text string, details *pb.Details) *remoteError {
	err := &remoteError{text: text}
	for _, c := range classes {
		if slices.Contains(details.GetErrorClasses(), c.name) {
			err.classes = append(err.classes, c.is)
		}
	}
	return err
}

func (e *remoteError) Error() string   { return e.text }
func (e *remoteError) Unwrap() []error { return e.classes }
