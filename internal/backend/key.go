package backend

import (
	"context"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/r1cs"
)

// A Section is one of the five point vectors of a proving key, in file order.
type Section int

// The sections of a proving key.
const (
	H Section = iota
	L
	A
	B1
	B2
	Sections // their number
)

func (s Section) String() string { return [...]string{"h", "l", "a", "b_g1", "b_g2"}[s] }

// PointBytes returns the size of one of the section's points in a key file.
func (s Section) PointBytes() int {
	if s == B2 {
		return 192
	}
	return 96
}

// Points returns the number of points that the section has in a key for sys.
func (s Section) Points(sys *r1cs.System) int {
	switch s {
	case H:
		return 1<<sys.LogDomain() - 1
	case L:
		return sys.Aux
	case A:
		return sys.Inputs + sys.InA.Count()
	default:
		return sys.InputInB.Count() + sys.InB.Count()
	}
}

// A KeySource yields the points of a proving key whose section sizes are known
// to match the circuit.
type KeySource interface {
	// Name identifies the key in messages, such as by its path.
	Name() string
	// ReadPoints fills dst with whole points of a section, from index first on,
	// encoded as in a key file. One section is read at a time, in file order;
	// calls within it are concurrent and roughly ascending.
	ReadPoints(ctx context.Context, section Section, first int, dst []byte) error
}

// A Multiplier turns scalars into multiples of a group's generator, which is the
// costly part of making a key. It is safe for concurrent use.
type Multiplier interface {
	// Multiply writes scalars[i] times the generator of the section's group to
	// dst, encoded as in a key file.
	Multiply(section Section, scalars []fr.Element, dst []byte) error
	Close() error
}
