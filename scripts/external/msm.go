package main

import (
	"context"
	"errors"
	"fmt"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/cuda"
	"github.com/kilnzk/kiln/msm"
)

// multiplyTwice uploads points once, and checks two MSMs over them against the CPU's.
func multiplyTwice(ctx context.Context) error {
	cards, err := cuda.Devices()
	if err != nil {
		return err
	}
	scalars := make(fr.Vector, 1000)
	scalars.MustSetRandom()
	_, _, generator, _ := bls12381.Generators()
	points := bls12381.BatchScalarMultiplicationG1(&generator, scalars)
	resident, err := msm.On(cards[0], 0).NewG1(len(points))
	if err != nil {
		return err
	}
	defer resident.Close()
	if err := resident.SetPoints(0, points); err != nil {
		return err
	}
	for range 2 {
		scalars.MustSetRandom()
		if err := resident.SetScalars(0, scalars); err != nil {
			return err
		}
		onCard, cardErr := resident.Sum(ctx)
		onCPU, cpuErr := msm.G1(ctx, points, scalars, msm.Options{})
		if err := errors.Join(cardErr, cpuErr); err != nil {
			return err
		}
		if !onCard.Equal(&onCPU) {
			return errors.New("the card's MSM differs from the CPU's")
		}
	}
	fmt.Println("two MSMs over resident points agree with the CPU's")
	return nil
}
