package snark

import (
	"fmt"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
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

// A Form is a representation of a proving key. All forms give the same proofs.
type Form int

const (
	// Plain is the form of a .params file.
	Plain Form = iota
	// Derived replaces H and L. With n the domain's size and w its root, they are
	//
	//	H'[i] = Σ_j w^(-ij) H[j]
	//	L'[v] = L[v] + Σ_i B[i][v] W[i] + Σ_i C[i][v] U[i]
	//	W[i]  = Σ_j w^(-ij) j Σ_k w^(jk) K[k] H'[k] / n³
	//	U[i]  = -Σ_j w^(-ij) j H[j] / n²
	//
	// for each row i of the domain and each variable v: the inputs, whose L[v] is the
	// identity, then the aux variables. K is one in r1cs.System.ShiftedRows, and zero
	// elsewhere. Any of these points may be the identity.
	//
	// With D = X d/dX, the quotient's value at w^i is (DA·B + A·DB - DC)/n there. The
	// shares of DC and of K·DB are linear in the witness, and have moved into L'. That
	// leaves H'[i] the scalar (DA·B + (A - K)·DB)(w^i)/n², which takes four transforms and
	// no C, and is zero in every row where A - K and B are.
	Derived
)

func (f Form) String() string {
	if f == Plain {
		return "plain"
	}
	return "derived"
}

// Replaces reports whether the form has other points in a section than a .params file.
func (f Form) Replaces(s Section) bool { return f != Plain && s <= L }

// BadPoint returns the error for a point that a card has refused.
func BadPoint(name, section string, index int) error {
	return fmt.Errorf("%w: %s: point %d of %s is not a finite point of the curve; the file is damaged, so fetch or make it again",
		ErrBadKey, name, index, section)
}

// A Multiplier turns scalars into multiples of a group's generator, which is the
// costly part of making a key. It is safe for concurrent use.
type Multiplier interface {
	// Multiply writes scalars[i] times the generator of the section's group to
	// dst, encoded as in a key file.
	Multiply(section Section, scalars []fr.Element, dst []byte) error
	Close() error
}
