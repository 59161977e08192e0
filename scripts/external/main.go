// Command external proves a circuit of its own and a 2 KiB WindowPoSt through
// kiln's public API, and shows their events and the status.
// scripts/external-module.sh builds it as a separate module.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/filecoin-project/go-state-types/abi"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/synth"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: external auto|cuda|cpu VANILLA.json")
	}
	ctx, cfg := context.Background(), engine.Config{Backend: engine.Backend(os.Args[1]), OnEvent: onEvent}
	if err := proveOwnCircuit(ctx, cfg); err != nil {
		log.Fatal(err)
	}
	if err := proveWindowPoSt(ctx, cfg, os.Args[2]); err != nil {
		log.Fatal(err)
	}
	if cfg.Backend == engine.CUDA {
		if err := multiplyTwice(ctx); err != nil {
			log.Fatal(err)
		}
	}
}

// cube states that the prover knows a cube root of the public input.
func cube(root uint64) synth.Definition {
	return func(b *synth.Builder) {
		x := b.Num(fr.NewElement(root))
		b.Inputize(b.Mul(b.Mul(x, x), x))
	}
}

func proveOwnCircuit(ctx context.Context, cfg engine.Config) error {
	circuit, err := synth.Compile(cube(0))
	if err != nil {
		return err
	}
	key, err := groth16.DevelopmentKey(ctx, circuit)
	if err != nil {
		return err
	}
	e, err := engine.New(ctx, cfg)
	if err != nil {
		return err
	}
	defer e.Close()
	events := newWatcher()
	result, err := e.Prove(ctx, engine.Job{
		Tag: events,
		Key: engine.Key{Name: "cube", Open: func(context.Context) (*synth.Circuit, *groth16.ProvingKey, error) {
			return circuit, key, nil
		}},
		Partitions: []engine.Partition{{Define: cube(3)}},
	})
	if err != nil {
		return err
	}
	vk, proof := key.VerifyingKey(), result.Proofs[0]
	if err := vk.Verify(proof, []fr.Element{fr.NewElement(27)}); err != nil {
		return err
	}
	if vk.Verify(proof, []fr.Element{fr.NewElement(28)}) == nil {
		return errors.New("the proof also holds for a wrong input")
	}
	fmt.Printf("proved and verified a circuit of our own with the %s backend\n", e.Backend())
	return errors.Join(events.report(), reportStatus(e.Status()))
}

// proveWindowPoSt proves a list of vanilla proofs for zero randomness.
func proveWindowPoSt(ctx context.Context, cfg engine.Config, path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var vanilla [][]byte
	if err := json.Unmarshal(data, &vanilla); err != nil {
		return err
	}
	prover, err := filecoin.New(ctx, filecoin.Config{Engine: cfg, InsecureDevelopmentKeys: true})
	if err != nil {
		return err
	}
	defer prover.Close()
	events := newWatcher()
	var took engine.Timings
	call := prover.With(filecoin.CallOptions{Tag: events, OnProved: func(t engine.Timings) { took = t }})
	proofs, err := call.GenerateWindowPoStWithVanilla(ctx, abi.RegisteredPoStProof_StackedDrgWindow2KiBV1_1, 1000, make([]byte, 32), vanilla)
	if err != nil {
		return err
	}
	fmt.Printf("proved and verified a WindowPoSt of %d bytes in %v with the %s backend\n", len(proofs[0].ProofBytes), took.Total, prover.Backend())
	return errors.Join(events.report(), reportStatus(prover.Status()), prover.Shutdown(ctx))
}
