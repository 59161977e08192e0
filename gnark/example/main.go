// Command example proves a gnark circuit with kiln: on the cards if it is built with the cuda tag,
// and otherwise on the CPU.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/backend/groth16"
	"github.com/consensys/gnark/frontend"
	"github.com/consensys/gnark/frontend/cs/r1cs"
	"github.com/consensys/gnark/logger"
	"github.com/consensys/gnark/std/rangecheck"
	"golang.org/x/sync/errgroup"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/gnark"
)

// factors knows two factors of N that have 16 bits at most.
type factors struct {
	N    frontend.Variable `gnark:",public"`
	P, Q frontend.Variable
}

func (c *factors) Define(api frontend.API) error {
	ranges := rangecheck.New(api)
	ranges.Check(c.P, 16)
	ranges.Check(c.Q, 16)
	api.AssertIsEqual(api.Mul(c.P, c.Q), c.N)
	return nil
}

func main() {
	logger.Disable() // gnark's
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	field := ecc.BLS12_381.ScalarField()
	ccs, err := frontend.Compile(field, r1cs.NewBuilder, new(factors))
	if err != nil {
		return err
	}
	pk, vk, err := groth16.Setup(ccs)
	if err != nil {
		return err
	}

	e, err := engine.New(ctx, engine.Config{})
	if err != nil {
		return err
	}
	defer e.Close()
	prover, err := gnark.NewProver(e, "factors", ccs, pk, vk)
	if err != nil {
		return err
	}

	// Concurrent calls keep a card busy: it proves one witness while others are solved.
	proofs := make([]groth16.Proof, 4)
	var calls errgroup.Group
	for i := range proofs {
		calls.Go(func() error {
			p, q := 65521, 40000+i
			witness, err := frontend.NewWitness(&factors{N: p * q, P: p, Q: q}, field)
			if err == nil {
				proofs[i], err = prover.Prove(ctx, witness) // was groth16.Prove(ccs, pk, witness)
			}
			return err
		})
	}
	if err := calls.Wait(); err != nil {
		return err
	}
	fmt.Printf("%d verified proofs on %v, by the %s backend\n", len(proofs), proofs[0].CurveID(), e.Backend())
	return nil
}
