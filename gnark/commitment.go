package gnark

import (
	"context"
	"math/big"

	"github.com/consensys/gnark/constraint"
	"github.com/consensys/gnark/constraint/solver"

	"github.com/kilnzk/kiln/frontend"
)

// foldingTag is that of the hash from which gnark's verifier weighs the proofs of knowledge.
const foldingTag = "G16-BSB22"

// A commitment is one of a proof's Pedersen commitments.
type commitment struct {
	scalars []byte // its part of the witness's buffer

	// These are set when the solver reaches it.
	point     []byte
	message   []byte   // the point, and the public values that it is hashed with
	challenge *big.Int // the message's hash, which is the value of its wire
}

func newCommitments(infos constraint.Groth16Commitments, committed []byte) []commitment {
	commitments := make([]commitment, len(infos))
	for i, info := range infos {
		size := len(info.PrivateCommitted) * scalarBytes
		commitments[i].scalars, committed = committed[:size], committed[size:]
	}
	return commitments
}

// commitHint returns the hint that stands for gnark's placeholder. Its inputs are a commitment's
// index, the values that are hashed with the point, and the private values that the point sums.
// The solver cannot go on without that sum, so its own cores make it rather than wait for a card.
func (s *solution) commitHint(ctx context.Context, threads int) solver.Hint {
	return func(_ *big.Int, inputs, outputs []*big.Int) (err error) {
		i := inputs[0].Int64()
		c, hashed := &s.opened[i], len(s.commitments[i].PublicAndCommitmentCommitted)
		public, private := inputs[1:1+hashed], inputs[1+hashed:]

		inParallel(len(c.scalars)/scalarBytes, 1<<14, func(first, end int) {
			for j := first; j < end; j++ {
				s.curve.setScalar(c.scalars[j*scalarBytes:], private[j])
			}
		})
		if c.point, err = frontend.MultiExp(ctx, s.key.Curve, s.bases[i], c.scalars, threads); err != nil {
			return err
		}
		c.message = constraint.SerializeCommitment(s.curve.marshal(c.point), public, scalarBytes)
		c.challenge = s.hash.toField(ctx, c.message)
		outputs[0].Set(c.challenge)
		return ctx.Err()
	}
}

// foldKnowledge multiplies the scalars of commitment i by x^i, where x is the hash of the
// commitments' wires. One sum over all the BasisExpSigma is then the folded proof of knowledge.
func (s *solution) foldKnowledge() {
	if len(s.opened) < 2 {
		return
	}
	order, h := s.key.Curve.ScalarField(), s.curve.newHash(foldingTag)
	for _, c := range s.opened {
		h.Write(new(big.Int).Mod(c.challenge, order).FillBytes(make([]byte, scalarBytes)))
	}
	x, power := new(big.Int).SetBytes(h.Sum(nil)), big.NewInt(1)
	for _, c := range s.opened[1:] {
		s.curve.scale(c.scalars, power.Mul(power, x).Mod(power, order))
	}
}
