// Package devicetest gives tests a card, and the inputs that kernels find hard.
package devicetest

import (
	"errors"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/cuda"
	"github.com/kilnzk/kiln/internal/device"
)

// Device returns the first card. Without one it skips the test, or fails it if
// KILN_REQUIRE_GPU is set.
func Device(t testing.TB) *cuda.Device {
	t.Helper()
	devices, err := cuda.Devices()
	if errors.Is(err, cuda.ErrUnavailable) && os.Getenv("KILN_REQUIRE_GPU") == "" {
		t.Skip(err)
	}
	require.NoError(t, err)
	return devices[0]
}

// Card returns the device.Card inside Device, opened.
func Card(t testing.TB) device.Card {
	t.Helper()
	card := (*device.Handle[device.Card])(Device(t)).Inner()
	require.NoError(t, card.Open())
	if tuning := card.Properties().Tuning; emulated(t) {
		// Emulated tensor cores take twice as long as words. Arithmetics covers them.
		tuning.TensorField = false
		return card.Retuned(tuning)
	}
	return card
}

// Arithmetics returns Card tuned to each kind of field arithmetic that its running sums can use.
func Arithmetics(t testing.TB) map[string]device.Card {
	t.Helper()
	card := Card(t)
	tuning := card.Properties().Tuning.Consumer()
	tuning.TensorField = false
	cards := map[string]device.Card{"words": card.Retuned(tuning)}
	if tuning.TensorField = true; tuning.CanTensorField() {
		cards["tensor field"] = card.Retuned(tuning)
	}
	return cards
}

// SharedSizes returns Card under its own shared memory, and under that of each smaller card.
func SharedSizes(t testing.TB) []device.Card {
	t.Helper()
	cards := []device.Card{Card(t)}
	own := cards[0].Properties().Tuning
	for _, bytes := range []int{device.ConsumerSharedBytes, 64 << 10} {
		if bytes < own.SharedBytes {
			cards = append(cards, cards[0].Retuned(device.Tuning{SharedBytes: bytes}.Consumer()))
		}
	}
	return cards
}

// Slow reports whether sizes should stay small: on the emulated card, and with
// -short, which is how the sanitizers are run.
func Slow(t testing.TB) bool {
	t.Helper()
	return emulated(t) || testing.Short()
}

func emulated(t testing.TB) bool {
	t.Helper()
	return strings.Contains(Device(t).Name(), "emulation")
}

// A Bench is a stream, and memory that lasts as long as the test.
type Bench struct {
	device.Stream
	Card  device.Card
	t     testing.TB
	scope *device.Scope
}

// NewBench opens the first card.
func NewBench(t testing.TB) *Bench {
	t.Helper()
	return BenchOn(t, Card(t))
}

// BenchOn is NewBench for a card of the caller's choice.
func BenchOn(t testing.TB, card device.Card) *Bench {
	t.Helper()
	scope := device.NewMemory(card, math.MaxInt).NewScope()
	t.Cleanup(scope.Free)
	b := &Bench{Stream: scope.Stream(false), Card: card, t: t, scope: scope}
	require.NoError(t, scope.Err())
	return b
}

// Alloc returns device memory that is full of junk.
func (b *Bench) Alloc(bytes int) device.Ptr {
	address := b.scope.Alloc(bytes)
	require.NoError(b.t, b.scope.Err())
	b.Fill(address, 0xa5, bytes)
	return address
}

// Put copies values to the card.
func Put[T any](b *Bench, values []T) device.Ptr {
	address := b.Alloc(len(device.Bytes(values)))
	b.Upload(address, device.Bytes(values))
	return address
}

// Get copies values from the card, once the stream's work is done.
func Get[T any](b *Bench, address device.Ptr, count int) []T {
	b.t.Helper()
	values := make([]T, count)
	b.Download(device.Bytes(values), address)
	require.NoError(b.t, b.Sync())
	return values
}

// Twin returns Card once more, as if it were another GPU with the given ordinal. It has a monitor of
// its own, so a test can make it fail alone. Twins share the card's memory: give each a limit.
func Twin(t testing.TB, ordinal int) device.Card {
	t.Helper()
	return twin{Card(t), ordinal}
}

type twin struct {
	device.Card
	ordinal int
}

func (c twin) Properties() device.Properties {
	properties := c.Card.Properties()
	properties.Ordinal = c.ordinal
	return properties
}

func (c twin) Retuned(tuning device.Tuning) device.Card {
	return twin{c.Card.Retuned(tuning), c.ordinal}
}
