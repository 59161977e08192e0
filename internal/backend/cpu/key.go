package cpu

import (
	"context"
	"unsafe"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/solved"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

// A key holds its points and one workspace outside the Go heap, where they do not raise
// the garbage collector's heap target.
type key struct {
	sys       *r1cs.System
	solved    *solved.Key // in place of sys, g1 and g2
	placement backend.Placement
	memory    []byte
	release   func()

	g1 [snark.B2][]bls12381.G1Affine
	g2 []bls12381.G2Affine

	// The workspace, and the run whose values it holds. Only Compute uses them,
	// and one Compute runs at a time.
	a, b, c []fr.Element
	owner   *run
}

func (d cpuDevice) LoadKey(ctx context.Context, req backend.KeyRequest) (backend.Key, error) {
	placement, err := d.PlanKey(req)
	if err != nil {
		return nil, err
	}
	k := &key{sys: req.System, solved: req.Solved, placement: placement, release: func() {}}
	if req.ReserveHost != nil {
		if k.release, err = req.ReserveHost(placement.HostBytes); err != nil {
			return nil, err
		}
	}
	var size, logDomain int
	if k.solved != nil {
		size, logDomain = workspaceBytes(k.solved.LogDomain), k.solved.LogDomain
	} else {
		size, logDomain = keyBytes(k.sys), k.sys.LogDomain()
	}
	if k.memory, err = hostmem.Alloc(size); err != nil {
		k.release()
		return nil, err
	}
	free := k.memory
	for _, v := range []*[]fr.Element{&k.a, &k.b, &k.c} {
		*v = carve[fr.Element](&free, 1<<logDomain)
	}
	if k.solved != nil {
		return k, nil // Its points are summed where they lie.
	}
	for s := range snark.B2 {
		k.g1[s] = carve[bls12381.G1Affine](&free, s.Points(k.sys))
	}
	k.g2 = carve[bls12381.G2Affine](&free, snark.B2.Points(k.sys))

	if err := k.read(ctx, req); err != nil {
		_ = k.Close() // it cannot fail
		return nil, err
	}
	return k, nil
}

// carve takes n values from the start of free.
func carve[T any](free *[]byte, n int) []T {
	if n == 0 {
		return nil
	}
	values := unsafe.Slice((*T)(unsafe.Pointer(&(*free)[0])), n)
	*free = (*free)[n*int(unsafe.Sizeof(values[0])):]
	return values
}

func (k *key) read(ctx context.Context, req backend.KeyRequest) error {
	scan := snark.Scan{System: k.sys, Source: req.Source, Progress: req.Progress}
	return scan.Decode(ctx,
		func(s snark.Section, i int, p *bls12381.G1Affine) { k.g1[s][i] = *p },
		func(i int, p *bls12381.G2Affine) { k.g2[i] = *p })
}

func (k *key) Placement() backend.Placement { return k.placement }

func (k *key) SetPinned(bool) error { return nil }

func (k *key) Stage(w backend.Witness, opts backend.StageOptions) backend.Run {
	if k.solved != nil {
		return newSolvedRun(k, w.(*solved.Witness), batchPoints)
	}
	return newRun(k, w.(*r1cs.Witness), opts, batchPoints)
}

func (k *key) Close() error {
	if k.memory != nil {
		hostmem.Free(k.memory)
		k.release()
		*k = key{}
	}
	return nil
}
