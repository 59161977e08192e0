package prover

import (
	"cmp"
	"context"
	"fmt"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/snark/snarkpack"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// A Verifier checks proofs. It needs verifying keys and no device, holds nothing that
// needs closing, and is safe for concurrent use.
type Verifier struct {
	*keyStore
}

// NewVerifier returns a verifier. Of cfg.Engine it uses only the logger.
func NewVerifier(cfg Config) (*Verifier, error) {
	keys, err := newKeyStore(cfg)
	if err != nil {
		return nil, err
	}
	return &Verifier{keys}, nil
}

// Verify checks a task's proof. That of a non-interactive PoRep may be its circuit proofs or
// their aggregate, whose lengths differ. See VerifyInputs.
func (v *Verifier) Verify(ctx context.Context, t *task.Task, proof []byte) (KeyInfo, error) {
	if t.Proof.NonInteractive() && len(proof) != len(t.Inputs)*groth16.ProofSize && len(proof) >= snarkpack.Size(len(t.Inputs)) {
		return v.verifyAggregate(ctx, t.Proof.Circuit, t.Inputs, t.Binding, proof)
	}
	return v.VerifyInputs(ctx, t.Proof.Circuit, t.Inputs, proof)
}

// VerifyInputs checks the joined proofs of partitions with the given public inputs.
// If one is malformed or does not hold, the error wraps groth16.ErrInvalidProof and
// the KeyInfo is still set.
func (v *Verifier) VerifyInputs(ctx context.Context, c fil.Circuit, inputs [][]fr.Element, proof []byte) (KeyInfo, error) {
	key, err := v.verifyingKey(ctx, c)
	if err != nil {
		return KeyInfo{}, err
	}
	if want := len(inputs) * groth16.ProofSize; len(proof) != want || want == 0 {
		return key.info, fmt.Errorf("%w: it has %d bytes, but this %v proof takes %d (%d for each partition)",
			groth16.ErrInvalidProof, len(proof), c, want, groth16.ProofSize)
	}
	results := make([]error, len(inputs))
	err = parallel.Chunks(ctx, len(inputs), 1, func(k, _ int) error {
		if err := key.Verify(groth16.Proof(proof[k*groth16.ProofSize:]), inputs[k]); err != nil {
			results[k] = fmt.Errorf("partition %d: %w", k, err)
		}
		return nil
	})
	return key.info, cmp.Or(err, cmp.Or(results...))
}
