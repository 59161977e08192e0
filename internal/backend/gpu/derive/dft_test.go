package derive

import (
	"fmt"
	"math/bits"
	"slices"
	"testing"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/utils"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

// applyPass does to the points' logarithms what a pass does to the points.
func applyPass(pass device.DFTPass, logs []fr.Element) {
	switch pass.Kind {
	case device.Mirror:
		slices.Reverse(logs[1:])
		return
	case device.Reverse:
		utils.BitReverse(logs)
		return
	case device.Weigh:
		for i := range logs {
			j := fr.NewElement(uint64(bits.Reverse32(uint32(i)) >> (32 - pass.LogSize)))
			logs[i].Mul(&logs[i], j.Mul(&j, &pass.Scalar))
		}
		return
	}
	half, quarterRoot := 1<<(pass.LogBlock-1), fr.Element(device.BLS12381.RootOfUnity(2))
	quarterRoot.Inverse(&quarterRoot)
	for number := range len(logs) >> pass.LogBlock {
		odd := bits.TrailingZeros(^uint(number))%2 == 1
		for n := range half {
			low, high := &logs[2*half*number+n], &logs[2*half*number+half+n]
			switch a, b := *low, *high; {
			case pass.Kind == device.Butterfly:
				low.Add(&a, &b)
				high.Sub(&a, &b)
			case odd && pass.Kind == device.Rotate:
				high.Mul(&b, &quarterRoot)
			case odd:
				once, thrice := power(pass.Scalar, n), power(pass.Scalar, 3*n)
				low.Mul(&a, &once)
				high.Mul(&b, &thrice)
			}
		}
	}
}

func TestEachPassOfTheDFT(t *testing.T) {
	const logSize, n = 4, 16
	devicetest.Device(t)
	logs := devicetest.Scalars(9, n)
	passes := newPasses(logSize, logSize)
	for _, pass := range slices.Concat(passes.toW[:2], passes.toU) {
		t.Run(fmt.Sprint("kind ", pass.Kind, " of blocks 2^", pass.LogBlock), func(t *testing.T) {
			b, want := devicetest.NewBench(t), slices.Clone(logs)
			affine := devicetest.Put(b, devicetest.G1Points(logs))
			pass.Points = b.Alloc(n * device.PoolPointBytes)
			b.LoadPool(pass.Points, affine, 0, n, 0)
			// The second time, the points are no longer affine.
			for range 2 {
				b.PointDFT(pass)
				applyPass(pass, want)
				b.StorePool(affine, pass.Points, n)
				require.True(t, slices.Equal(devicetest.G1Points(want), devicetest.Get[bls12381.G1Affine](b, affine, n)))
			}
		})
	}
}
