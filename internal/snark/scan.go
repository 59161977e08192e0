package snark

import (
	"cmp"
	"context"
	"sync"

	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// A Scan reads all points of a proving key, a section at a time, on all cores.
type Scan struct {
	System *r1cs.System
	Source KeySource
	// Form is that of Source. Of a derived form, only the sections that it replaces are read, unless
	// Whole is set.
	Form  Form
	Whole bool
	// Chunk is the number of points in one read. The default is what the CPU
	// computes in a fraction of a second.
	Chunk int
	// Progress, if set, is told the bytes done, by one goroutine at a time.
	Progress func(done, total int64)
}

// Run passes every chunk to use, which must not keep it.
func (scan *Scan) Run(ctx context.Context, use func(s Section, first int, data []byte) error) error {
	report := scan.reporter()
	chunk := cmp.Or(scan.Chunk, 1<<14)
	for s := range Sections {
		n := scan.points(s)
		err := parallel.Workers(ctx, n, chunk, func() func(int, int) error {
			buffer := make([]byte, min(n, chunk)*s.PointBytes())
			return func(first, end int) error {
				data := buffer[:(end-first)*s.PointBytes()]
				if err := scan.Source.ReadPoints(ctx, s, first, data); err != nil {
					return err
				}
				if err := use(s, first, data); err != nil {
					return err
				}
				report(len(data))
				return nil
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (scan *Scan) points(s Section) int {
	if scan.Form != Plain && !scan.Whole && !scan.Form.Replaces(s) {
		return 0
	}
	return scan.Form.Points(s, scan.System)
}

func (scan *Scan) reporter() func(bytes int) {
	if scan.Progress == nil {
		return func(int) {}
	}
	var mu sync.Mutex
	var done, total int64
	for s := range Sections {
		total += int64(scan.points(s) * s.PointBytes())
	}
	return func(bytes int) {
		mu.Lock()
		defer mu.Unlock()
		done += int64(bytes)
		scan.Progress(done, total)
	}
}
