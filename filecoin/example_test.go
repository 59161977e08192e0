package filecoin_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/proof"
	"github.com/ipfs/go-cid"

	"github.com/kilnzk/kiln/filecoin"
)

// A node proves a WindowPoSt and checks it as the chain will. Here the one sector is
// simulated and the key is made up; a real node leaves InsecureDevelopmentKeys off.
func Example() {
	ctx := context.Background()
	prover, err := filecoin.New(ctx, filecoin.Config{InsecureDevelopmentKeys: true})
	if err != nil {
		log.Fatal(err)
	}
	defer prover.Close()

	// The vanilla proof comes from the machine that stores the sector, and the rest
	// from the chain.
	vanilla, err := os.ReadFile("testdata/sector-1.vanilla")
	if err != nil {
		log.Fatal(err)
	}
	const miner, proofType = 1000, abi.RegisteredPoStProof_StackedDrgWindow2KiBV1_1
	randomness := make(abi.PoStRandomness, 32)
	sealed := cid.MustParse("bagboea4b5abcbtyo4uakrcyaupgvp65qrgxuung3pzlcud5ku6pmv32szoajqvb6")

	proofs, err := prover.GenerateWindowPoStWithVanilla(ctx, proofType, miner, randomness, [][]byte{vanilla})
	if err != nil {
		log.Fatal(err)
	}
	valid, err := prover.VerifyWindowPoSt(ctx, proof.WindowPoStVerifyInfo{
		Randomness:        randomness,
		Proofs:            proofs,
		ChallengedSectors: []proof.SectorInfo{{SectorNumber: 1, SealedCID: sealed}},
		Prover:            miner,
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(proofs[0].ProofBytes), "bytes, valid:", valid)
	// Output: 192 bytes, valid: true
}

// A damaged sector is named before any key is read, so that the node can skip it and
// prove the others.
func ExampleSectorsError() {
	ctx := context.Background()
	prover, err := filecoin.New(ctx, filecoin.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer prover.Close()

	vanilla, err := os.ReadFile("testdata/sector-1.vanilla")
	if err != nil {
		log.Fatal(err)
	}
	vanilla[200] ^= 1

	const miner, proofType = 1000, abi.RegisteredPoStProof_StackedDrgWindow2KiBV1_1
	_, err = prover.GenerateWindowPoStWithVanilla(ctx, proofType, miner, make([]byte, 32), [][]byte{vanilla})
	if sectors, ok := errors.AsType[*filecoin.SectorsError](err); ok {
		for _, bad := range sectors.Bad {
			fmt.Println("skip sector", bad.Number)
		}
	}
	// Output: skip sector 1
}
