// Package snarkpack aggregates Groth16 proofs of one circuit into a proof of logarithmic
// size, and verifies such aggregates. The scheme is that of Gailly, Maller and Nitulescu
// (https://eprint.iacr.org/2021/529), with the transcript and the encodings of
// bellperson's version 2. Nothing in it is random: equal inputs give equal bytes.
//
// Below, ⟨P, Q⟩ = ∏ e(Pᵢ, Qᵢ). The SRS has two secrets, and an array of two holds a value
// for each. For n proofs and a secret s, the commitment keys are vᵢ = sⁱ·h and wᵢ = sⁿ⁺ⁱ·g.
package snarkpack

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// MaxProofs is the most proofs in an aggregate. bellperson reads no more of an SRS than
// this many need.
const MaxProofs = 1 << 14

// Padded returns how many proofs an aggregate of n ≥ 1 holds: the last is repeated up to
// a power of two, and at least 2.
func Padded(n int) int { return 1 << max(1, bits.Len(uint(n-1))) }

// A Statement says that each row of Inputs has a proof under Key.
type Statement struct {
	Key    *snark.VerifyingKey
	Inputs [][]fr.Element
	// Binding goes into the challenges in place of Inputs, so it must determine them.
	Binding [32]byte
}

func (s *Statement) check() error {
	if n := len(s.Inputs); n == 0 || n > MaxProofs {
		return fmt.Errorf("%w: an aggregate holds 1 to %d proofs, not %d", snark.ErrBadInput, MaxProofs, n)
	}
	if i := slices.IndexFunc(s.Inputs, func(row []fr.Element) bool { return len(row) != s.Key.Inputs() }); i >= 0 {
		return fmt.Errorf("%w: proof %d has %d public inputs, and the verifying key takes %d", snark.ErrBadInput, i, len(s.Inputs[i]), s.Key.Inputs())
	}
	return nil
}

// target returns what ∏ e(Aᵢ, Bᵢ)^weightᵢ is for valid proofs with c = Σ weightᵢ·Cᵢ. The
// weights past the last row of inputs are those of its copies.
func (s *Statement) target(ctx context.Context, weights []fr.Element, c *g1) (gt, error) {
	inputs := make(fr.Vector, s.Key.Inputs())
	err := parallel.Chunks(ctx, len(inputs), 16, func(first, end int) error {
		sum, term := inputs[first:end], make(fr.Vector, end-first)
		for i := range weights {
			term.ScalarMul(s.Inputs[min(i, len(s.Inputs)-1)][first:end], &weights[i])
			sum.Add(sum, term)
		}
		return nil
	})
	if err != nil {
		return gt{}, err
	}
	return s.Key.Target((*fr.Vector)(&weights).Sum(), inputs, c)
}

// A ProofsError says which proofs keep an aggregate from being made. It has an entry for
// each proof, which is nil if that proof is valid.
type ProofsError []error

func (e ProofsError) Error() string {
	i := slices.IndexFunc(e, func(err error) bool { return err != nil })
	return fmt.Sprintf("proof %d: %v", i, e[i])
}

// Aggregate returns the verified aggregate of a proof for each row of the statement's
// inputs. If any is invalid, the error is a ProofsError.
func Aggregate(ctx context.Context, srs *SRS, s *Statement, proofs []snark.Proof) ([]byte, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	if len(proofs) != len(s.Inputs) {
		return nil, fmt.Errorf("%w: %d proofs for %d rows of inputs", snark.ErrBadInput, len(proofs), len(s.Inputs))
	}
	data, err := prove(ctx, srs, s, proofs)
	if err == nil {
		err = Verify(ctx, srs, s, data)
	}
	if errors.Is(err, snark.ErrInvalidProof) {
		return nil, blame(ctx, srs, s, proofs)
	} else if err != nil {
		return nil, err
	}
	return data, nil
}

// blame finds why an aggregate does not hold. Verifying each proof costs a third as much
// as aggregating them, so it is left until then.
func blame(ctx context.Context, srs *SRS, s *Statement, proofs []snark.Proof) error {
	faults, err := parallel.Each(ctx, len(proofs), func(i int) error { return s.Key.Verify(proofs[i], s.Inputs[i]) })
	switch {
	case err != nil:
		return err
	case errors.Join(faults...) != nil:
		return ProofsError(faults)
	}
	return srs.damaged(errors.New("the aggregate of valid proofs does not verify, so its points are not the powers of its secrets, unless this host's memory is faulty"))
}
