package bench

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"math/rand/v2"
	"time"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/sys/memlimit"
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
	// Making the points takes their Jacobian and affine forms, and two scalars for each.
	perElement := map[Kernel]int64{MSMG1: 320, MSMG2: 560, NTT: 128}[kernel]
	if limit, err := memlimit.Host(); err == nil && perElement<<logSize > limit.Budget() {
		return nil, fmt.Errorf("%w: the inputs do not fit in RAM", device.ErrNoRoom)
	}
	t := map[Kernel]func(int) trial{MSMG1: g1Trial, MSMG2: g2Trial, NTT: nttTrial}[kernel](1 << logSize)
	return t.time(ctx, repeats)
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

func randomScalars(n int, seed byte) []fr.Element {
	random, scalars := rand.NewChaCha8([32]byte{seed}), make([]fr.Element, n)
	var bytes [fr.Bytes]byte
	for i := range scalars {
		_, _ = random.Read(bytes[:]) // never fails
		scalars[i].SetBytes(bytes[:])
	}
	return scalars
}

// msmInputs returns the points' discrete logarithms, the scalars, and the logarithm
// of the result, which is their inner product.
func msmInputs(n int) (logs, scalars []fr.Element, result *big.Int) {
	logs, scalars = randomScalars(n, 1), randomScalars(n, 2)
	product := (*fr.Vector)(&logs).InnerProduct(scalars)
	return logs, scalars, product.BigInt(new(big.Int))
}

func g1Trial(n int) trial {
	logs, scalars, result := msmInputs(n)
	_, _, generator, _ := bls12381.Generators()
	points := bls12381.BatchScalarMultiplicationG1(&generator, logs)
	var got bls12381.G1Jac
	return trial{
		reset: func() { got = bls12381.G1Jac{} },
		run: func(ctx context.Context) (err error) {
			got, err = msm.G1(ctx, points, scalars, msm.Options{})
			return err
		},
		correct: func() bool { return got.Equal(new(bls12381.G1Jac).ScalarMultiplicationBase(result)) },
	}
}

func g2Trial(n int) trial {
	logs, scalars, result := msmInputs(n)
	_, _, _, generator := bls12381.Generators()
	points := bls12381.BatchScalarMultiplicationG2(&generator, logs)
	var got bls12381.G2Jac
	return trial{
		reset: func() { got = bls12381.G2Jac{} },
		run: func(ctx context.Context) (err error) {
			got, err = msm.G2(ctx, points, scalars, msm.Options{})
			return err
		},
		correct: func() bool { return got.Equal(new(bls12381.G2Jac).ScalarMultiplicationBase(result)) },
	}
}

// nttTrial transforms the powers of a random x. Output k is then a geometric sum,
// (x^n - 1) / (x·ω^k - 1).
func nttTrial(n int) trial {
	x, one, values := randomScalars(1, 3)[0], fr.One(), make([]fr.Element, n)
	return trial{
		reset: func() {
			values[0] = one
			for i := 1; i < n; i++ {
				values[i].Mul(&values[i-1], &x)
			}
		},
		run: func(ctx context.Context) error { return ntt.Forward(ctx, values, ntt.Options{}) },
		correct: func() bool {
			omega, err := fr.Generator(uint64(n))
			var numerator, product fr.Element
			numerator.Exp(x, big.NewInt(int64(n))).Sub(&numerator, &one)
			for k, ratio := 0, x; k < n; k++ {
				if !product.Sub(&ratio, &one).Mul(&product, &values[k]).Equal(&numerator) {
					return false
				}
				ratio.Mul(&ratio, &omega)
			}
			return err == nil
		},
	}
}
