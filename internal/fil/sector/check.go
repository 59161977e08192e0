package sector

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/task"
)

// Check reads a replica in parts, each within the time limit: 32 MiB in a row, or a few random places.
const partNodes, partSamples = 1 << 20, 64

// Check opens a node in every segment of a sector, and so checks every byte that a PoSt can need.
// If samples is not 0, it opens that many random nodes instead. It stops at the first damage, with an
// error that matches snark.ErrBadInput. It calls progress, from any goroutine, with the bytes
// of each part that is sound, and of all that it will read.
func (r Reader) Check(ctx context.Context, f Files, samples int, progress func(more, total int64)) error {
	err := r.check(ctx, f, uint64(samples), progress)
	if other := notTheSectors(ctx, err); other != nil || err == nil {
		return other
	}
	return task.BadInput(fmt.Errorf("the sector would fail a PoSt: %w", err))
}

func (r Reader) check(ctx context.Context, f Files, samples uint64, progress func(more, total int64)) error {
	open := func(ctx context.Context, nodes []uint64) (*opened, error) {
		return r.newScheduler(1).newTurn(&f).prove(ctx, &Request{f, nodes})
	}
	layout, err := open(ctx, nil)
	if err != nil {
		return err
	}
	segment := slices.MinFunc(layout.trees, func(a, b treeFile) int { return cmp.Compare(a.segment, b.segment) }).segment
	count, perPart := f.Size.Nodes()/segment, partNodes/segment
	node := func(i uint64) uint64 { return i * segment }
	if 0 < samples && samples < count {
		count, perPart, node = samples, partSamples, func(uint64) uint64 { return rand.Uint64N(f.Size.Nodes()) }
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2) // one part is read while another is hashed
	for first := uint64(0); first < count && ctx.Err() == nil; first += perPart {
		group.Go(func() error {
			nodes := make([]uint64, min(perPart, count-first))
			for i := range nodes {
				nodes[i] = node(first + uint64(i))
			}
			_, err := open(ctx, nodes)
			if bytes := int64(segment * fil.NodeBytes); err == nil {
				progress(int64(len(nodes))*bytes, int64(count)*bytes)
			}
			return err
		})
	}
	return group.Wait()
}
