package timing

import (
	"context"
	"fmt"
	"math/big"
	"math/bits"
	"math/rand/v2"
	"time"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/utils"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/sys/parallel"
	"github.com/kilnzk/kiln/ntt"
)

// NTT times a forward transform of 2^logSize values, with its output in bit-reversed order.
// The input is the powers of one element, and every output of the last run is checked.
func (b Bench) NTT(ctx context.Context, logSize int) (times Times, err error) {
	vector, err := ntt.On(b.public(), b.VRAMLimit).NewVector(1 << logSize)
	if err != nil {
		return times, b.classify(err)
	}
	defer vector.Close()
	ratio := RandomScalars(rand.New(rand.NewPCG(1, 1)), 1)[0]
	input, output := make([]fr.Element, 1<<logSize), make([]fr.Element, 1<<logSize)
	if err := eachPower(ctx, fr.One(), ratio, len(input), func(i int, power *fr.Element) bool { input[i] = *power; return true }); err != nil {
		return times, err
	}
	check := func(downloaded error) error {
		if downloaded != nil {
			return b.classify(downloaded)
		}
		utils.BitReverse(output)
		return CheckTransformedPowers(ctx, output, ratio)
	}

	times.Ours, err = repeat(ctx, b.Repeats, func() (time.Duration, error) {
		if err := vector.Set(0, input); err != nil {
			return 0, b.classify(err)
		}
		elapsed, err := clocked(func() error { return vector.ForwardBitReversed(context.WithoutCancel(ctx)) })
		return elapsed, b.classify(err)
	})
	if err == nil {
		err = check(vector.Get(0, output))
	}
	if err != nil || b.Peer == nil {
		return times, err
	}

	scope := device.NewMemory(b.Card, 0).NewScope()
	defer scope.Free()
	values, stream := scope.Alloc(fr.Bytes<<logSize), scope.Stream(false)
	if err := scope.Err(); err != nil {
		return times, b.classify(err)
	}
	times.Peer, err = repeat(ctx, b.Repeats, func() (time.Duration, error) {
		stream.Upload(values, device.Bytes(input))
		if err := stream.Sync(); err != nil {
			return 0, b.classify(err)
		}
		return b.Peer.NTT(values, logSize)
	})
	if err == nil {
		stream.Download(device.Bytes(output), values)
		err = check(stream.Sync())
	}
	if err != nil {
		return times, fmt.Errorf("the peer: %w", err)
	}
	return times, nil
}

// CheckTransformedPowers checks the transform of the n powers of ratio, whose
// output k is (ratio^n - 1) / (ratio w^k - 1).
func CheckTransformedPowers(ctx context.Context, values []fr.Element, ratio fr.Element) error {
	var numerator fr.Element
	one := fr.One()
	numerator.Exp(ratio, big.NewInt(int64(len(values)))).Sub(&numerator, &one)
	return eachPower(ctx, ratio, device.BLS12381.RootOfUnity(bits.Len(uint(len(values)-1))), len(values), func(k int, power *fr.Element) bool {
		var product fr.Element
		return product.Sub(power, &one).Mul(&product, &values[k]).Equal(&numerator)
	})
}

// eachPower calls visit with scale * base^i for every i below count, on all cores.
// It fails if visit returns false.
func eachPower(ctx context.Context, scale, base fr.Element, count int, visit func(i int, power *fr.Element) bool) error {
	return parallel.Chunks(ctx, count, hostChunk, func(first, end int) error {
		var power fr.Element
		power.Exp(base, big.NewInt(int64(first))).Mul(&power, &scale)
		for i := first; i < end; i++ {
			if !visit(i, &power) {
				return fmt.Errorf("%w: output %d of an NTT is wrong", device.ErrFault, i)
			}
			power.Mul(&power, &base)
		}
		return nil
	})
}
