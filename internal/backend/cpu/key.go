package cpu

import (
	"context"
	"errors"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/multiexp"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

// A key holds its decoded points and one workspace outside the Go heap, where they do not raise
// the garbage collector's heap target.
type key struct {
	spec      *frontend.KeySpec
	sys       *r1cs.System // nil if the rows come with the witness
	placement backend.Placement
	memory    []byte
	release   func()
	points    [][]byte // by query

	// The workspace, and the run whose values it holds. Only Compute uses them,
	// and one Compute runs at a time.
	a, b, c []byte
	owner   *run
}

func (d cpuDevice) LoadKey(ctx context.Context, req backend.KeyRequest) (_ backend.Key, err error) {
	k := &key{spec: req.Key, sys: backend.SystemOf(req.Key), points: req.Key.Memory}
	if k.placement, err = d.PlanKey(req); err != nil {
		return nil, err
	}
	if k.release, err = req.Reserve(k.placement.HostBytes); err != nil {
		return nil, err
	}
	if k.memory, err = hostmem.Alloc(keyBytes(k.spec)); err != nil {
		k.release()
		return nil, err
	}
	size := device.ScalarBytes << k.spec.LogDomain
	k.a, k.b, k.c = k.memory[:size], k.memory[size:2*size], k.memory[2*size:3*size]
	if k.spec.Encoding != frontend.Native {
		if err := k.decode(ctx, req, k.memory[3*size:]); err != nil {
			return nil, errors.Join(err, k.Close())
		}
	}
	return k, nil
}

// decode reads all the points into memory.
func (k *key) decode(ctx context.Context, req backend.KeyRequest, memory []byte) error {
	reader, err := req.OpenPoints(ctx, Open())
	if err != nil {
		return err
	}
	defer reader.Close()
	k.points = make([][]byte, len(k.spec.Queries))
	for query := range k.points {
		size := k.spec.PointCount(query) * k.spec.PointBytes(query)
		k.points[query], memory = memory[:size], memory[size:]
	}
	return backend.Scan{Key: k.spec, Reader: reader, Progress: req.Progress}.Run(ctx, func(query, first int, data []byte) error {
		q, points := &k.spec.Queries[query], k.points[query][first*k.spec.PointBytes(query):]
		return snark.DecodeInPlace(reader.Name(query), q.Title, q.G2, q.Identities, first, points[:copy(points, data)])
	})
}

func (k *key) Placement() backend.Placement { return k.placement }

func (k *key) SetPinned(bool) error { return nil }

func (k *key) Enqueue(witness []byte, opts backend.RunOptions) backend.Run {
	return newRun(k, witness, opts, multiexp.BatchPoints)
}

func (k *key) Close() error {
	if k.memory != nil {
		hostmem.Free(k.memory)
		k.release()
		*k = key{}
	}
	return nil
}
