// Package multiexp sums points times scalars on the CPU, in any group that a card can.
package multiexp

import (
	"context"
	"runtime"
	"sync"

	"github.com/consensys/gnark-crypto/ecc"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// BatchPoints bounds one call of Add, and so the wait for a cancellation, to seconds. gnark-crypto's
// windows stop growing below it.
const BatchPoints = 1 << 20

// Add adds the first points times their scalars to sum, or on an error nothing.
func Add(ctx context.Context, group device.Group, sum *device.Sum, points, scalars []byte, threads int) error {
	if threads <= 0 || threads > runtime.GOMAXPROCS(0) {
		threads = runtime.GOMAXPROCS(0)
	}
	switch group {
	case device.G1:
		return addSkewed(ctx, &sum.G1, points, scalars, threads)
	case device.G2:
		return addSkewed(ctx, &sum.G2, points, scalars, threads)
	case device.BN254G1:
		return addSkewed(ctx, &sum.BN254G1, points, scalars, threads)
	default:
		return addSkewed(ctx, &sum.BN254G2, points, scalars, threads)
	}
}

// Jacobian is a curve's *G1Jac or *G2Jac, with its affine type A and its scalar type E.
type Jacobian[J, A, E any] interface {
	*J
	AddAssign(*J) *J
	AddMixed(*A) *J
	MultiExp([]A, []E, ecc.MultiExpConfig) (*J, error)
}

// minPointsPerThread is the fewest points for which a thread sums buckets of its own.
const minPointsPerThread = 1 << 12

// addSkewed sums the points whose scalars are below 256 in buckets of its own, on every thread, and
// leaves the others to gnark-crypto. Witnesses of hashes and lookups have mostly such scalars, and
// gnark-crypto, which gives each window a thread, would leave them all to one or two.
func addSkewed[J, A, E any, PJ Jacobian[J, A, E], PE interface {
	*E
	Bits() [4]uint64
}](ctx context.Context, total PJ, pointBytes, scalarBytes []byte, threads int) error {
	points, scalars := device.Values[A](pointBytes), device.Values[E](scalarBytes)
	sum, isLong := PJ(new(J)), make([]bool, len(scalars))
	var mu sync.Mutex
	long := 0
	err := parallel.Chunks(ctx, len(scalars), max(minPointsPerThread, (len(scalars)+threads-1)/threads), func(first, end int) error {
		buckets, count := make([]J, 256), 0
		for i := first; i < end; i++ {
			if s := PE(&scalars[i]).Bits(); s[0]>>8|s[1]|s[2]|s[3] != 0 {
				isLong[i] = true
				count++
			} else if s[0] > 0 {
				PJ(&buckets[s[0]]).AddMixed(&points[i])
			}
		}
		mu.Lock()
		defer mu.Unlock()
		long += count
		// Each bucket becomes the sum of those from it up, so bucket d counts d times.
		for d := len(buckets) - 1; d > 0; d-- {
			sum.AddAssign(&buckets[d])
			PJ(&buckets[d-1]).AddAssign(&buckets[d])
		}
		return nil
	})
	if err != nil {
		return err
	}
	if long > 0 {
		rest := PJ(new(J))
		config := ecc.MultiExpConfig{NbTasks: min(threads, maxTasks)}
		if _, err := rest.MultiExp(marked(points, isLong, long), marked(scalars, isLong, long), config); err != nil {
			return err
		}
		sum.AddAssign(rest)
	}
	total.AddAssign(sum)
	return nil
}

// maxTasks is gnark-crypto's limit.
const maxTasks = 1024

// marked returns the values whose mark is set, of which there are count.
func marked[T any](values []T, marks []bool, count int) []T {
	if count == len(marks) {
		return values[:count]
	}
	kept := make([]T, 0, count)
	for i, isMarked := range marks {
		if isMarked {
			kept = append(kept, values[i])
		}
	}
	return kept
}
