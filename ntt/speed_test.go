package ntt

import (
	"fmt"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

// BenchmarkTransforms times the prover's transforms under the card's tuning and a consumer card's.
func BenchmarkTransforms(b *testing.B) {
	const most, period = 27, 1<<16 - 1
	if devicetest.Slow(b) {
		b.Skip("it needs a card")
	}
	card := devicetest.Card(b)
	for _, set := range device.KernelSets {
		tuning, _, err := card.Properties().Tuning.WithKernels(set)
		require.NoError(b, err)
		bench := devicetest.BenchOn(b, card.Retuned(tuning))
		transforms, values := tabulate(bench, device.BLS12381, most), bench.Alloc(fr.Bytes<<most)
		bench.Upload(values, device.Bytes(devicetest.Scalars(1, period)))
		for done := period * fr.Bytes; done < fr.Bytes<<most; done *= 2 {
			bench.Copy(values.Add(done), values, min(done, fr.Bytes<<most-done))
		}
		for logSize := 22; logSize <= most; logSize++ {
			run := func(name string, enqueue func()) {
				b.Run(fmt.Sprintf("%s/%d/%s", set, logSize, name), func(b *testing.B) {
					enqueue()
					require.NoError(b, bench.Sync())
					for b.Loop() {
						enqueue()
						require.NoError(b, bench.Sync())
					}
				})
			}
			run("forward", func() { transforms.Forward(bench, values, logSize, false) })
			run("inverse", func() { transforms.Inverse(bench, values, logSize, false, 0) })
			run("coset", func() { transforms.Forward(bench, values, logSize, true) })
			run("product", func() { transforms.Inverse(bench, values, logSize, true, values) })
			run("differentiate", func() { transforms.Differentiate(bench, values, logSize) })
		}
	}
}
