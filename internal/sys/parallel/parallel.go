// Package parallel spreads a loop over the processor's cores.
package parallel

import (
	"context"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Chunks cuts [0, n) into ranges of the given size, the last one shorter, and
// calls do for each, concurrently and in roughly ascending order. It starts no
// range after an error or the end of ctx, and returns when all calls have.
func Chunks(ctx context.Context, n, size int, do func(first, end int) error) error {
	return Workers(ctx, n, size, func() func(int, int) error { return do })
}

// Each calls check for 0 to n-1, also after one has failed, and returns every result in order. The
// error is that of ctx.
func Each(ctx context.Context, n int, check func(i int) error) ([]error, error) {
	results := make([]error, n)
	return results, Chunks(ctx, n, 1, func(i, _ int) error {
		results[i] = check(i)
		return nil
	})
}

// Workers is Chunks with state for each goroutine, such as a buffer: each calls
// newWorker once and passes its ranges to the result.
func Workers(ctx context.Context, n, size int, newWorker func() func(first, end int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var taken atomic.Int64
	for range min(runtime.GOMAXPROCS(0), (n+size-1)/size) {
		group.Go(func() error {
			do := newWorker()
			for {
				first := int(taken.Add(int64(size))) - size
				if first >= n {
					return nil
				}
				if err := ctx.Err(); err != nil {
					return err
				}
				if err := do(first, min(first+size, n)); err != nil {
					return err
				}
			}
		})
	}
	return group.Wait()
}
