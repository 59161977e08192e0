package lotus_test

import (
	"context"
	"fmt"
	"log"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/lotus/storage/sealer/storiface"

	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/lotus"
)

// This example gives Lotus a verifier, and asks it which of ten sectors a WinningPoSt must prove.
// A daemon's client can take the prover's place.
func Example() {
	ctx := context.Background()
	prover, err := filecoin.New(ctx, filecoin.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer prover.Close()
	var verifier storiface.Verifier = lotus.New(prover)

	const miner, proofType, sectors = 1000, abi.RegisteredPoStProof_StackedDrgWinning32GiBV1, 10
	challenged, err := verifier.GenerateWinningPoStSectorChallenge(ctx, proofType, miner, make(abi.PoStRandomness, 32), sectors)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("challenged sectors:", len(challenged))
	// Output: challenged sectors: 1
}
