package snark

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"

	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// A Scan reads all points of a proving key, a section at a time, on all cores.
type Scan struct {
	System *r1cs.System
	Source KeySource
	// Form is that of Source. Of a derived form, only the sections that it replaces are read.
	Form Form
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
	if scan.Form != Plain && !scan.Form.Replaces(s) {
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

// Decode checks that every point is on its curve, and passes it with its index
// to g1 or g2, which must not keep the pointer. A bad point gives ErrBadKey.
func (scan *Scan) Decode(ctx context.Context, g1 func(Section, int, *bls12381.G1Affine), g2 func(int, *bls12381.G2Affine)) error {
	return scan.Run(ctx, func(s Section, first int, data []byte) (err error) {
		var p bls12381.G1Affine
		var q bls12381.G2Affine
		for i := first; len(data) > 0; i, data = i+1, data[s.PointBytes():] {
			if s == B2 {
				err = DecodeG2(&q, data)
				g2(i, &q)
			} else {
				err = DecodeG1(&p, data)
				g1(s, i, &p)
			}
			if err != nil {
				return fmt.Errorf("%w %s: damaged: point %d of section %s %w; fetch or make it again",
					ErrBadKey, scan.Source.Name(s), i, s, err)
			}
		}
		return nil
	})
}
