package gnark

import (
	"hash"
	"math/big"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/backend/groth16"
	"github.com/consensys/gnark/constraint"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/gnark/internal/tape"
)

// scalarBytes is the size of a scalar on either curve.
const scalarBytes = 32

// A curve is a constraint system, with the operations for which gnark has separate types on each
// curve. Points and scalars cross it as bytes, in the form of package frontend.
type curve interface {
	id() ecc.ID
	coefficients() []byte
	viewKeys(pk groth16.ProvingKey, vk groth16.VerifyingKey) (*keyView, error)
	// trim drops what only gnark's prover needs: the domain's tables, and B in G1.
	trim(pk groth16.ProvingKey)
	// withBlueprints returns a shallow copy of the system that has other blueprints.
	withBlueprints([]constraint.Blueprint) constraint.ConstraintSystem
	// viewVector returns the scalars of a witness, unless it is over another field.
	viewVector(vector any) (scalars []byte, ok bool)
	// viewSolution takes what Solve returned.
	viewSolution(solution any) (wires, a, b, c []byte)

	// marshal returns a point of G1 as gnark hashes it.
	marshal(point []byte) []byte
	// newHash returns gnark-crypto's hash to the scalar field.
	newHash(tag string) hash.Hash
	integer(scalar []byte) *big.Int
	// text returns x, reduced, as gnark prints it.
	text(x *big.Int) string
	// setScalar writes x, reduced, to the start of dst.
	setScalar(dst []byte, x *big.Int)
	// assemble blinds the sums. A commitment is hidden by the random wire that gnark's compiler adds to it.
	assemble(pk groth16.ProvingKey, sums, commitments [][]byte, knowledge []byte) (groth16.Proof, error)
}

func scalarAt(scalars []byte, i int) []byte { return scalars[i*scalarBytes:][:scalarBytes] }

func elements(scalars []byte) []tape.Element { return frontend.Values[tape.Element](scalars) }

func pointOf[A any](bytes []byte) *A { return &frontend.Values[A](bytes)[0] }

func pointsOf[A any](each [][]byte) []A {
	points := make([]A, len(each))
	for i := range each {
		points[i] = *pointOf[A](each[i])
	}
	return points
}
