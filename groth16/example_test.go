package groth16_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/synth"
)

// This example makes a development key, and reads its verifying key back as a verifier would.
// The example of package engine makes proofs that such a key accepts.
func Example() {
	circuit, err := synth.Compile(func(b *synth.Builder) {
		root := b.Num(fr.Element{})
		b.Inputize(b.Mul(root, root))
	})
	if err != nil {
		log.Fatal(err)
	}
	// A real deployment calls OpenProvingKey on the output of a ceremony.
	provingKey, err := groth16.DevelopmentKey(context.Background(), circuit)
	if err != nil {
		log.Fatal(err)
	}

	verifyingKey, err := groth16.ParseVerifyingKey(provingKey.VerifyingKey().Bytes())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("anyone can forge its proofs:", verifyingKey.Insecure())
	err = verifyingKey.Verify(groth16.Proof{}, []fr.Element{fr.NewElement(9)})
	fmt.Println("a proof of zeros is invalid:", errors.Is(err, groth16.ErrInvalidProof))
	// Output:
	// anyone can forge its proofs: true
	// a proof of zeros is invalid: true
}
