package ntt

import "github.com/kilnzk/kiln/internal/device"

// twiddles serve transforms of both directions, up to some size, with the word kernels.
type twiddles struct{ forward, inverse device.RootTable }

// tableLayout keeps the low table as small as the strided passes allow.
func tableLayout(logSize int) (layout device.RootTable, bytes int) {
	high := min(logSize, 9)
	layout = device.RootTable{LowBits: logSize - high, HighBits: high}
	return layout, device.Align((5<<layout.LowBits + 1<<layout.HighBits) * device.ScalarBytes)
}

func twiddleBytes(logSize int) int {
	_, bytes := tableLayout(logSize)
	return 2 * bytes
}

func (p *planner) usesTensorCores(curve device.Curve, logSize int) bool {
	return p.card.Properties().Tuning.For(curve).TensorNTT && logSize >= leastTensorLogSize
}

func (p *planner) TableBytes(curve device.Curve, logSize int) int {
	if p.usesTensorCores(curve, logSize) {
		return twiddleBytes(logSize) + device.Align(p.card.TensorPassScratchBytes())
	}
	return twiddleBytes(logSize)
}

func (p *planner) Tabulate(stream device.Stream, curve device.Curve, memory device.Ptr, logSize int) device.Transforms {
	t := fillTwiddles(stream, curve, memory, logSize)
	if p.usesTensorCores(curve, logSize) {
		return tensorTransforms{t, memory.Add(twiddleBytes(logSize)), leastTensorLogSize}
	}
	return t
}

func fillTwiddles(stream device.Stream, curve device.Curve, memory device.Ptr, logSize int) twiddles {
	layout, bytes := tableLayout(logSize)
	layout.Curve = curve
	t := twiddles{layout, layout}
	t.forward.Table, t.inverse.Table = memory, memory.Add(bytes)
	root := curve.RootOfUnity(logSize + 1)
	stream.FillTwiddles(t.forward, root)
	stream.FillTwiddles(t.inverse, curve.Inverse(root))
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
