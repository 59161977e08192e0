package ntt

import (
	"slices"

	"github.com/kilnzk/kiln/internal/device"
)

const (
	// passLevels are the levels of a tensor pass, and lowLevels those of a transform's last two.
	passLevels = 9
	lowLevels  = 2 * passLevels
	// minTensorLogSize is the least size at which the tensor cores were measured to be faster. The
	// smaller a transform, the fewer tiles share the cost of making a node's matrices.
	minTensorLogSize = 22
)

// tensorTransforms run large transforms on the tensor cores, and leave the smaller ones to the embedded
// twiddles. cuda/src/ntt/ntt.cu defines nodes, levels and passes.
//
// An index is (a, b, c), where b and c have nine bits. The levels of a come first, then those of b
// at node a. Those of c belong to node 512a + b, but as z(2^18 a + k) = z(2^18 a) z(k), the pass
// of b multiplies by z(2^18 a)^c and leaves them node b. On a coset, a has a leading 1.
type tensorTransforms struct {
	twiddles
	scratch    device.Ptr
	minLogSize int // more than lowLevels
}

func (t tensorTransforms) Forward(stream device.Stream, values device.Ptr, logSize int, coset bool) {
	if logSize < t.minLogSize {
		t.twiddles.Forward(stream, values, logSize, coset)
		return
	}
	t.run(stream, values, device.Transform{LogSize: logSize, Coset: coset, Twiddles: t.table}, false)
}

func (t tensorTransforms) Inverse(stream device.Stream, values device.Ptr, logSize int, coset bool, factors device.Ptr) {
	if logSize < t.minLogSize {
		t.twiddles.Inverse(stream, values, logSize, coset, factors)
		return
	}
	if factors != 0 {
		stream.Multiply(t.table.Curve, values, factors, 1<<logSize)
	}
	t.run(stream, values, device.Transform{LogSize: logSize, Inverse: true, Coset: coset, Twiddles: t.table}, false)
}

func (t tensorTransforms) Differentiate(stream device.Stream, values device.Ptr, logSize int) {
	if logSize < t.minLogSize {
		t.twiddles.Differentiate(stream, values, logSize)
		return
	}
	t.run(stream, values, device.Transform{LogSize: logSize, Twiddles: t.table}, true)
	t.Inverse(stream, values, logSize, false, 0)
}

// run gives the tensor cores as many whole passes as fit, and the integer kernels the levels above.
func (t tensorTransforms) run(stream device.Stream, values device.Ptr, transform device.Transform, byExponents bool) {
	passes := tensorPasses(transform, byExponents)
	transform.FirstBit = passLevels * len(passes)
	hasLevelsAbove := transform.FirstBit < transform.LogSize
	if transform.Inverse {
		slices.Reverse(passes)
	} else if hasLevelsAbove {
		stream.NTT(values, transform)
	}
	for _, pass := range passes {
		pass.Values, pass.Inverse, pass.Twiddles, pass.Scratch = values, transform.Inverse, transform.Twiddles, t.scratch
		stream.TensorPass(pass)
	}
	if transform.Inverse && hasLevelsAbove {
		stream.NTT(values, transform)
	}
}

// tensorPasses returns a transform's passes in forward order.
func tensorPasses(transform device.Transform, byExponents bool) (passes []device.TensorPass) {
	root, top := 0, transform.LogSize-lowLevels
	if transform.Coset {
		root = 1
	}
	if above := top - passLevels; above >= 0 {
		passes = append(passes, device.TensorPass{Kind: device.Strided, FirstNode: root << above, LogNodes: above, LogColumns: lowLevels})
	}
	return append(passes,
		device.TensorPass{Kind: device.Twisted, FirstNode: root << top, LogNodes: top, LogColumns: passLevels},
		device.TensorPass{Kind: device.Adjacent, LogNodes: passLevels, LogColumns: top, ByExponents: byExponents})
}
