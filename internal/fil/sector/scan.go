package sector

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/task"
)

// scanNodes is how much of a replica Scan reads at a time: 32 MiB.
const scanNodes = 1 << 20

// Scan opens a node in every segment of a sector, and so checks every byte that a PoSt can
// need. It stops at the first damage, with an error that matches snark.ErrBadInput. It calls
// progress, from any goroutine, with the bytes of each part of the replica that is sound.
func (r Reader) Scan(ctx context.Context, f Files, progress func(bytes int64)) error {
	open := func(ctx context.Context, nodes []uint64) (*opened, error) {
		return r.newScheduler(1).newTurn(&f).prove(ctx, &Request{f, nodes})
	}
	layout, err := open(ctx, []uint64{0})
	if err == nil {
		stride := slices.MinFunc(layout.trees, func(a, b treeFile) int { return cmp.Compare(a.segment, b.segment) }).segment
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(2) // one part is read while another is hashed
		for first := uint64(0); first < f.Size.Nodes() && ctx.Err() == nil; first += scanNodes {
			group.Go(func() error {
				var nodes []uint64
				for node := first; node < min(first+scanNodes, f.Size.Nodes()); node += stride {
					nodes = append(nodes, node)
				}
				_, err := open(ctx, nodes)
				if err == nil {
					progress(int64(len(nodes)) * int64(stride) * fil.NodeBytes)
				}
				return err
			})
		}
		err = group.Wait()
	}
	if other := notTheSectors(ctx, err); other != nil || err == nil {
		return other
	}
	return task.BadInput(fmt.Errorf("the sector cannot be proved: %w", err))
}
