package gpu

import (
	"context"
	"fmt"
	"sync"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/msm"
)

// A baseSet is a key's Bases, and a workspace for one sum over any of them, as one allocation. Its sums
// have a stream of their own, of high priority, so that they run between the kernels of a partition.
type baseSet struct {
	allocation
	plans             []device.MSMPlan // nil for those that are left to the host
	offsets           []int            // in the allocation
	prepared, scratch int

	// inUse is held during a sum, and while the allocation is dropped. It is taken before a workspace's uploadMu.
	inUse   *sync.Mutex
	stream  device.Stream
	results []byte
}

func (b *baseSet) plan(card device.Card, s *shape, minPoints int) error {
	var p device.Packer
	b.inUse, b.plans, b.offsets = new(sync.Mutex), make([]device.MSMPlan, len(s.spec.Bases)), make([]int, len(s.spec.Bases))
	group, prepared, scratch := s.curve.G1(), 0, 0
	for i, points := range s.spec.Bases {
		count := len(points) / group.AffineBytes()
		if count < max(1, minPoints) || count > 1<<device.MaxLogSize {
			continue
		}
		plan, err := msm.Planner(card).Plan(device.MSMProblem{Group: group, Count: count}, scratchFor(device.PreparedBytes(count)))
		if err != nil {
			return device.Classify(card, err)
		}
		b.plans[i], b.offsets[i] = plan, int(p.Take(len(points)))
		prepared, scratch = max(prepared, device.PreparedBytes(count)), max(scratch, plan.ScratchBytes())
	}
	b.prepared, b.scratch = int(p.Take(prepared)), int(p.Take(scratch))
	b.request = request{bytes: int(p.Next), unit: int(p.Next), policy: evictCheap}
	return nil
}

// open allocates what the sums need beside their allocation.
func (b *baseSet) open(scope *device.Scope) {
	if b.bytes > 0 {
		b.results, b.stream = scope.Host(2*device.ResultBytes), scope.Stream(true)
	}
}

// SumBasis makes the key a backend.BasisSummer.
func (k *key) SumBasis(ctx context.Context, basis int, scalars []byte) ([]byte, error) {
	b, group := &k.bases, k.curve.G1()
	b.inUse.Lock()
	defer b.inUse.Unlock()
	k.workspace.uploadMu.Lock()
	address := b.address
	k.workspace.uploadMu.Unlock()
	if address == 0 || b.plans[basis] == nil {
		return nil, fmt.Errorf("%w: GPU %d does not hold the basis", device.ErrNoRoom, k.device.info.Ordinal)
	}
	for i := 0; b.filled == 0 && i < len(b.plans); i++ {
		if b.plans[i] != nil {
			b.stream.Upload(address.Add(b.offsets[i]), k.spec.Bases[i])
		}
	}
	job := device.MSMJob{Stream: b.stream, Points: address.Add(b.offsets[basis]), Prepared: address.Add(b.prepared), Scratch: address.Add(b.scratch), Sum: new(device.Sum)}
	job.Scalars = device.Scalars{A: job.Prepared, Count: len(scalars) / device.ScalarBytes, AScale: k.curve.One()}
	b.stream.Upload(job.Prepared, scalars)
	if err := device.RunAll(ctx, b.stream, b.plans[basis].Steps(&job), b.results); err != nil {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, k.device.classify(err)
	}
	b.filled = 1
	return job.Sum.Affine(group), nil
}
