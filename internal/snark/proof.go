package snark

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/consensys/gnark-crypto/ecc"
	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"golang.org/x/sync/errgroup"
)

// The layout of a proof: A, B and C, compressed.
const (
	offsetB = bls12381.SizeOfG1AffineCompressed
	offsetC = offsetB + bls12381.SizeOfG2AffineCompressed
	// ProofSize is the size of a proof in bytes.
	ProofSize = offsetC + bls12381.SizeOfG1AffineCompressed
)

// ErrInvalidProof is wrapped by every refusal of Verify.
var ErrInvalidProof = errors.New("invalid proof")

// ErrBadInput means that the statement or the witness is at fault, not the prover.
var ErrBadInput = errors.New("bad input")

// A Proof is kept encoded, so that what was verified is what is handed on.
type Proof [ProofSize]byte

// Verify checks proof against the public inputs, ONE left out.
func (vk *VerifyingKey) Verify(proof Proof, inputs []fr.Element) error {
	if len(inputs) != vk.Inputs() {
		return fmt.Errorf("%w: %d public inputs, and the verifying key takes %d", ErrInvalidProof, len(inputs), vk.Inputs())
	}
	// e(A, B) e(−X, γ) e(−C, δ) = e(α, β). A WinningPoSt waits for this, so the factors go side by side.
	var loops [3]bls12381.GT
	loop := func(i int, p *bls12381.G1Affine, q *bls12381.G2Affine) (err error) {
		loops[i], err = bls12381.MillerLoop([]bls12381.G1Affine{*p}, []bls12381.G2Affine{*q})
		return err
	}
	var others errgroup.Group
	others.Go(func() error {
		var x bls12381.G1Affine
		if _, err := x.MultiExp(vk.ic[1:], inputs, ecc.MultiExpConfig{}); err != nil {
			return err
		}
		return loop(0, x.Neg(x.Add(&x, &vk.ic[0])), &vk.gamma2)
	})
	a, b, c, err := proof.Points()
	if err == nil {
		others.Go(func() error { return loop(1, c.Neg(&c), &vk.delta2) })
		err = loop(2, &a, &b)
	}
	if err := cmp.Or(err, others.Wait()); err != nil {
		return err
	}
	if product := bls12381.FinalExponentiation(&loops[0], &loops[1], &loops[2]); !product.Equal(&vk.alphaBeta) {
		return fmt.Errorf("%w: it does not hold for these public inputs under this key", ErrInvalidProof)
	}
	return nil
}

// Target returns e(α, β)^weight · e(X, γ) · e(c, δ), where X = weight·IC₀ + Σ inputsₖ·ICₖ.
// For valid proofs and any weights, it is ∏ e(A, B)^weight if the arguments are the sum of
// the weights, and the weighted sums of the proofs' public inputs and of their C.
func (vk *VerifyingKey) Target(weight fr.Element, inputs []fr.Element, c *bls12381.G1Affine) (bls12381.GT, error) {
	var alpha, x bls12381.G1Affine
	if _, err := x.MultiExp(vk.ic, append([]fr.Element{weight}, inputs...), ecc.MultiExpConfig{}); err != nil {
		return bls12381.GT{}, err
	}
	alpha.ScalarMultiplication(&vk.alpha1, integer(&weight))
	return bls12381.Pair([]bls12381.G1Affine{alpha, x, *c}, []bls12381.G2Affine{vk.beta2, vk.gamma2, vk.delta2})
}

// Shows returns e(A, B) · e(−C, δ). The proof holds for the inputs whose Target, with weight one
// and no c, is that.
func (vk *VerifyingKey) Shows(proof Proof) (bls12381.GT, error) {
	a, b, c, err := proof.Points()
	if err != nil {
		return bls12381.GT{}, err
	}
	return bls12381.Pair([]bls12381.G1Affine{a, *c.Neg(&c)}, []bls12381.G2Affine{b, vk.delta2})
}

// Points decodes the proof. An error wraps ErrInvalidProof.
func (p *Proof) Points() (a bls12381.G1Affine, b bls12381.G2Affine, c bls12381.G1Affine, err error) {
	err = cmp.Or(decompress(&a, "A", p[:offsetB]), decompress(&b, "B", p[offsetB:offsetC]), decompress(&c, "C", p[offsetC:]))
	return a, b, c, err
}

type compressedPoint interface {
	SetBytes(src []byte) (int, error)
	IsInfinity() bool
}

// decompress reads a point of a proof. SetBytes checks the subgroup, which the
// soundness of the pairing equation depends on. Like bellperson, it refuses
// infinity.
func decompress(p compressedPoint, name string, src []byte) error {
	const flagCompressed = 0x80
	if src[0]&flagCompressed == 0 {
		return fmt.Errorf("%w: %s is not a compressed point", ErrInvalidProof, name)
	}
	if _, err := p.SetBytes(src); err != nil {
		return fmt.Errorf("%w: %s is not a point of its group (%w)", ErrInvalidProof, name, err)
	}
	if p.IsInfinity() {
		return fmt.Errorf("%w: %s is the point at infinity", ErrInvalidProof, name)
	}
	return nil
}
