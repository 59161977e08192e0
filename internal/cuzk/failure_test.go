package cuzk_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
)

func TestEveryErrorOfTheEngineKeepsItsClasses(t *testing.T) {
	all := []error{
		engine.ErrBadInput, engine.ErrBadKey, engine.ErrOverloaded, engine.ErrOutOfMemory, engine.ErrHostShortage,
		engine.ErrDeviceFault, engine.ErrNoDevice, engine.ErrClosed, errors.ErrUnsupported, filecoin.ErrUnpublishedKey,
	}
	for _, class := range all {
		sent := fmt.Errorf("partition 3: %w", class)
		details := cuzk.ErrorDetails(sent)
		details.ErrorClasses = append(details.ErrorClasses, "of a later release")
		got := cuzk.JobError(&pb.ProveResponse{Result: &pb.AwaitProofResponse{ErrorMessage: sent.Error()}, Details: details}, 1)
		assert.EqualError(t, got, sent.Error())
		called := cuzk.CallError(status.Convert(cuzk.Status(sent)), nil)
		assert.EqualError(t, called, sent.Error())
		for _, other := range all {
			assert.Equal(t, errors.Is(sent, other), errors.Is(got, other), "%v as %v", class, other)
			assert.Equal(t, errors.Is(sent, other), errors.Is(called, other), "%v as %v", class, other)
		}
	}
}

func TestAnOversizedRequestIsNoOverload(t *testing.T) {
	refusal := status.New(codes.ResourceExhausted, "refused")
	assert.ErrorIs(t, cuzk.CallError(refusal, nil), engine.ErrOverloaded)
	oversized := cuzk.CallError(refusal, metadata.Pairs(cuzk.RetryTrailer, cuzk.NeverRetry))
	assert.ErrorIs(t, oversized, engine.ErrBadInput)
	assert.NotErrorIs(t, oversized, engine.ErrOverloaded)
}
