//go:build icicle

package main

import (
	"context"

	"github.com/consensys/gnark/backend/accelerated/icicle"
	iciclegroth16 "github.com/consensys/gnark/backend/accelerated/icicle/groth16"
	iciclebls "github.com/consensys/gnark/backend/accelerated/icicle/groth16/bls12-381"
	iciclebn254 "github.com/consensys/gnark/backend/accelerated/icicle/groth16/bn254"
	"github.com/consensys/gnark/backend/groth16"
	blsgroth16 "github.com/consensys/gnark/backend/groth16/bls12-381"
	bn254groth16 "github.com/consensys/gnark/backend/groth16/bn254"
	"github.com/consensys/gnark/backend/witness"
)

func init() { contenders["icicle"] = openICICLE }

// openICICLE keeps the key on the card, which is ICICLE's fastest way. It solves under the card's
// lock, so its concurrent calls are safe.
func openICICLE(_ context.Context, _ *options, w *workload, _ *stageTimes) (*contender, error) {
	var pk groth16.ProvingKey
	switch key := w.pk.(type) {
	case *bn254groth16.ProvingKey:
		pk = &iciclebn254.ProvingKey{ProvingKey: *key}
	case *blsgroth16.ProvingKey:
		pk = &iciclebls.ProvingKey{ProvingKey: *key}
	}
	return &contender{
		prove: func(full witness.Witness) (groth16.Proof, error) {
			return iciclegroth16.Prove(w.ccs, pk, full, icicle.WithPinKeysToGPU(true))
		},
		goroutines: 4,
		onCard:     true,
		// The key stays on the card until the process ends. Its FreeGPUResources panics on a
		// thread that ICICLE has not bound to the card.
		close: func() (string, error) { return "", nil },
	}, nil
}
