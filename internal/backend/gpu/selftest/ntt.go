package selftest

import (
	"fmt"
	"math/big"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/utils"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/ntt"
)

// A series is P(x) = Σ (gx)^j for j below n, which is ((gx)^n - 1) / (gx - 1).
type series struct {
	*bench
	tables          device.Transforms
	logSize         int
	coefficients    fr.Vector
	values, factors device.Ptr
}

func transforms(b *bench, logSize int) error {
	planner, n := ntt.Planner(b.card), 1<<logSize
	s := series{bench: b, logSize: logSize, coefficients: dense(5, n), values: b.scope.Alloc(n * fr.Bytes), factors: b.scope.Alloc(n * fr.Bytes)}
	tables := b.scope.Alloc(planner.TableBytes(device.BLS12381, logSize))
	if err := b.scope.Err(); err != nil {
		return err
	}
	s.tables = planner.Tabulate(b.Stream, device.BLS12381, tables, logSize)
	if err := s.checkCoset(); err != nil {
		return err
	}
	return s.checkDerivative()
}

// points returns the roots of x^n - 1, or of x^n + 1, in bit-reversed order.
func (s *series) points(coset bool) fr.Vector {
	points := powers(device.BLS12381.RootOfUnity(s.logSize), 1<<s.logSize)
	if coset {
		shift := fr.Element(device.BLS12381.RootOfUnity(s.logSize + 1))
		points.ScalarMul(points, &shift)
	}
	utils.BitReverse(points)
	return points
}

// forward leaves P's values at the points on the card, and returns them once they are checked.
func (s *series) forward(points fr.Vector, coset bool) (fr.Vector, error) {
	s.Upload(s.values, device.Bytes(s.coefficients))
	s.tables.Forward(s.Stream, s.values, s.logSize, coset)
	values, err := get[fr.Element](s.bench, s.values, len(points))
	if err != nil {
		return nil, err
	}
	g, one := s.coefficients[1], fr.One()
	var numerator, product fr.Element
	if numerator.Mul(&s.coefficients[len(points)-1], &g); coset {
		numerator.Neg(&numerator)
	}
	numerator.Sub(&numerator, &one)
	for i := range points {
		if *product.Mul(&g, &points[i]).Sub(&product, &one).Mul(&product, &values[i]) != numerator {
			return nil, fmt.Errorf("%w at %d of the forward transform", ErrWrong, i)
		}
	}
	return values, nil
}

// checkCoset has the inverse transform multiply P by x. Modulo x^n + 1, that rotates the
// coefficients and negates the last.
func (s *series) checkCoset() error {
	points, n := s.points(true), len(s.coefficients)
	if _, err := s.forward(points, true); err != nil {
		return err
	}
	s.Upload(s.factors, device.Bytes(points))
	s.tables.Inverse(s.Stream, s.values, s.logSize, true, s.factors)
	want, size := slices.Concat(s.coefficients[n-1:], s.coefficients[:n-1]), fr.NewElement(uint64(n))
	want[0].Neg(&want[0])
	want.ScalarMul(want, &size)
	return expect(s.bench, "inverse transform", s.values, want)
}

// checkDerivative takes the values of n x P'(x) back to n times its coefficients, n^2 j g^j.
func (s *series) checkDerivative() error {
	values, err := s.forward(s.points(false), false)
	if err != nil {
		return err
	}
	utils.BitReverse(values)
	s.Upload(s.values, device.Bytes(values))
	s.tables.Differentiate(s.Stream, s.values, s.logSize)
	if values, err = get[fr.Element](s.bench, s.values, len(values)); err != nil {
		return err
	}
	utils.BitReverse(values)
	s.Upload(s.values, device.Bytes(values))
	s.tables.Inverse(s.Stream, s.values, s.logSize, false, 0)
	want := make(fr.Vector, len(values))
	for j := range want {
		want[j].SetUint64(uint64(j)<<(2*s.logSize)).Mul(&want[j], &s.coefficients[j])
	}
	return expect(s.bench, "derivative", s.values, want)
}

// largeTransforms takes the first terms of a series through every kind of transform, with no work of that
// size on the host. It squares them on the coset, which makes term j (j+1) (gx)^j, and differentiates
// that. A fault within a transform makes only some of its outputs wrong, but all those of the next. So it
// checks the result's first values and first coefficients.
func largeTransforms(b *bench, logSize int) error {
	const terms = 1 << 11
	planner, bytes := ntt.Planner(b.card), fr.Bytes<<logSize
	values, memory := b.scope.Alloc(bytes), b.scope.Alloc(planner.TableBytes(device.BLS12381, logSize))
	if err := b.scope.Err(); err != nil {
		return err
	}
	tables, coefficients := planner.Tabulate(b.Stream, device.BLS12381, memory, logSize), dense(5, terms)
	b.Fill(values, 0, bytes)
	b.Upload(values, device.Bytes(coefficients))
	tables.Forward(b.Stream, values, logSize, true)
	tables.Inverse(b.Stream, values, logSize, true, values)
	tables.Forward(b.Stream, values, logSize, false)
	// The scales cancel the factors n of both inverse transforms and of the differentiation.
	scale := fr.NewElement(1 << logSize)
	scale.Inverse(&scale)
	b.BitReverse(device.BLS12381, values, logSize, scale)
	tables.Differentiate(b.Stream, values, logSize)
	if err := expect(b, "derivative's values", values, derivativeOfSquare(coefficients[1], terms, logSize)); err != nil {
		return err
	}
	b.BitReverse(device.BLS12381, values, logSize, *scale.Square(&scale))
	tables.Inverse(b.Stream, values, logSize, false, 0)

	want := make(fr.Vector, terms)
	for j := range want {
		want[j].SetUint64(uint64(j*(j+1))).Mul(&want[j], &coefficients[j])
	}
	return expect(b, "derivative's coefficients", values, want)
}

// derivativeOfSquare returns n x (P^2)' = 2n P xP' at the domain's first t points, where P has t
// terms. With y = gx, P = (y^t - 1) / (y - 1) and xP' = (t y^t - y P) / (y - 1).
func derivativeOfSquare(g fr.Element, t, logSize int) fr.Vector {
	values := powers(device.BLS12381.RootOfUnity(logSize), t)
	one, terms, twoN := fr.One(), fr.NewElement(uint64(t)), fr.NewElement(2<<logSize)
	for i := range values {
		var y, yToT, divisor, p, derivative fr.Element
		yToT.Exp(*y.Mul(&g, &values[i]), big.NewInt(int64(t)))
		divisor.Inverse(divisor.Sub(&y, &one))
		p.Sub(&yToT, &one).Mul(&p, &divisor)
		derivative.Mul(&terms, &yToT).Sub(&derivative, y.Mul(&y, &p)).Mul(&derivative, &divisor)
		values[i].Mul(&p, &derivative).Mul(&values[i], &twoN)
	}
	return values
}
