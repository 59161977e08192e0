package ntt

import (
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/device"
)

// twiddles serve transforms of both directions, up to some size, with the word kernels.
type twiddles struct{ forward, inverse device.RootTable }

// tableLayout keeps the low table as small as the strided passes allow.
func tableLayout(logSize int) (layout device.RootTable, bytes int) {
	high := min(logSize, 9)
	layout = device.RootTable{LowBits: logSize - high, HighBits: high}
	return layout, device.Align((5<<layout.LowBits + 1<<layout.HighBits) * fr.Bytes)
}

func twiddleBytes(logSize int) int {
	_, bytes := tableLayout(logSize)
	return 2 * bytes
}

func (p *planner) usesTensorCores(logSize int) bool {
	return p.card.Properties().Tuning.TensorNTT && logSize >= leastTensorLogSize
}

func (p *planner) TableBytes(logSize int) int {
	if p.usesTensorCores(logSize) {
		return twiddleBytes(logSize) + device.Align(p.card.TensorPassScratchBytes())
	}
	return twiddleBytes(logSize)
}

func (p *planner) Tabulate(stream device.Stream, memory device.Ptr, logSize int) device.Transforms {
	t := fillTwiddles(stream, memory, logSize)
	if p.usesTensorCores(logSize) {
		return tensorTransforms{t, memory.Add(twiddleBytes(logSize)), leastTensorLogSize}
	}
	return t
}

func fillTwiddles(stream device.Stream, memory device.Ptr, logSize int) twiddles {
	layout, bytes := tableLayout(logSize)
	t := twiddles{layout, layout}
	t.forward.Table, t.inverse.Table = memory, memory.Add(bytes)
	root := device.RootOfUnity(logSize + 1)
	stream.FillTwiddles(t.forward, root)
	stream.FillTwiddles(t.inverse, *root.Inverse(&root))
	return t
}

func (t twiddles) Forward(stream device.Stream, values device.Ptr, logSize int, coset bool) {
	stream.NTT(values, device.Transform{LogSize: logSize, Coset: coset, Twiddles: t.forward})
}

func (t twiddles) Inverse(stream device.Stream, values device.Ptr, logSize int, coset bool, factors device.Ptr) {
	stream.NTT(values, device.Transform{LogSize: logSize, Inverse: true, Coset: coset, Twiddles: t.inverse, Factors: factors})
}

func (t twiddles) Differentiate(stream device.Stream, values device.Ptr, logSize int) {
	stream.Differentiate(values, logSize, t.forward, t.inverse)
}
