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

// firstBit is where the windows begin. The first spans two words.
const firstBit = 190

// An msmCase has points 2^(i mod p) G and scalars (a[i mod p] + b[i mod q]) 2^firstBit, for coprime
// p and q. The card makes them by copying, and each pq of them sum to
// (q Σ a[j] 2^j + Σ b[k] Σ 2^j) 2^firstBit G. The scalars are short enough for one batch.
type msmCase struct {
	pointPeriod, scalarPeriod int // p and q
	periods                   int // of pq
	bits, windows             int
	chainLength               int // or zero
	// skewed leaves three different scalars, so that buckets are cut into tiles and merged.
	skewed bool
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
		x, y := m.scalars()
		sum, err := m.run(b, group, onCard, x, y)
		if err != nil {
			return err
		}
		log, want := m.logarithm(x, y), make([]T, 1)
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

func (m msmCase) scalars() (a, b []int64) {
	random, bound := rand.New(rand.NewPCG(1, 2)), int64(1)<<(m.bits*m.windows-3)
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

// run sums all the periods, and then adds all but the first into the same buckets, as a streamed
// MSM does a later chunk.
func (m msmCase) run(b *bench, group device.Group, points device.Ptr, x, y []int64) (sum device.Sum, err error) {
	curve, period := group.Curve(), m.pointPeriod*m.scalarPeriod
	whole := device.Batch{Count: m.periods * period, FirstBit: firstBit, Bits: m.bits, Windows: m.windows, ChainLength: m.chainLength}
	rest := whole
	rest.First, rest.Count = period, whole.Count-period
	wholeBytes, wholeErr := b.card.MSMScratchBytes(group, whole)
	restBytes, restErr := b.card.MSMScratchBytes(group, rest)

	scale := curve.Scalar(new(big.Int).Lsh(big.NewInt(1), firstBit))
	// Scalars are prepared in place, which takes up to 31 more.
	from := device.Scalars{
		A: repeat(b, asScalars(curve, x), m.periods*m.scalarPeriod+3), B: repeat(b, asScalars(curve, y), m.periods*m.pointPeriod),
		Count: whole.Count, AScale: scale, BScale: scale,
	}
	planeBytes := m.bits * m.windows * group.SumBytes()
	scratch, buckets, planes := b.scope.Alloc(max(wholeBytes, restBytes)), b.scope.Alloc(whole.Buckets()*group.SumBytes()), b.scope.Alloc(planeBytes)
	if err := cmp.Or(wholeErr, restErr, b.scope.Err()); err != nil {
		return sum, err
	}
	var bias [4]uint64
	for window := range m.windows {
		bit := firstBit + (window+1)*m.bits - 1
		bias[bit/64] |= 1 << (bit % 64)
	}
	b.PrepareScalars(curve, from.A, from, bias)
	for _, batch := range []device.Batch{whole, rest} {
		sorted := b.SortBatch(group, batch, from.A, scratch)
		b.Accumulate(group, batch, sorted, points.Add(batch.First*group.AffineBytes()), buckets, batch.First > 0)
	}
	b.Reduce(group, whole, planes, buckets, scratch)
	results, err := get[byte](b, planes, planeBytes)
	if err == nil {
		sum.AddPlanes(group, results, firstBit)
	}
	return sum, err
}

// logarithm returns that of run's result.
func (m msmCase) logarithm(a, b []int64) *big.Int {
	var sumB int64
	for _, value := range b {
		sumB += value
	}
	total := new(big.Int)
	for _, value := range slices.Backward(a) {
		total.Lsh(total, 1).Add(total, big.NewInt(int64(m.scalarPeriod)*value+sumB))
	}
	return total.Lsh(total.Mul(total, big.NewInt(int64(2*m.periods-1))), firstBit)
}
