// Package link is the protocol between the daemon's front and its prover: HTTP/2 over one
// connection, with JSON for all but the requests, which pass as they came.
//
// A reload gives a running front a prover of another release, older or newer. So names and
// meanings here may be added to, but any other change must raise Protocol.
package link

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"net/netip"
	"strings"
	"time"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/cuzk/endpoint"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
)

// Protocol must be the same at both ends.
const Protocol = 1

// A Prover is what the front needs of a prover. Configure comes first and Open second, once
// each. Only Report may be called before they have succeeded.
type Prover interface {
	// Configure reads the settings. It touches no card and takes little memory, so it may run
	// beside the prover that this one is to replace.
	Configure(ctx context.Context, setup Setup) (Plan, error)
	// Open opens and tests the cards, except those left out. If none works, the report says so.
	Open(ctx context.Context, leftOut LeftOut) (Report, error)
	// Prove makes a verified proof of an encoded SubmitProofRequest. It calls started, which
	// must not block, when a card computes the job.
	Prove(ctx context.Context, job Job, request io.Reader, started func()) (jobs.Output, error)
	// Preload loads a key and makes a proof with it on each card.
	Preload(ctx context.Context, circuit string) (*pb.PreloadSrsResponse, error)
	Evict(ctx context.Context, circuit string) (*pb.EvictSrsResponse, error)
	// Report describes the prover now.
	Report(ctx context.Context) (Report, error)
	// LastReport waits until no card is left.
	LastReport(ctx context.Context) (Report, error)
	// Metrics returns the prover's own, in Prometheus's text format.
	Metrics(ctx context.Context) (string, error)
	// Chart returns the status page's waterfall.
	Chart(ctx context.Context) (json.RawMessage, error)
}

// A Setup is a prover's configuration. The prover parses it, since it may know settings
// that the front does not.
type Setup struct {
	Protocol  int               `json:"protocol"`
	File      string            `json:"file"` // only names Text in messages
	Text      []byte            `json:"text"`
	Overrides map[string]string `json:"overrides"`
	// Loaded lists the circuits whose keys the prover before this one had.
	Loaded []string `json:"loaded"`
	// Cards has the VRAM of each card that earlier provers found. CUDA lists none that has left the bus.
	Cards []int64 `json:"cards"`
	// Replacing says that that one still runs. The keys are then checked first.
	Replacing bool `json:"replacing"`
}

// A Plan is what a prover makes of its Setup.
type Plan struct {
	Version  string    `json:"version"`
	KeyDir   string    `json:"key_dir"`
	Settings Settings  `json:"settings"`
	Warnings []string  `json:"warnings"`
	Preloads []Preload `json:"preloads"` // most urgent first
}

// A Preload is a circuit to try before the prover is ready.
type Preload struct {
	Circuit string `json:"circuit"`
	// First makes all jobs but WinningPoSts wait for it.
	First bool `json:"first"`
	// Optional says that nobody asked for it, so that a failure is only a warning.
	Optional bool `json:"optional"`
}

// Settings are those that the front follows.
type Settings struct {
	Fixed

	Allow            []netip.Prefix   `json:"allow"`
	Cert             string           `json:"cert"`
	Key              string           `json:"key"`
	ClientCA         string           `json:"client_ca"`
	Fallback         endpoint.Address `json:"fallback"`
	AllowUnpublished bool             `json:"allow_unpublished"`
	DrainTimeout     time.Duration    `json:"drain_timeout"`
	KeepResults      time.Duration    `json:"keep_results"`
	LogLevel         slog.Level       `json:"log_level"`

	Budget       int64               `json:"budget"`
	EngineBudget int64               `json:"engine_budget"`
	MaxMessage   int64               `json:"max_message"`
	MaxBytes     [jobs.Classes]int64 `json:"max_bytes"`
	MaxJobs      int                 `json:"max_jobs"`
	MaxWaiting   int                 `json:"max_waiting"`
}

// Fixed holds the settings that last as long as the front does.
type Fixed struct {
	Listen       endpoint.Address `json:"listen"`
	StatusListen endpoint.Address `json:"status_listen"`
	SocketMode   fs.FileMode      `json:"socket_mode"`
	TLS          bool             `json:"tls"`
	LogJSON      bool             `json:"log_json"`
}

// A Job goes with a request.
type Job struct {
	ID        string    `json:"id"`
	RequestID string    `json:"request_id"`
	Kind      fil.Kind  `json:"kind"`
	Size      int64     `json:"size"` // of the request
	Submitted time.Time `json:"submitted"`
	Due       time.Time `json:"due"` // may be zero
}

// ErrBroken means that a call got no answer.
var ErrBroken = errors.New("the link to the prover broke")

// ErrNeedsCard marks the error of a job that fits no card in service, while a larger one is out.
var ErrNeedsCard = errors.New("it may fit a card that is out of service")

// A Failure is an error of a prover in another process, or on another host. It matches the
// classes that the original did.
type Failure struct {
	Text    string      `json:"text"`
	Details *pb.Details `json:"details"`
	// NeedsCard says that the original matched ErrNeedsCard.
	NeedsCard bool `json:"needs_card,omitempty"`
}

// FailureOf returns nil for nil.
func FailureOf(err error) *Failure {
	if err == nil {
		return nil
	}
	f := &Failure{strings.ToValidUTF8(err.Error(), "?"), cuzk.ErrorDetails(err), errors.Is(err, ErrNeedsCard)} // protobuf takes no other text
	if original, ok := errors.AsType[*Failure](err); ok {                                                      // which may have classes that this release lacks
		f.Details.ErrorClasses, f.Details.BadSectors = original.Details.GetErrorClasses(), original.Details.GetBadSectors()
	}
	return f
}

func (f *Failure) Error() string { return f.Text }

func (f *Failure) Unwrap() error { return cuzk.JobError(&pb.ProveResponse{Details: f.Details}, 0) }
