package ntt

import (
	"context"
	"errors"
	"fmt"
	"math/big"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/cuda"
	"github.com/kilnzk/kiln/internal/device"
)

// A Card makes vectors that stay in one card's memory. It holds no resources of its own,
// and is safe for concurrent use.
type Card struct{ planner planner }

type planner struct {
	card   device.Card
	memory *device.Memory
}

// On returns a card whose vectors together take at most vramLimit bytes. Zero allows
// whatever is free.
func On(dev *cuda.Device, vramLimit int64) *Card {
	card := (*device.Handle[device.Card])(dev).Inner()
	return &Card{planner{card, device.NewMemory(card, int(vramLimit))}}
}

// Planner is how kiln's prover, which has its own streams and memory, plans transforms. Other
// programs use [On].
func Planner(card device.Card) device.NTTPlanner { return &planner{card: card} }

// A Vector is scalars of BLS12-381 on a card, with the twiddles to transform them there. Each
// method returns when the card has finished. It is not safe for concurrent use.
type Vector struct{ vector[fr.Element] }

type vector[Element any] struct {
	curve      device.Curve
	logSize    int
	scope      *device.Scope
	stream     device.Stream // nil once closed
	values     device.Ptr
	transforms device.Transforms
}

var errClosed = errors.New("the vector is closed")

// NewVector returns n zeros. n must be a power of two, at most 2^28. If they do not fit,
// the error wraps [cuda.ErrOutOfMemory].
func (c *Card) NewVector(n int) (*Vector, error) {
	v := new(Vector)
	if err := v.open(c, device.BLS12381, n); err != nil {
		return nil, err
	}
	return v, nil
}

func (v *vector[Element]) open(c *Card, curve device.Curve, n int) error {
	p := &c.planner
	logSize, err := logOf(curve, n)
	if err == nil {
		err = p.card.Open()
	}
	if err != nil {
		return named(err)
	}
	v.curve, v.logSize, v.scope = curve, logSize, p.memory.NewScope()
	tables := v.scope.Alloc(p.TableBytes(curve, logSize))
	v.values, v.stream = v.scope.Alloc(n*device.ScalarBytes), v.scope.Stream(false)
	if err = v.scope.Err(); err == nil {
		v.transforms = p.Tabulate(v.stream, curve, tables, logSize)
		v.stream.Fill(v.values, 0, n*device.ScalarBytes)
		err = v.stream.Sync()
	}
	if err != nil {
		v.Close()
	}
	return named(err)
}

// Set uploads the elements from index first on.
func (v *vector[Element]) Set(first int, values []Element) error {
	return v.do(v.checkRange(first, len(values)), func() { v.stream.Upload(v.values.Add(first*device.ScalarBytes), device.Bytes(values)) })
}

// Get downloads the elements from index first on.
func (v *vector[Element]) Get(first int, dst []Element) error {
	return v.do(v.checkRange(first, len(dst)), func() { v.stream.Download(device.Bytes(dst), v.values.Add(first*device.ScalarBytes)) })
}

// Forward is the package's [Forward].
func (v *vector[Element]) Forward(ctx context.Context) error {
	return v.do(ctx.Err(), func() {
		v.transforms.Forward(v.stream, v.values, v.logSize, false)
		v.stream.BitReverse(v.curve, v.values, v.logSize, v.curve.One())
	})
}

// ForwardBitReversed is Forward without its last pass: the value at w^k is left at the
// index whose bits are those of k, reversed.
func (v *vector[Element]) ForwardBitReversed(ctx context.Context) error {
	return v.do(ctx.Err(), func() { v.transforms.Forward(v.stream, v.values, v.logSize, false) })
}

// Inverse undoes Forward.
func (v *vector[Element]) Inverse(ctx context.Context) error {
	return v.do(ctx.Err(), func() {
		size := v.curve.Scalar(big.NewInt(1 << v.logSize))
		v.stream.BitReverse(v.curve, v.values, v.logSize, v.curve.Inverse(size))
		v.transforms.Inverse(v.stream, v.values, v.logSize, false, 0)
	})
}

// Close frees the vector. It may be called again.
func (v *vector[Element]) Close() {
	v.scope.Free()
	v.stream = nil
}

func (v *vector[Element]) checkRange(first, count int) error {
	if first < 0 || count > 1<<v.logSize-first {
		return fmt.Errorf("%d elements from index %d are outside a vector of %d", count, first, 1<<v.logSize)
	}
	return nil
}

// do runs what enqueue puts on the stream, unless there is a reason to refuse.
func (v *vector[Element]) do(refusal error, enqueue func()) error {
	switch {
	case v.stream == nil:
		return named(errClosed)
	case refusal != nil:
		return named(refusal)
	}
	enqueue()
	return named(v.stream.Sync())
}
