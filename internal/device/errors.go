package device

import (
	"errors"
	"fmt"
)

var (
	// ErrUnavailable means that there is no card to use: the build has no CUDA
	// support, or the machine no driver or no card.
	ErrUnavailable = errors.New("no usable GPU")
	// ErrOutOfMemory means that the card refused an allocation.
	ErrOutOfMemory = errors.New("the card is out of memory")
	// ErrNoRoom means that a device's memory cannot hold the least that a circuit
	// needs. Closing other keys may help.
	ErrNoRoom = errors.New("not enough device memory")
	// ErrFault means that a device or its driver failed.
	ErrFault = errors.New("device fault")
	// ErrLost marks the errors after which, by CUDA's manual, the process must start again to use CUDA.
	ErrLost = errors.New("this ends CUDA for the process")
)

// Classify turns an error of a card, if there is one, into ErrNoRoom or ErrFault.
func Classify(card Card, err error) error {
	if err == nil {
		return nil
	}
	class := ErrFault
	if errors.Is(err, ErrOutOfMemory) {
		class = ErrNoRoom
	}
	return fmt.Errorf("%w on GPU %d: %w", class, card.Properties().Ordinal, err)
}
