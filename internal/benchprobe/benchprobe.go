// Package benchprobe lets the kiln command steer package bench with types that
// are not public. As with package probe, they travel in the workload's context.
package benchprobe

import (
	"context"
	"time"

	"github.com/kilnzk/kiln/internal/fil/task"
)

// A Target is something that proves, such as a daemon's client.
type Target interface {
	// String names the target in reports.
	String() string
	// Preload readies the key of a circuit, such as "porep-32g".
	Preload(ctx context.Context, circuitID string) error
	// Prove may be called concurrently. If the target is too busy to take the
	// request, the error wraps engine.ErrOverloaded.
	Prove(ctx context.Context, id string, req task.Request) (Outcome, error)
}

// An Outcome is a proof and where its time went. Synthesis and Compute are summed
// over the partitions.
type Outcome struct {
	Proof                     []byte
	Queue, Synthesis, Compute time.Duration
}

type (
	remoteKey struct{}
	inputKey  struct{}
)

// WithRemote makes a target prove in place of an engine in this process. Its proofs
// are verified afterwards with the verifying keys in the key folder, if one is given.
func WithRemote(ctx context.Context, target Target) context.Context {
	return context.WithValue(ctx, remoteKey{}, target)
}

// Remote returns the context's target, or nil.
func Remote(ctx context.Context) Target {
	target, _ := ctx.Value(remoteKey{}).(Target)
	return target
}

// WithInput makes a workload prove one request every time, in place of simulated sectors.
func WithInput(ctx context.Context, req *task.Request) context.Context {
	return context.WithValue(ctx, inputKey{}, req)
}

// Input returns the context's request, or nil.
func Input(ctx context.Context) *task.Request {
	req, _ := ctx.Value(inputKey{}).(*task.Request)
	return req
}
