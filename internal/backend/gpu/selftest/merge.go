package selftest

import (
	"fmt"
	"math/big"

	"github.com/kilnzk/kiln/internal/device"
)

// mergeIn has the points G, 2G and so on, and scalars that each occur three times, `period` apart.
// So the bundle of scalar j sums to 3 (j + 1 + period) G. That is more than one block of bundles.
func mergeIn[T any, P affine[T]](group device.Group) func(*bench) error {
	const period, times, span = 140, 3, 512
	return func(b *bench) error {
		curve, points, scalars := group.Curve(), make([]T, period*times), make([]device.Scalar, period)
		P(&points[0]).ScalarMultiplicationBase(big.NewInt(1))
		for i := 1; i < len(points); i++ {
			P(&points[i]).Add(&points[i-1], &points[0])
		}
		want := make(map[device.Scalar]T)
		for j := range scalars {
			var sum T
			P(&sum).Add(P(&sum).Double(&points[j+period]), &points[j+period])
			scalars[j] = curve.Scalar(new(big.Int).Lsh(big.NewInt(int64(j+1)), 200))
			want[scalars[j]] = sum
		}
		lists := device.Bundles{
			Members: b.scope.Alloc(4 * len(points)), Ends: b.scope.Alloc(4 * period), Order: b.scope.Alloc(4 * period),
			Tallies: put(b, make([]device.Tally, 2)), MostMembers: len(points), MostBundles: period, Count: len(points),
		}
		scalarsOnCard, pointsOnCard, scratch := repeat(b, scalars, times), put(b, points), b.scope.Alloc(span*device.SpanScratchBytes)
		scalarTable, pointTable := b.scope.Alloc(period*device.ScalarBytes), b.scope.Alloc(period*group.AffineBytes())
		if err := b.scope.Err(); err != nil {
			return err
		}
		b.MergeScalars(curve, lists, scalarsOnCard, scalarTable, span, scratch)
		b.MergePoints(group, lists, pointsOnCard, pointTable)
		order, err := get[device.Scalar](b, scalarTable, period)
		if err != nil {
			return err
		}
		sums := make([]T, period)
		for i, scalar := range order {
			sums[i] = want[scalar]
			delete(want, scalar)
		}
		if len(want) > 0 {
			return fmt.Errorf("%w of the bundles' scalars", ErrWrong)
		}
		return expect(b, "bundles' sums", pointTable, device.Bytes(sums))
	}
}
