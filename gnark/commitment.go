package gnark

import (
	"bytes"
	"context"
	"math/big"
	"slices"

	"github.com/consensys/gnark/constraint"
	"github.com/consensys/gnark/constraint/solver"

	"github.com/kilnzk/kiln/frontend"
)

// foldingTag is the domain tag of the hash from which gnark's verifier derives the weights of the proofs
// of knowledge.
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

// commit sums the scalars of commitment i, on a card if one has its basis, and returns its challenge.
func (s *solution) commit(ctx context.Context, i int, hashed []*big.Int, threads int) (_ *big.Int, err error) {
	c := &s.opened[i]
	if c.point, err = frontend.MultiExp(ctx, s.key.Curve, s.key.Bases[i], c.scalars, threads); err != nil {
		return nil, err
	}
	c.message = constraint.SerializeCommitment(s.curve.marshal(c.point), hashed, scalarBytes)
	c.challenge = s.hash.toField(ctx, c.message)
	return c.challenge, ctx.Err()
}

// commitHint returns the hint that stands for gnark's placeholder. Its inputs are a commitment's
// index, the values that are hashed with the point, and the private values that the point sums.
func (s *solution) commitHint(ctx context.Context, threads int) solver.Hint {
	return func(_ *big.Int, inputs, outputs []*big.Int) error {
		i := int(inputs[0].Int64())
		scalars, hashed := s.opened[i].scalars, len(s.commitments[i].PublicAndCommitmentCommitted)
		inParallel(len(scalars)/scalarBytes, 1<<14, func(first, end int) {
			for j := first; j < end; j++ {
				s.curve.setScalar(scalarAt(scalars, j), inputs[1+hashed+j])
			}
		})
		challenge, err := s.commit(ctx, i, inputs[1:1+hashed], threads)
		if err == nil {
			outputs[0].Set(challenge)
		}
		return err
	}
}

// commitToWires is commit for the tape, which solves in the witness's buffer.
func (s *solution) commitToWires(ctx context.Context, i, threads int) (*big.Int, error) {
	covered, scalars, wires := s.commitments[i].PrivateCommitted, elements(s.opened[i].scalars), elements(s.buffer)
	inParallel(len(covered), 1<<14, func(first, end int) {
		for j := first; j < end; j++ {
			scalars[j] = wires[covered[j]]
		}
	})
	return s.commit(ctx, i, s.hashedWires(i), threads)
}

func (s *solution) hashedWires(i int) (values []*big.Int) {
	for _, wire := range s.commitments[i].PublicAndCommitmentCommitted {
		values = append(values, s.curve.integer(scalarAt(s.buffer, wire)))
	}
	return values
}

// commitmentsMatchWires reports whether each was made from the wires as they are now, and has its challenge there.
func (s *solution) commitmentsMatchWires() bool {
	wires := elements(s.buffer)
	for i, info := range s.commitments {
		c := &s.opened[i]
		challenge := new(big.Int).Mod(c.challenge, s.key.Curve.ScalarField())
		if challenge.Cmp(s.curve.integer(scalarAt(s.buffer, info.CommitmentIndex))) != 0 ||
			!bytes.Equal(c.message, constraint.SerializeCommitment(s.curve.marshal(c.point), s.hashedWires(i), scalarBytes)) ||
			!slices.EqualFunc(info.PrivateCommitted, elements(c.scalars), func(wire int, value [4]uint64) bool { return wires[wire] == value }) {
			return false
		}
	}
	return true
}

// foldKnowledge sums the commitments' proofs of knowledge times the powers of the hash of their wires.
func (s *solution) foldKnowledge(proofs [][]byte) ([]byte, error) {
	if len(proofs) == 1 {
		return proofs[0], nil
	}
	order, h := s.key.Curve.ScalarField(), s.curve.newHash(foldingTag)
	for _, c := range s.opened {
		h.Write(new(big.Int).Mod(c.challenge, order).FillBytes(make([]byte, scalarBytes)))
	}
	x, power, powers := new(big.Int).SetBytes(h.Sum(nil)), big.NewInt(1), make([]byte, len(proofs)*scalarBytes)
	for i := range proofs {
		s.curve.setScalar(scalarAt(powers, i), power)
		power.Mul(power, x).Mod(power, order)
	}
	return frontend.MultiExp(context.Background(), s.key.Curve, slices.Concat(proofs...), powers, 1)
}
