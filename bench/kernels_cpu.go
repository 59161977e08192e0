package bench

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"math/rand/v2"
	"time"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr/fft"

	"github.com/kilnzk/kiln/internal/backend/gpu/timing"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/sys/memlimit"
	"github.com/kilnzk/kiln/internal/sys/parallel"
	"github.com/kilnzk/kiln/msm"
	"github.com/kilnzk/kiln/ntt"
)

var errWrongResult = errors.New("the result differs from its closed form")

// A trial is a kernel with its inputs. Only run is timed.
type trial struct {
	reset   func()
	run     func(context.Context) error
	correct func() bool
}

func timeOnCPU(ctx context.Context, kernel Kernel, logSize, repeats int) ([]time.Duration, error) {
	// A point comes with two scalars, and the sum copies it.
	perElement := map[Kernel]int64{MSMG1: 320, MSMG2: 560, NTT: 128}[kernel]
	if limit, err := memlimit.Host(); err == nil && perElement<<logSize > limit.Budget() {
		return nil, fmt.Errorf("%w: the inputs do not fit in RAM", device.ErrNoRoom)
	}
	return newTrial(kernel, 1<<logSize).time(ctx, repeats)
}

func (t trial) time(ctx context.Context, repeats int) (times []time.Duration, err error) {
	for range repeats {
		t.reset()
		start := time.Now()
		if err := t.run(ctx); err != nil {
			return nil, err
		}
		if times = append(times, time.Since(start)); !t.correct() {
			return nil, errWrongResult
		}
	}
	return times, nil
}

func newTrial(kernel Kernel, n int) trial {
	random := rand.New(rand.NewPCG(1, 1))
	switch g1, g2 := msm.Multipliers(); kernel {
	case MSMG1:
		return msmTrial(random, n, g1, msm.G1)
	case MSMG2:
		return msmTrial(random, n, g2, msm.G2)
	}
	return nttTrial(timing.RandomScalars(random, 1)[0], n)
}

// msmTrial sums known multiples of the generator. The result's logarithm is the inner product of
// theirs and the scalars.
func msmTrial[A, J any, P interface {
	*J
	Equal(*J) bool
	ScalarMultiplicationBase(*big.Int) *J
}](random *rand.Rand, n int, multiply msm.Multiplier[A, fr.Element], sum func(context.Context, []A, []fr.Element, msm.Options) (J, error)) trial {
	logs, scalars, points := timing.RandomScalars(random, n), timing.RandomScalars(random, n), make([]A, n)
	_ = parallel.Chunks(context.Background(), n, 1<<14, func(first, end int) error { // cannot fail
		multiply(points[first:end], logs[first:end])
		return nil
	})
	var got, want J
	P(&want).ScalarMultiplicationBase(new(logs.InnerProduct(scalars)).BigInt(new(big.Int)))
	return trial{
		reset: func() { got = *new(J) },
		run: func(ctx context.Context) (err error) {
			got, err = sum(ctx, points, scalars, msm.Options{})
			return err
		},
		correct: func() bool { return P(&got).Equal(&want) },
	}
}

// nttTrial transforms the powers of x.
func nttTrial(x fr.Element, n int) trial {
	values := make([]fr.Element, n)
	return trial{
		reset:   func() { fft.BuildExpTable(x, values) },
		run:     func(ctx context.Context) error { return ntt.Forward(ctx, values, ntt.Options{}) },
		correct: func() bool { return timing.CheckTransformedPowers(context.Background(), values, x) == nil },
	}
}
