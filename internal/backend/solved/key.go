// Package solved describes Groth16 keys whose witness arrives solved: with the wires come the
// values a, b and c of every constraint, so a device needs no circuit. gnark's keys are such.
//
// Points and scalars are held as bytes, in gnark-crypto's in-memory form for the key's curve:
// little-endian words in Montgomery form. A point is affine, and (0, 0) is the identity.
// device.Bytes and device.Values convert slices without copying.
package solved

import (
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
)

// Knowledge is the section of Key.Knowledge. It has the place of B1, which no device sums for a
// solved key: a proof with r = 0 does not need it.
const Knowledge = snark.B1

// A Key is the points of a proving key that devices sum. They belong to the caller. Devices read
// them at any time, so they must not change while the key is loaded.
type Key struct {
	Name  string // for messages
	Curve device.Curve

	Rows, Wires int
	// Row i is the value at Root^i, where Root is Curve.RootOfUnity of order n = 2^LogDomain. The
	// rows from Rows on are zero.
	LogDomain int
	Root      device.Scalar

	// H has n - 1 points, one for each coefficient of (ab - c)/(x^n - 1). With ReversedH, point i
	// is for the coefficient whose index is the bit reversal of i.
	H         []byte
	ReversedH bool
	L, A, B2  Query
	// Knowledge has the bases of the proofs of knowledge of all commitments, end to end. Their
	// scalars are Witness.Committed.
	Knowledge []byte
}

// A Query is points for some of the wires.
type Query struct {
	// Points has one for each set bit of Wires, in order.
	Points []byte
	Wires  r1cs.Bitmap
}

// Query returns a section. Those of H and Knowledge have no Wires.
func (k *Key) Query(section snark.Section) Query {
	return [...]Query{snark.H: {Points: k.H}, snark.L: k.L, snark.A: k.A, Knowledge: {Points: k.Knowledge}, snark.B2: k.B2}[section]
}

// Group returns the group of a section's points.
func (k *Key) Group(section snark.Section) device.Group {
	if section == snark.B2 {
		return k.Curve.G2()
	}
	return k.Curve.G1()
}

// PointBytes returns the size of one of a section's points.
func (k *Key) PointBytes(section snark.Section) int { return k.Group(section).AffineBytes() }

// Points returns the number of a section's points.
func (k *Key) Points(section snark.Section) int {
	return len(k.Query(section).Points) / k.PointBytes(section)
}

// SectionNames name the sums in spans.
var SectionNames = [snark.Sections]string{snark.H: "h", snark.L: "l", snark.A: "a", Knowledge: "pok", snark.B2: "b2"}
