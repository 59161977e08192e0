package msm

import (
	"math/rand/v2"
	"slices"
	"testing"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

// affineCard skips the test on a card that cannot make affine sums.
func affineCard(t *testing.T) device.Card {
	t.Helper()
	card := devicetest.Card(t)
	if !card.Properties().Tuning.AffineSums {
		t.Skip("the card has no affine sums")
	}
	return card
}

// An affine is a point of either group.
type affine[A any] interface {
	*A
	Add(*A, *A) *A
	Neg(*A) *A
}

// A coordinate is an element of either group's field.
type coordinate[E any] interface {
	*E
	Add(*E, *E) *E
	Sub(*E, *E) *E
	Mul(*E, *E) *E
	Sqrt(*E) *E
	Legendre() int
}

// closePoints returns the identity, two points, and small multiples of the first, so that sums
// often meet their own value or its negative. The lowest word of the first one's y is zero, and the
// two share that of x, which the kernel takes as signs of those cases. Addition does not depend on
// the curve's constant, so they lie on whichever curve has the first.
func closePoints[A, E any, P affine[A], C coordinate[E]]() []A {
	points := make([]A, 5)
	parts, xy := device.Values[fp.Element](device.Bytes(points[1:2])), device.Values[E](device.Bytes(points[1:3]))
	for i := range parts {
		parts[i].SetUint64(uint64(5 + i))
	}
	parts[len(parts)/2][0] &^= 1<<32 - 1
	cube := func(x *E) *E { return C(new(E)).Mul(x, C(new(E)).Mul(x, x)) }
	var constant, square E
	C(&constant).Sub(C(&constant).Mul(&xy[1], &xy[1]), cube(&xy[0]))
	for xy[2] = xy[0]; C(&square).Legendre() != 1; C(&square).Add(cube(&xy[2]), &constant) {
		device.Values[uint64](device.Bytes(xy[2:]))[1]++
	}
	C(&xy[3]).Sqrt(&square)
	P(&points[4]).Add(P(&points[3]).Add(&points[1], &points[1]), &points[1])
	return points
}

// plainSums returns the sum of each bucket's entries.
func plainSums[A any, P affine[A]](batch device.Batch, lists [][]uint32, points []A) []A {
	sums := make([]A, batch.Buckets())
	for i, list := range lists {
		for _, entry := range list {
			point, sum := points[entry&^negate], &sums[i%len(sums)]
			if entry&negate != 0 {
				P(&point).Neg(&point)
			}
			P(sum).Add(sum, &point)
		}
	}
	return sums
}

func TestAffineSumsOfEveryBucket(t *testing.T) {
	t.Run("G1", func(t *testing.T) { checkAffineSums(t, device.G1, closePoints[bls12381.G1Affine, fp.Element]()) })
	t.Run("G2", func(t *testing.T) { checkAffineSums(t, device.G2, closePoints[bls12381.G2Affine, bls12381.E2]()) })
}

func checkAffineSums[A comparable, P affine[A]](t *testing.T, group device.Group, near []A) {
	card, n, bits := affineCard(t), 30_011, 11
	if devicetest.Slow(t) {
		n, bits = 1000>>group+1, 8-int(group)
	}
	ordinary := device.Values[A](devicetest.Points(group, devicetest.Scalars(11, 300)))
	for name, input := range map[string]struct {
		pool   []A
		skew   string
		joined bool
	}{
		"uniform":               {ordinary, "uniform", false},
		"joined":                {ordinary, "uniform", true},
		"a crowded bucket":      {ordinary, "half equal", true},
		"zeros":                 {ordinary, "zeros", false},
		"short buckets":         {ordinary, "mostly zeros", false},
		"close points":          {near, "uniform", false},
		"close points, crowded": {near, "half equal", false},
		"one point":             {near[1:2], "uniform", false},
		"only identities":       {near[:1], "half equal", false},
	} {
		t.Run(name, func(t *testing.T) {
			b, batch := devicetest.BenchOn(t, card), device.Batch{Count: n, FirstBit: 30, Bits: bits, Windows: 2, Affine: true, Joined: input.joined}
			random, points := rand.New(rand.NewPCG(12, 0)), make([]A, batch.Windows*n)
			for i := range points {
				points[i] = input.pool[random.IntN(len(input.pool))]
			}
			digits := drawDigits(batch, 11, skews[input.skew])
			work := device.Accumulation{Points: devicetest.Put(b, points[:n]), Copies: devicetest.Put(b, points[n:]), Scratch: scratchFor(t, b, group, batch)}
			sorted := b.SortBatch(group, batch, putDigits(b, batch, digits), work.Scratch)
			for work.Share = range batch.Windows / batch.Sets() {
				b.Accumulate(group, batch, work)
			}
			// The sums lie over the entries.
			tiles := int(devicetest.Get[order](b, sorted.Order, 1)[0].tiles)
			sums, places := devicetest.Get[A](b, sorted.Entries, tiles+batch.Buckets()), devicetest.Get[uint32](b, sorted.Places, batch.Buckets())
			for bucket, want := range plainSums[A, P](batch, plainLists(batch, digits), points) {
				var got A
				if places[bucket] != absent {
					got = sums[places[bucket]]
				}
				// The identity is told by its y alone.
				if y := device.Bytes([]A{got})[group.AffineBytes()/2:]; slices.Max(y) == 0 {
					got = *new(A)
				}
				require.Equal(t, want, got, "bucket %d", bucket)
			}
		})
	}
}

// The planner avoids them for such scalars, but it sees only a sample.
func TestLargeAffineBatchesTakeSkewedScalars(t *testing.T) {
	card, n, m := affineCard(t), 1<<22+1, method{windows: 13, perBatch: 13, affine: true}
	if devicetest.Slow(t) {
		n, m.windows, m.perBatch = 9001, 26, 26
	}
	logs, scalars := devicetest.Scalars(13, 257), devicetest.Scalars(14, n)
	for i := range scalars {
		if i%3 > 0 {
			scalars[i] = []fr.Element{{}, fr.One(), scalars[0]}[i/3%3]
		}
	}
	points := device.Bytes(cycle(n, devicetest.G1Points(logs)...))
	forced{device.G1, devicetest.As[device.Scalar](cycle(n, logs...)), devicetest.As[device.Scalar](scalars), points, 0}.check(t, card, m)
}
