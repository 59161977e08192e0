// Package selftest runs a card's kernels in the variants that full-size proofs take, which a
// small proof does not reach, and compares their results with closed forms.
package selftest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// ErrWrong is wrapped by the error for a result that differs from the known one.
var ErrWrong = errors.New("wrong result")

// A check has a stream of its own, and frees its memory as it ends.
type check struct {
	name string
	run  func(*bench) error
}

func isEmulated(card device.Properties) bool { return strings.Contains(card.Name, "emulation") }

// sizesFor returns the size of a card's transforms, and two MSMs: one of uniform scalars in Eisenstein
// digits, and one of skewed scalars in binary digits.
func sizesFor(card device.Properties) (logSize int, uniform, skewed msmCase) {
	// 2^18 has the passes of nine levels that 2^27 has. Sorting takes wider slabs above 2^20
	// scalars, which one period exceeds, and again above 2^24.
	logSize, uniform = 18, msmCase{pointPeriod: 1021, scalarPeriod: 1031, periods: 2, bits: 18, windows: 2, digits: 14}
	if isEmulated(card) {
		logSize, uniform = 11, msmCase{pointPeriod: 13, scalarPeriod: 11, periods: 2, bits: 6, windows: 2, digits: 32}
	}
	skewed = uniform
	skewed.skewed, skewed.digits = true, 0
	return logSize, uniform, skewed
}

func checksFor(curve device.Curve, card device.Properties) []check {
	if curve == device.BN254 {
		return bn254ChecksFor(card)
	}
	logSize, size, skewed := sizesFor(card)
	emulated := isEmulated(card)
	g1 := func(m msmCase) func(*bench) error { return sumIn[bls12381.G1Affine](device.G1, m) }
	g2 := func(m msmCase) func(*bench) error { return sumIn[bls12381.G2Affine](device.G2, m) }
	checks := []check{
		{"NTT", func(b *bench) error { return transforms(b, logSize) }},
		{"constraints", func(b *bench) error { return constraints(b, false) }},
		{"truth tables", func(b *bench) error { return constraints(b, true) }},
		{"sparse matrices", sparseProduct(device.BLS12381)},
		{"merging in G1", mergeIn[bls12381.G1Affine](device.G1)}, {"merging in G2", mergeIn[bls12381.G2Affine](device.G2)},
		{"G1 MSM", g1(size)}, {"skewed G1 MSM", g1(skewed)},
		{"G2 MSM", g2(size)}, {"skewed G2 MSM", g2(skewed)},
	}
	if card.Tuning.AffineSums {
		joined, affineSkewed := size, skewed
		joined.affine, joined.joined, affineSkewed.affine = true, true, true
		checks = append(checks,
			check{"affine G1 MSM", g1(joined)}, check{"skewed affine G1 MSM", g1(affineSkewed)},
			check{"affine G2 MSM", g2(joined)}, check{"skewed affine G2 MSM", g2(affineSkewed)})
	}
	if !emulated {
		size.periods, size.windows, size.digits = 17, 2, 12
		checks = append(checks, check{"large G1 MSM", g1(size)})
	}
	if card.Tuning.TensorNTT {
		// No smaller size has all the kinds of tensor pass. The emulation tests the check alone.
		largeLogSize := 27
		if emulated {
			largeLogSize = 12
		}
		checks = append(checks, check{"large NTT", func(b *bench) error { return largeTransforms(b, largeLogSize) }})
	}
	return checks
}

// Run checks one curve's kernels within memoryLimit bytes of the card's memory, and frees them. It
// leaves out a check that does not fit, as the proofs that need that check's variants do not fit either.
func Run(ctx context.Context, card device.Card, curve device.Curve, memoryLimit int) error {
	checks, memory := checksFor(curve, card.Properties()), device.NewMemory(card, max(1, memoryLimit))
	// Each check computes its answer on the host, so they gain from running side by side.
	results, err := parallel.Each(ctx, len(checks), func(i int) error { return checks[i].on(card, memory) })
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	for i, err := range results {
		if errors.Is(err, device.ErrOutOfMemory) { // It may fit alone.
			err = checks[i].on(card, memory)
		}
		if err != nil && !errors.Is(err, device.ErrOutOfMemory) {
			return fmt.Errorf("%s: %w", checks[i].name, err)
		}
	}
	return nil
}

func (c check) on(card device.Card, memory *device.Memory) error {
	scope := memory.NewScope()
	defer scope.Free()
	stream, err := card.NewStream(false)
	if err != nil {
		return err
	}
	defer stream.Close()
	return c.run(&bench{stream, card, scope})
}

// A bench is a check's stream and memory. A check tests scope.Err before it runs a kernel.
type bench struct {
	device.Stream
	card  device.Card
	scope *device.Scope
}

// repeat returns memory that holds the period the given number of times.
func repeat[T any](b *bench, period []T, times int) device.Ptr {
	bytes := device.Bytes(period)
	address := b.scope.Alloc(len(bytes) * times)
	if b.scope.Err() == nil {
		b.Upload(address, bytes)
		b.extend(address, len(bytes), times)
	}
	return address
}

// extend repeats the period at the address, until it is there the given number of times.
func (b *bench) extend(address device.Ptr, periodBytes, times int) {
	for done := 1; done < times; done *= 2 {
		b.Copy(address.Add(done*periodBytes), address, min(done, times-done)*periodBytes)
	}
}

func put[T any](b *bench, values []T) device.Ptr { return repeat(b, values, 1) }

func get[T any](b *bench, address device.Ptr, count int) ([]T, error) {
	values := make([]T, count)
	b.Download(device.Bytes(values), address)
	return values, b.Sync()
}

// expect compares the card's memory with the known values.
func expect[T comparable](b *bench, what string, address device.Ptr, want []T) error {
	got, err := get[T](b, address, len(want))
	if err != nil {
		return err
	}
	for i := range want {
		if got[i] != want[i] {
			return fmt.Errorf("%w at %d of the %s", ErrWrong, i, what)
		}
	}
	return nil
}

// powers returns 1, x, x^2 and so on.
func powers(x fr.Element, count int) fr.Vector {
	values := make(fr.Vector, count)
	values[0].SetOne()
	for i := 1; i < count; i++ {
		values[i].Mul(&values[i-1], &x)
	}
	return values
}

// dense returns powers of 1/seed, whose words follow no pattern.
func dense(seed uint64, count int) fr.Vector {
	x := fr.NewElement(seed)
	return powers(*x.Inverse(&x), count)
}
