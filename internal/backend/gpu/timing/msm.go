package timing

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"math/rand/v2"
	"sync"
	"time"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/parallel"
	"github.com/kilnzk/kiln/msm"
)

// G1 times an MSM of 2^logSize distinct points and uniform scalars, from the first kernel
// to the sum on the host.
func (b Bench) G1(ctx context.Context, logSize int) (times Times, err error) {
	isMultiple := func(sum bls12381.G1Jac, log *big.Int) bool {
		return sum.Equal(new(bls12381.G1Jac).ScalarMultiplicationBase(log))
	}
	g := group[bls12381.G1Affine, bls12381.G1Jac]{b, snark.H, snark.DecodeG1, isMultiple}
	if times.Ours, err = g.time(ctx, msm.On(b.public(), b.VRAMLimit).NewG1, 1<<logSize); err != nil || b.Peer == nil {
		return times, err
	}

	scope := device.NewMemory(b.Card, 0).NewScope()
	defer scope.Free()
	points, scalars, stream := scope.Alloc(snark.G1Bytes<<logSize), scope.Alloc(fr.Bytes<<logSize), scope.Stream(false)
	if err := scope.Err(); err != nil {
		return times, b.classify(err)
	}
	log, err := g.makeInputs(ctx, 1<<logSize, func(first int, p []bls12381.G1Affine, s []fr.Element) error {
		stream.Upload(points.Add(first*snark.G1Bytes), device.Bytes(p))
		stream.Upload(scalars.Add(first*fr.Bytes), device.Bytes(s))
		return stream.Sync()
	})
	if err != nil {
		return times, err
	}
	times.Peer, err = repeat(ctx, b.Repeats, func() (time.Duration, error) {
		sum, elapsed, err := b.Peer.MSM(points, scalars, logSize)
		if err == nil && !isMultiple(sum, log) {
			err = errors.New("the peer's MSM gave a wrong result")
		}
		return elapsed, err
	})
	return times, err
}

// G2 is G1 for the second group.
func (b Bench) G2(ctx context.Context, logSize int) (times Times, err error) {
	isMultiple := func(sum bls12381.G2Jac, log *big.Int) bool {
		return sum.Equal(new(bls12381.G2Jac).ScalarMultiplicationBase(log))
	}
	g := group[bls12381.G2Affine, bls12381.G2Jac]{b, snark.B2, snark.DecodeG2, isMultiple}
	times.Ours, err = g.time(ctx, msm.On(b.public(), b.VRAMLimit).NewG2, 1<<logSize)
	return times, err
}

// A group is what differs between the benchmarks of G1 and G2.
type group[Affine, Jacobian any] struct {
	Bench
	section    snark.Section // any of this group
	decode     func(*Affine, []byte) error
	isMultiple func(sum Jacobian, log *big.Int) bool // of the generator
}

func (g group[A, J]) time(ctx context.Context, allocate func(int) (*msm.Resident[A, J], error), count int) ([]time.Duration, error) {
	resident, err := allocate(count)
	if err != nil {
		return nil, g.classify(err)
	}
	defer resident.Close()
	log, err := g.makeInputs(ctx, count, func(first int, points []A, scalars []fr.Element) error {
		return errors.Join(resident.SetPoints(first, points), resident.SetScalars(first, scalars))
	})
	if err != nil {
		return nil, err
	}
	return repeat(ctx, g.Repeats, func() (time.Duration, error) {
		var sum J
		elapsed, err := clocked(func() (err error) {
			sum, err = resident.Sum(context.WithoutCancel(ctx))
			return err
		})
		if err == nil && !g.isMultiple(sum, log) {
			err = errors.New("an MSM gave a wrong result")
		}
		return elapsed, g.classify(err)
	})
}

// makeInputs passes seeded scalars and known multiples of the generator to upload, a chunk
// at a time, and returns the discrete logarithm of their MSM.
func (g group[A, J]) makeInputs(ctx context.Context, count int, upload func(first int, points []A, scalars []fr.Element) error) (*big.Int, error) {
	multiplier, err := g.NewMultiplier()
	if err != nil {
		return nil, err
	}
	defer multiplier.Close()
	var mu sync.Mutex
	var total fr.Element
	size := g.section.PointBytes()
	err = parallel.Chunks(ctx, count, hostChunk, func(first, end int) error {
		random := rand.New(rand.NewPCG(uint64(first), 0))
		logs, scalars := RandomScalars(random, end-first), RandomScalars(random, end-first)
		encoded, points := make([]byte, len(logs)*size), make([]A, len(logs))
		if err := multiplier.Multiply(g.section, logs, encoded); err != nil {
			return err
		}
		for i := range points {
			if err := g.decode(&points[i], encoded[i*size:]); err != nil {
				return g.classify(fmt.Errorf("a multiple of the generator %w", err))
			}
		}
		product := logs.InnerProduct(scalars)
		mu.Lock()
		defer mu.Unlock()
		total.Add(&total, &product)
		return g.classify(upload(first, points, scalars))
	})
	return total.BigInt(new(big.Int)), err
}
