package multiexp

import "context"

// An Offload has a card sum points of G1 times their scalars. It returns the affine sum, or nil if no
// card has those points or can sum them.
type Offload func(ctx context.Context, points, scalars []byte) []byte

type offloadKey struct{}

// WithOffload returns a context in which OnCard calls offload.
func WithOffload(ctx context.Context, offload Offload) context.Context {
	return context.WithValue(ctx, offloadKey{}, offload)
}

// OnCard calls the context's Offload, or returns nil if it has none.
func OnCard(ctx context.Context, points, scalars []byte) []byte {
	if offload, ok := ctx.Value(offloadKey{}).(Offload); ok {
		return offload(ctx, points, scalars)
	}
	return nil
}
