package gpuwork

import (
	"errors"
	"fmt"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/gpuapi"
)

// Classify turns an error of a card, if there is one, into one of the backend's.
func Classify(card gpuapi.Card, err error) error {
	if err == nil {
		return nil
	}
	class := backend.ErrFault
	if errors.Is(err, gpuapi.ErrOutOfMemory) {
		class = backend.ErrNoRoom
	}
	return fmt.Errorf("%w on GPU %d: %w", class, card.Properties().Ordinal, err)
}
