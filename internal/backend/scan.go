package backend

import (
	"cmp"
	"context"
	"sync"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// A Scan reads all points of a key, a query at a time, on all cores. Its reads within a query are
// roughly ascending.
type Scan struct {
	Key    *frontend.KeySpec
	Reader frontend.Reader
	// Chunk is the number of points in one read. The default is what the CPU
	// computes in a fraction of a second.
	Chunk int
	// Progress, if set, is told the bytes done, by one goroutine at a time.
	Progress func(done, total int64)
}

// Run passes every chunk to use, which must not keep it.
func (scan Scan) Run(ctx context.Context, use func(query, first int, data []byte) error) error {
	var reporting sync.Mutex
	done, total, chunk := int64(0), TotalBytes(scan.Key), cmp.Or(scan.Chunk, 1<<14)
	for query := range scan.Key.Queries {
		count, size := scan.Key.PointCount(query), scan.Key.PointBytes(query)
		err := parallel.Workers(ctx, count, chunk, func() func(int, int) error {
			buffer := make([]byte, min(count, chunk)*size)
			return func(first, end int) error {
				data := buffer[:(end-first)*size]
				if err := scan.Reader.ReadPoints(ctx, query, first, data); err != nil {
					return err
				}
				if err := use(query, first, data); err != nil {
					return err
				}
				reporting.Lock()
				defer reporting.Unlock()
				if done += int64(len(data)); scan.Progress != nil {
					scan.Progress(done, total)
				}
				return nil
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// TotalBytes returns the size of all a key's points.
func TotalBytes(spec *frontend.KeySpec) (bytes int64) {
	for query := range spec.Queries {
		bytes += int64(spec.PointCount(query) * spec.PointBytes(query))
	}
	return bytes
}
