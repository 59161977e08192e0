// Package groth16 provides the keys and proofs of Groth16 on BLS12-381, in the
// formats of bellperson and so of Filecoin, and verifies proofs. Package engine
// makes them.
//
// [OpenProvingKey] opens a ceremony's key for a compiled circuit, and [DevelopmentKey] makes an
// insecure one for tests. A verifier needs only [ReadVerifyingKey] and [VerifyingKey.Verify].
package groth16

import (
	"fmt"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/snark/keys"
)

// Errors to test for with errors.Is.
var (
	// ErrInvalidProof means that a proof is malformed, or does not hold.
	ErrInvalidProof = snark.ErrInvalidProof
	// ErrBadKey means that a key is missing, damaged, or another circuit's. The
	// error for a missing file also wraps fs.ErrNotExist.
	ErrBadKey = snark.ErrBadKey
)

// ProofSize is the size of a proof in bytes.
const ProofSize = 192

// A Proof is the compressed points A, B and C. Filecoin joins the proofs of a
// job's partitions in order, with no framing.
type Proof [ProofSize]byte

// A VerifyingKey checks the proofs of one circuit. It is immutable and safe for
// concurrent use. The zero value is not usable.
type VerifyingKey snark.VerifyingKey

// ReadVerifyingKey reads a .vk file, or the verifying key that starts a .params
// file.
func ReadVerifyingKey(path string) (*VerifyingKey, error) {
	vk, err := keys.ReadVerifyingKey(path)
	return (*VerifyingKey)(vk), err
}

// ParseVerifyingKey decodes the contents of a .vk file.
func ParseVerifyingKey(data []byte) (*VerifyingKey, error) {
	vk, err := snark.ParseVerifyingKey(data)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", snark.ErrBadVerifyingKey, err)
	}
	return (*VerifyingKey)(vk), nil
}

// Bytes returns the contents of the key's .vk file.
func (vk *VerifyingKey) Bytes() []byte { return (*snark.VerifyingKey)(vk).Bytes() }

// Inputs returns the number of public inputs that Verify takes.
func (vk *VerifyingKey) Inputs() int { return (*snark.VerifyingKey)(vk).Inputs() }

// Insecure reports whether this is a key of DevelopmentKey's, under which anyone
// can forge proofs. False says nothing of how the key was made.
func (vk *VerifyingKey) Insecure() bool { return (*snark.VerifyingKey)(vk).Insecure() }

// Verify returns nil if proof holds for the public inputs, and otherwise an error
// that wraps ErrInvalidProof. The constant input ONE is left out of inputs.
func (vk *VerifyingKey) Verify(proof Proof, inputs []fr.Element) error {
	return (*snark.VerifyingKey)(vk).Verify(snark.Proof(proof), inputs)
}
