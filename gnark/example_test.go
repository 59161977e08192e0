package gnark_test

import (
	"context"
	"fmt"
	"log"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/backend/groth16"
	"github.com/consensys/gnark/frontend"
	"github.com/consensys/gnark/frontend/cs/r1cs"
	"github.com/consensys/gnark/logger"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/gnark"
)

// squareRoot knows a square root of a public number.
type squareRoot struct {
	Square frontend.Variable `gnark:",public"`
	Root   frontend.Variable
}

func (c *squareRoot) Define(api frontend.API) error {
	api.AssertIsEqual(api.Mul(c.Root, c.Root), c.Square)
	return nil
}

// The circuit, the keys and the witness are gnark's own. Only the call of groth16.Prove changes.
func Example() {
	logger.Disable() // gnark logs to standard output
	ctx, field := context.Background(), ecc.BLS12_381.ScalarField()
	ccs, err := frontend.Compile(field, r1cs.NewBuilder, new(squareRoot))
	if err != nil {
		log.Fatal(err)
	}
	pk, vk, err := groth16.Setup(ccs)
	if err != nil {
		log.Fatal(err)
	}
	witness, err := frontend.NewWitness(&squareRoot{Square: 9, Root: 3}, field)
	if err != nil {
		log.Fatal(err)
	}

	e, err := engine.New(ctx, engine.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer e.Close()
	prover, err := gnark.NewProver(e, "square root", ccs, pk, vk)
	if err != nil {
		log.Fatal(err)
	}
	proof, err := prover.Prove(ctx, witness)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("a verified proof on", proof.CurveID())
	// Output: a verified proof on bls12_381
}
