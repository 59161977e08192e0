package msm_test

import (
	"context"
	"fmt"
	"log"
	"math/big"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/msm"
)

// This example computes 3·G + 4·2G on the CPU. For a card, set Options.Device to one of cuda.Devices.
func Example() {
	points := make([]bls12381.G1Affine, 2)
	points[0].ScalarMultiplicationBase(big.NewInt(1))
	points[1].ScalarMultiplicationBase(big.NewInt(2))
	scalars := []fr.Element{fr.NewElement(3), fr.NewElement(4)}

	sum, err := msm.G1(context.Background(), points, scalars, msm.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("the sum is 11G:", sum.Equal(new(bls12381.G1Jac).ScalarMultiplicationBase(big.NewInt(11))))
	// Output: the sum is 11G: true
}
