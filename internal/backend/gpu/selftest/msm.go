package selftest

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"

	"github.com/kilnzk/kiln/internal/device"
)

// firstBit is where binary windows begin. The first spans two words.
const firstBit = 190

// An msmCase has points 2^(i mod p) G and scalars a[i mod p] A + b[i mod q] B, for coprime p and q. The
// card makes them by repeating one period, and each pq of them sum to (q A Σ a[j] 2^j + B Σ b[k] Σ 2^j)
// G. The scalars have nonzero digits in one batch alone. For binary digits A and B are 2^firstBit. For
// Eisenstein's, A is the weight of the batch's first window, and B is A w.
type msmCase struct {
	pointPeriod, scalarPeriod int // p and q
	periods                   int // of pq
	bits, windows             int
	// digits, unless it is zero, is the number of Eisenstein digits, of which the batch has the top.
	digits         int
	affine, joined bool
	// skewed leaves three different scalars, so that buckets are cut into tiles and merged.
	skewed bool
}

// batch returns the case's batch, and the weights of its planes.
func (m msmCase) batch(curve device.Curve) (device.Batch, device.Weighting) {
	batch := device.Batch{
		Count: m.periods * m.pointPeriod * m.scalarPeriod, FirstBit: firstBit, Bits: m.bits, Windows: m.windows, Affine: m.affine, Joined: m.joined, AffineLines: m.joined,
	}
	if m.digits == 0 {
		return batch, batch.BinaryWeighting()
	}
	radix, first := curve.Radix(m.digits), m.digits-m.windows
	batch.FirstBit, batch.Bits, batch.Side = first*radix.Bits(), radix.Bits(), radix.Side()
	return batch, device.Weighting{Sets: batch.Sets(), Base: radix.Power(1), Scale: radix.Power(first)}
}

// scales returns A and B.
func (m msmCase) scales(curve device.Curve) (a, b *big.Int) {
	_, weights := m.batch(curve)
	if m.digits == 0 {
		return weights.Scale, weights.Scale
	}
	return weights.Scale, new(big.Int).Mul(weights.Scale, curve.CubeRoot())
}

// An affine is a point of either group.
type affine[T any] interface {
	*T
	Add(*T, *T) *T
	Double(*T) *T
	ScalarMultiplicationBase(*big.Int) *T
	Marshal() []byte
}

func sumIn[T any, P affine[T]](group device.Group, m msmCase) func(*bench) error {
	return func(b *bench) error {
		points := make([]T, m.pointPeriod)
		P(&points[0]).ScalarMultiplicationBase(big.NewInt(1))
		encoded := P(&points[0]).Marshal()
		for j := 1; j < len(points); j++ {
			encoded = append(encoded, P(P(&points[j]).Double(&points[j-1])).Marshal()...)
		}
		onCard, err := m.load(b, group, encoded, device.Bytes(points))
		if err != nil {
			return err
		}
		x, y := m.scalars(group.Curve())
		sum, err := m.run(b, group, onCard, x, y)
		if err != nil {
			return err
		}
		log, want := m.logarithm(group.Curve(), x, y), make([]T, 1)
		P(&want[0]).ScalarMultiplicationBase(log.Mod(log, group.Curve().Order()))
		if !bytes.Equal(sum.Affine(group), device.Bytes(want)) {
			return fmt.Errorf("%w of the sum", ErrWrong)
		}
		return nil
	}
}

// load fills the card's points from one period: as they are, or on BLS12-381 from a key file's encoding.
func (m msmCase) load(b *bench, group device.Group, encoded, want []byte) (device.Ptr, error) {
	times, noneBad := m.scalarPeriod*m.periods, []uint32{math.MaxUint32}
	if group.Curve() != device.BLS12381 {
		points := repeat(b, want, times)
		return points, b.scope.Err()
	}
	points, source, firstBad := b.scope.Alloc(len(want)*times), put(b, encoded), put(b, noneBad)
	if err := b.scope.Err(); err != nil {
		return 0, err
	}
	b.DecodePoints(device.Decoding{
		Group: group, Encoded: source, Count: m.pointPeriod, Members: device.PointRange{Points: points, End: m.pointPeriod}, FirstBad: firstBad,
	})
	b.extend(points, len(want), times)
	return points, cmp.Or(expect(b, "decoded bytes", points, want), expect(b, "check of the points", firstBad, noneBad))
}

func (m msmCase) scalars(curve device.Curve) (a, b []int64) {
	_, weights := m.batch(curve)
	random, bound := rand.New(rand.NewPCG(1, 2)), new(big.Int).Exp(weights.Base, big.NewInt(int64(m.windows)), nil).Int64()/8
	draw := func(count int) []int64 {
		values := make([]int64, count)
		for i := range values {
			values[i] = random.Int64N(2*bound) - bound
		}
		return values
	}
	a, b = draw(m.pointPeriod), draw(m.scalarPeriod)
	if m.skewed {
		clear(b)
		for j := range a {
			a[j] = a[j%3]
		}
	}
	return a, b
}

func asScalars(curve device.Curve, values []int64) []device.Scalar {
	scalars := make([]device.Scalar, len(values))
	for i, value := range values {
		scalars[i] = curve.Scalar(big.NewInt(value))
	}
	return scalars
}

// run sums all the periods. Unless its sums are affine, it then adds all but the first into the
// same buckets, as a streamed MSM does a later chunk.
func (m msmCase) run(b *bench, group device.Group, points device.Ptr, x, y []int64) (sum device.Sum, err error) {
	curve, period, size := group.Curve(), m.pointPeriod*m.scalarPeriod, group.SumBytes()
	whole, weights := m.batch(curve)
	rest := whole
	rest.First, rest.Count = period, whole.Count-period
	wholeBytes, wholeErr := b.card.MSMScratchBytes(group, whole)
	restBytes, restErr := b.card.MSMScratchBytes(group, rest)

	family := whole
	family.Count = 0
	planesBytes, planesErr := b.card.MSMScratchBytes(group, family)

	aScale, bScale := m.scales(curve)
	// Scalars are prepared in place, which takes up to 31 more.
	from := device.Scalars{
		A: repeat(b, asScalars(curve, x), m.periods*m.scalarPeriod+3), B: repeat(b, asScalars(curve, y), m.periods*m.pointPeriod),
		Count: whole.Count, AScale: curve.Scalar(aScale), BScale: curve.Scalar(bScale),
	}
	work := device.Accumulation{Points: points, Scratch: b.scope.Alloc(max(wholeBytes, restBytes, planesBytes, period*size)), Buckets: b.scope.Alloc(whole.Buckets() * size)}
	if m.joined {
		work.Copies = b.scope.Alloc(whole.Count * group.AffineBytes())
	}
	pieces, planes := b.scope.Alloc(whole.PieceBytes(group)), b.scope.Alloc(whole.Planes()*size)
	if err := cmp.Or(wholeErr, restErr, planesErr, b.scope.Err()); err != nil {
		return sum, err
	}
	if m.joined { // It has two windows.
		b.CopyPoints(group, work.Copies, points, m.pointPeriod, int(weights.Base.Int64()), work.Scratch)
		b.extend(work.Copies, m.pointPeriod*group.AffineBytes(), m.periods*m.scalarPeriod)
	}
	digits := m.prepare(b, curve, from)
	b.SortBatch(group, whole, digits, work.Scratch)
	for work.Share = range whole.Windows / whole.Sets() {
		b.Accumulate(group, whole, work)
	}
	if !m.affine {
		work.Points, work.Resume = points.Add(period*group.AffineBytes()), true
		b.SortBatch(group, rest, digits, work.Scratch)
		b.Accumulate(group, rest, work)
	}
	b.Reduce(group, whole, pieces, work.Buckets, work.Scratch)
	b.SumPlanes(group, whole, planes, pieces, work.Scratch)
	results, err := get[byte](b, planes, whole.Planes()*size)
	if err == nil {
		sum.AddPlanes(group, results, weights)
	}
	return sum, err
}

// prepare puts the scalars' digits over them.
func (m msmCase) prepare(b *bench, curve device.Curve, from device.Scalars) device.Digits {
	digits := device.Digits{Prepared: from.A, Spill: from.B}
	if m.digits > 0 {
		radix := curve.Radix(m.digits)
		digits.SpillWords = radix.SpillWords()
		b.PrepareEisenstein(curve, digits, from, radix)
		return digits
	}
	var bias [4]uint64
	for window := range m.windows {
		bit := firstBit + (window+1)*m.bits - 1
		bias[bit/64] |= 1 << (bit % 64)
	}
	b.PrepareScalars(curve, from.A, from, bias)
	return digits
}

// logarithm returns that of run's result.
func (m msmCase) logarithm(curve device.Curve, a, b []int64) *big.Int {
	var sumB int64
	for _, value := range b {
		sumB += value
	}
	aScale, bScale := m.scales(curve)
	total, ofB := new(big.Int), new(big.Int).Mul(big.NewInt(sumB), bScale)
	for _, value := range slices.Backward(a) {
		total.Lsh(total, 1).Add(total, ofB).Add(total, new(big.Int).Mul(big.NewInt(int64(m.scalarPeriod)*value), aScale))
	}
	if m.affine {
		return total.Mul(total, big.NewInt(int64(m.periods)))
	}
	return total.Mul(total, big.NewInt(int64(2*m.periods-1)))
}
