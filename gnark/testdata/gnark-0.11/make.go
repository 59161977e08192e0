// Command make wrote the files beside it, from a module that requires gnark v0.11.0.
package main

import (
	"io"
	"os"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/backend/groth16"
	"github.com/consensys/gnark/frontend"
	"github.com/consensys/gnark/frontend/cs/r1cs"
	"github.com/consensys/gnark/std/lookup/logderivlookup"
)

// A circuit has a lookup, a commitment and two hints.
type circuit struct {
	Square      frontend.Variable `gnark:",public"`
	Root, Index frontend.Variable
}

func (c *circuit) Define(api frontend.API) error {
	table := logderivlookup.New(api)
	table.Insert(api.IsZero(c.Root))
	table.Insert(api.Mul(c.Root, c.Root))
	api.AssertIsEqual(table.Lookup(api.ToBinary(c.Index, 1)[0])[0], c.Square)
	return nil
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func main() {
	ccs, err := frontend.Compile(ecc.BLS12_381.ScalarField(), r1cs.NewBuilder, new(circuit))
	check(err)
	pk, vk, err := groth16.Setup(ccs)
	check(err)
	for name, part := range map[string]io.WriterTo{"system": ccs, "proving-key": pk, "verifying-key": vk} {
		file, err := os.Create(name)
		check(err)
		_, err = part.WriteTo(file)
		check(err)
		check(file.Close())
	}
}
