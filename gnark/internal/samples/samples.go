// Package samples has circuits from gnark's standard library with seeded assignments, for tests
// and benchmarks.
package samples

import (
	"math/rand/v2"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/backend/witness"
	"github.com/consensys/gnark/constraint"
	"github.com/consensys/gnark/frontend"
	"github.com/consensys/gnark/frontend/cs/r1cs"
)

// A Sample returns a satisfying assignment of one circuit, which differs with the seed.
type Sample func(curve ecc.ID, seed uint64) frontend.Circuit

// Compile returns the circuit's constraint system.
func (s Sample) Compile(curve ecc.ID) (constraint.ConstraintSystem, error) {
	return frontend.Compile(curve.ScalarField(), r1cs.NewBuilder, s(curve, 0), frontend.IgnoreUnconstrainedInputs())
}

// Witness returns a full witness.
func (s Sample) Witness(curve ecc.ID, seed uint64) (witness.Witness, error) {
	return frontend.NewWitness(s(curve, seed), curve.ScalarField())
}

func newRandom(seed uint64) *rand.ChaCha8 {
	return rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16), byte(seed >> 24)})
}

// must is for calls that fail only on arguments which this package never passes.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Commitments adds a commitment to a circuit for each of its secrets.
type Commitments struct{ Secrets []frontend.Variable }

func newCommitments(count int, random *rand.ChaCha8) (c Commitments) {
	for range count {
		c.Secrets = append(c.Secrets, random.Uint64())
	}
	return c
}

// commit makes each commitment cover a secret, and the commitment before it or else first.
func (c *Commitments) commit(api frontend.API, first frontend.Variable) (err error) {
	last := first
	for _, secret := range c.Secrets {
		if last, err = api.(frontend.Committer).Commit(secret, last); err != nil {
			return err
		}
		api.AssertIsDifferent(last, secret)
	}
	return nil
}
