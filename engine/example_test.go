package engine_test

import (
	"context"
	"fmt"
	"log"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/synth"
)

// factors states that the prover knows two factors of a public number.
func factors(p, q uint64) synth.Definition {
	return func(b *synth.Builder) {
		b.Inputize(b.Mul(b.Num(fr.NewElement(p)), b.Num(fr.NewElement(q))))
	}
}

// This example proves a circuit of its own, on a card in a build with the cuda tag, and otherwise on the CPU.
func Example() {
	ctx := context.Background()
	circuit, err := synth.Compile(factors(0, 0))
	if err != nil {
		log.Fatal(err)
	}
	// A real deployment calls groth16.OpenProvingKey on the output of a ceremony.
	provingKey, err := groth16.DevelopmentKey(ctx, circuit)
	if err != nil {
		log.Fatal(err)
	}

	e, err := engine.New(ctx, engine.Config{})
	if err != nil {
		log.Fatal(err)
	}
	result, err := e.Prove(ctx, engine.Job{
		Key: engine.Key{
			Name: "factors",
			Open: func(context.Context) (*synth.Circuit, *groth16.ProvingKey, error) {
				return circuit, provingKey, nil
			},
		},
		Partitions: []engine.Partition{{Define: factors(3, 5)}, {Define: factors(7, 11)}},
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := e.Close(); err != nil {
		log.Fatal(err)
	}

	for _, proof := range result.Proofs {
		err := provingKey.VerifyingKey().Verify(proof, []fr.Element{fr.NewElement(77)})
		fmt.Println("a proof for 77:", err == nil)
	}
	// Output:
	// a proof for 77: false
	// a proof for 77: true
}
