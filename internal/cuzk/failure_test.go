package cuzk_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
)

func TestEveryErrorOfTheEngineKeepsItsClasses(t *testing.T) {
	all := []error{
		engine.ErrBadInput, engine.ErrBadKey, engine.ErrOverloaded, engine.ErrOutOfMemory, engine.ErrHostShortage,
		engine.ErrDeviceFault, engine.ErrNoDevice, engine.ErrClosed, errors.ErrUnsupported,
	}
	for _, class := range all {
		sent := fmt.Errorf("partition 3: %w", class)
		details := cuzk.ErrorDetails(sent)
		details.ErrorClasses = append(details.ErrorClasses, "of a later release")
		got := cuzk.JobError(&pb.ProveResponse{Result: &pb.AwaitProofResponse{ErrorMessage: sent.Error()}, Details: details}, 1)
		assert.EqualError(t, got, sent.Error())
		for _, other := range all {
			assert.Equal(t, errors.Is(sent, other), errors.Is(got, other), "%v as %v", class, other)
		}
	}
}
