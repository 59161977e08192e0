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
