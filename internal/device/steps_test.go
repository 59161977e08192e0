package device

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
)

// An instantStream's work has ended once it is enqueued. Each download writes its address.
type instantStream struct{ Stream }

func (instantStream) Download(dst []byte, src Ptr) { dst[0] = byte(src) }
func (instantStream) Record() Event                { return pastEvent{} }

type pastEvent struct{ Event }

func (pastEvent) Wait() error { return nil }
func (pastEvent) Free()       {}

// foldingRunner returns one whose steps append their numbers to folded. Each first calls beforeFold.
func foldingRunner(steps int, folded *[]byte, beforeFold func()) *Runner {
	r := &Runner{Stream: instantStream{}, Results: make([]byte, 2*ResultBytes)}
	for i := range steps {
		r.Steps = append(r.Steps, Step{Issue: func() {}, Result: Ptr(i), ResultBytes: 1, Fold: func(result []byte) {
			beforeFold()
			*folded = append(*folded, result[0])
		}})
	}
	return r
}

func TestASlowFoldHoldsUpNoStep(t *testing.T) {
	var folded []byte
	allIssued := make(chan struct{})
	r := foldingRunner(6, &folded, func() { <-allIssued })
	r.Steps[5].Issue = func() { close(allIssued) }
	require.NoError(t, r.Run(t.Context().Err, false))
	require.Equal(t, []byte{0, 1, 2, 3, 4}, folded)
	require.NoError(t, r.Finish())
	require.Equal(t, []byte{0, 1, 2, 3, 4, 5}, folded)
}

func TestAnInterruptedRunHasFoldedTheStepsThatItWaitedFor(t *testing.T) {
	for singleBuffer, want := range map[bool][]byte{false: {0, 1}, true: {0, 1, 2}} {
		var folded []byte
		ctx, cancel := context.WithCancel(t.Context())
		r := foldingRunner(6, &folded, func() {})
		r.Steps[2].Issue = cancel
		require.Equal(t, context.Canceled, r.Run(ctx.Err, singleBuffer))
		require.Equal(t, want, folded)
	}
}
