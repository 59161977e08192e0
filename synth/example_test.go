package synth_test

import (
	"context"
	"fmt"
	"log"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/synth"
)

// A ledger proves that its four private amounts have 32 bits each, and add up to a
// public total.
type ledger struct {
	amounts [4]uint64
	total   uint64
}

func (l ledger) define(b *synth.Builder) {
	total := b.Input(fr.NewElement(l.total))
	amounts := b.Map("amount", len(l.amounts), func(b *synth.Builder, i int) synth.Num {
		amount := b.Num(fr.NewElement(l.amounts[i]))
		b.Decompose(amount, 32)
		return amount
	})
	var sum synth.Sum
	for _, amount := range amounts {
		sum = append(sum, amount.Term())
	}
	b.Begin("total")
	b.Enforce(sum, synth.Sum{synth.One()}, synth.Sum{total.Term()})
	b.End()
}

// A custom circuit is compiled once, from zero values, and assigned for each proof.
func Example() {
	circuit, err := synth.Compile(ledger{}.define)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(circuit.Stats().Constraints, "constraints")

	ctx := context.Background()
	for _, l := range []ledger{
		{amounts: [4]uint64{1, 2, 3, 4}, total: 10},
		{amounts: [4]uint64{1, 2, 3, 4}, total: 11},
		{amounts: [4]uint64{0, 0, 1 << 32, 0}, total: 1 << 32},
	} {
		witness, err := circuit.Assign(ctx, l.define, synth.AssignOptions{})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(&witness.PublicInputs()[0], circuit.Check(ctx, witness))
	}
	// Output:
	// 135 constraints
	// 10 <nil>
	// 11 constraint 132 is not satisfied (number 0 in total)
	// 4294967296 constraint 98 is not satisfied (number 32 in amount[2])
}

// The iterations of a repetition share the root, and each picks its own leaf.
func ExampleBuilder_PassNum() {
	var (
		root   fr.Element
		leaves [100]fr.Element
		paths  [100][]synth.MerkleLevel
	)
	for i := range paths {
		paths[i] = []synth.MerkleLevel{{Siblings: make([]fr.Element, 7)}, {Siblings: make([]fr.Element, 7)}}
	}
	circuit, err := synth.Compile(func(b *synth.Builder) {
		root := b.Input(root)
		var public []synth.Num
		for _, leaf := range leaves {
			public = append(public, b.Input(leaf))
		}
		b.Repeat("member", len(public), func(b *synth.Builder, i int) {
			leaf := b.PassNum(func(i int) synth.Num { return public[i] })
			reached, _ := b.MerkleRoot(synth.PoseidonTree, leaf, paths[i])
			b.AssertEqual(reached, root)
		})
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(circuit.Stats().Constraints, "constraints")
	// Output: 106202 constraints
}
