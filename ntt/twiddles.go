package ntt

import "github.com/kilnzk/kiln/internal/device"

// twiddles serve transforms of both directions, up to some size, with the kernels that use the integer multipliers.
type twiddles struct{ table device.RootTable }

// tableLayout has room for the twists (cuda/src/ntt/twiddles.cuh) of every node that a pass's last round
// uses, on the coset too: in the pass of the lowest nine bits, which has at most 512 nodes of its own,
// and in the pass above it.
func tableLayout(logSize int) (layout device.RootTable, bytes int) {
	const roundLevels, factorBytes = 3, 4 * device.ScalarBytes
	twistBits := max(0, min(logSize+1, lowLevels)-roundLevels, logSize+1-passLevels-roundLevels)
	layout = device.RootTable{LowBits: logSize / 2, HighBits: (logSize + 1) / 2, TwistBits: twistBits}
	twists := (1<<twistBits/device.TwistsTogether + 1) * device.TwistsTogether
	return layout, device.Align(device.ScalarBytes<<layout.HighBits + (device.ScalarBytes+factorBytes)<<layout.LowBits + 7*factorBytes*twists)
}

func twiddleBytes(logSize int) int {
	_, bytes := tableLayout(logSize)
	return bytes
}

func (p *planner) usesTensorCores(curve device.Curve, logSize int) bool {
	return p.card.Properties().Tuning.For(curve).TensorNTT && logSize >= minTensorLogSize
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
		return tensorTransforms{t, memory.Add(twiddleBytes(logSize)), minTensorLogSize}
	}
	return t
}

func fillTwiddles(stream device.Stream, curve device.Curve, memory device.Ptr, logSize int) twiddles {
	table, _ := tableLayout(logSize)
	table.Curve, table.Table = curve, memory
	stream.FillTwiddles(table, curve.RootOfUnity(logSize+1))
	return twiddles{table}
}

func (t twiddles) Forward(stream device.Stream, values device.Ptr, logSize int, coset bool) {
	stream.NTT(values, device.Transform{LogSize: logSize, Coset: coset, Twiddles: t.table})
}

func (t twiddles) Inverse(stream device.Stream, values device.Ptr, logSize int, coset bool, factors device.Ptr) {
	stream.NTT(values, device.Transform{LogSize: logSize, Inverse: true, Coset: coset, Twiddles: t.table, Factors: factors})
}

func (t twiddles) Differentiate(stream device.Stream, values device.Ptr, logSize int) {
	t.DifferentiatePart(stream, values, device.Part{LogSize: logSize})
}

func (t twiddles) DifferentiatePart(stream device.Stream, values device.Ptr, part device.Part) {
	stream.Differentiate(values, part, t.table)
}
