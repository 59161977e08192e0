package ntt_test

import (
	"context"
	"fmt"
	"log"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/ntt"
)

// This example squares the polynomial 1 + 2x on the CPU. For a card, set Options.Device to one of cuda.Devices.
func Example() {
	ctx := context.Background()
	values := fr.Vector{fr.NewElement(1), fr.NewElement(2), {}, {}}
	if err := ntt.Forward(ctx, values, ntt.Options{}); err != nil {
		log.Fatal(err)
	}
	values.Mul(values, values)
	if err := ntt.Inverse(ctx, values, ntt.Options{}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(values)
	// Output: [1,4,4,0]
}
