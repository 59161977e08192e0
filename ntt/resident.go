package ntt

import (
	"context"
	"errors"
	"fmt"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/cuda"
	"github.com/kilnzk/kiln/internal/device"
)

// A Card makes vectors that stay in one card's memory. It holds no resources of its own,
// and is safe for concurrent use.
type Card device.Handle[device.NTTPlanner]

type planner struct {
	card   device.Card
	memory *device.Memory
}

// On returns a card whose vectors together take at most vramLimit bytes. Zero allows
// whatever is free.
func On(dev *cuda.Device, vramLimit int64) *Card {
	card := (*device.Handle[device.Card])(dev).Inner()
	return (*Card)(device.NewHandle[device.NTTPlanner](&planner{card, device.NewMemory(card, int(vramLimit))}))
}

// A Vector is field elements on a card, with the twiddles to transform them there. Each
// method returns when the card has finished. It is not safe for concurrent use.
type Vector struct {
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
	p := (*device.Handle[device.NTTPlanner])(c).Inner().(*planner)
	logSize, err := logOf(n)
	if err == nil {
		err = p.card.Open()
	}
	if err != nil {
		return nil, named(err)
	}
	v := &Vector{logSize: logSize, scope: p.memory.NewScope()}
	tables := v.scope.Alloc(p.TableBytes(device.BLS12381, logSize))
	v.values, v.stream = v.scope.Alloc(n*fr.Bytes), v.scope.Stream(false)
	if err = v.scope.Err(); err == nil {
		v.transforms = p.Tabulate(v.stream, device.BLS12381, tables, logSize)
		v.stream.Fill(v.values, 0, n*fr.Bytes)
		err = v.stream.Sync()
	}
	if err != nil {
		v.Close()
		return nil, named(err)
	}
	return v, nil
}

// Set uploads the elements from index first on.
func (v *Vector) Set(first int, values []fr.Element) error {
	return v.do(v.checkRange(first, len(values)), func() { v.stream.Upload(v.values.Add(first*fr.Bytes), device.Bytes(values)) })
}

// Get downloads the elements from index first on.
func (v *Vector) Get(first int, dst []fr.Element) error {
	return v.do(v.checkRange(first, len(dst)), func() { v.stream.Download(device.Bytes(dst), v.values.Add(first*fr.Bytes)) })
}

// Forward is the package's [Forward].
func (v *Vector) Forward(ctx context.Context) error {
	return v.do(ctx.Err(), func() {
		v.transforms.Forward(v.stream, v.values, v.logSize, false)
		v.stream.BitReverse(device.BLS12381, v.values, v.logSize, fr.One())
	})
}

// ForwardBitReversed is Forward without its last pass: the value at w^k is left at the
// index whose bits are those of k, reversed.
func (v *Vector) ForwardBitReversed(ctx context.Context) error {
	return v.do(ctx.Err(), func() { v.transforms.Forward(v.stream, v.values, v.logSize, false) })
}

// Inverse undoes Forward.
func (v *Vector) Inverse(ctx context.Context) error {
	return v.do(ctx.Err(), func() {
		size := fr.NewElement(1 << v.logSize)
		v.stream.BitReverse(device.BLS12381, v.values, v.logSize, *size.Inverse(&size))
		v.transforms.Inverse(v.stream, v.values, v.logSize, false, 0)
	})
}

// Close frees the vector. It may be called again.
func (v *Vector) Close() {
	v.scope.Free()
	v.stream = nil
}

func (v *Vector) checkRange(first, count int) error {
	if first < 0 || count > 1<<v.logSize-first {
		return fmt.Errorf("%d elements from index %d are outside a vector of %d", count, first, 1<<v.logSize)
	}
	return nil
}

// do runs what enqueue puts on the stream, unless there is a reason to refuse.
func (v *Vector) do(refusal error, enqueue func()) error {
	switch {
	case v.stream == nil:
		return named(errClosed)
	case refusal != nil:
		return named(refusal)
	}
	enqueue()
	return named(v.stream.Sync())
}
