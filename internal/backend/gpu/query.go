package gpu

import (
	"math/bits"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
)

// A query says which variables have a point in one of the sections L, A, B1 and
// B2, and to which of its two arrays each belongs.
type query struct {
	sys     *r1cs.System
	form    snark.Form
	section snark.Section
}

var querySections = []snark.Section{snark.L, snark.A, snark.B1, snark.B2}

func groupOf(curve device.Curve, section snark.Section) device.Group {
	if section == snark.B2 {
		return curve.G2()
	}
	return curve.G1()
}

// lowBits returns word i of a bitmap of n ones.
func lowBits(n, i int) uint64 { return 1<<min(64, n-64*i) - 1 }

// inputs and aux return word i of the bitmaps of the variables that have a point.

func (q query) inputs(i int) uint64 {
	switch {
	case q.section >= snark.B1:
		return q.sys.InputInB[i]
	case q.section == snark.L && q.form == snark.Plain:
		return 0
	default:
		return lowBits(q.sys.Inputs, i)
	}
}

func (q query) aux(i int) uint64 {
	switch q.section {
	case snark.L:
		return lowBits(q.sys.Aux, i)
	case snark.A:
		return q.sys.InA[i]
	default:
		return q.sys.InB[i]
	}
}

// counts returns the sizes of the two arrays. Inputs are wide.
func (q query) counts() (wide, bit int) {
	for i := range q.sys.InputInB {
		wide += bits.OnesCount64(q.inputs(i))
	}
	for i, isWide := range q.sys.IsWide {
		wide += bits.OnesCount64(q.aux(i) & isWide)
		bit += bits.OnesCount64(q.aux(i) &^ isWide)
	}
	return wide, bit
}

// widePoints selects, among the section's points, those of wide variables.
func (q query) widePoints() selection {
	var w bitWriter
	for i := range q.sys.InputInB {
		w.extract(^uint64(0), q.inputs(i))
	}
	for i, isWide := range q.sys.IsWide {
		w.extract(isWide, q.aux(i))
	}
	return w.selection()
}

// wideScalars selects, among a witness's wide values, those that have a point.
func (q query) wideScalars() selection {
	var w bitWriter
	for i := range q.sys.InputInB {
		w.extract(q.inputs(i), lowBits(q.sys.Inputs, i))
	}
	for i, isWide := range q.sys.IsWide {
		w.extract(q.aux(i), isWide)
	}
	return w.selection()
}

// bitScalars selects, among the aux variables, the bits that have a point.
func (q query) bitScalars() selection {
	return newSelection(q.sys.Aux, func(i int) uint64 { return q.aux(i) &^ q.sys.IsWide[i] })
}
