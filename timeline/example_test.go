package timeline_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/synth"
	"github.com/kilnzk/kiln/timeline"
)

// This example records one proof. Written to a file, the lines are the input of
// `kiln bench timeline FILE --html run.html`.
func Example() {
	ctx := context.Background()
	var lines strings.Builder
	e, err := engine.New(ctx, engine.Config{OnEvent: timeline.Writer(&lines, "one square")})
	if err != nil {
		log.Fatal(err)
	}

	square := func(b *synth.Builder) {
		root := b.Num(fr.NewElement(3))
		b.Inputize(b.Mul(root, root))
	}
	open := func(ctx context.Context) (*synth.Circuit, *groth16.ProvingKey, error) {
		circuit, err := synth.Compile(square)
		if err != nil {
			return nil, nil, err
		}
		key, err := groth16.DevelopmentKey(ctx, circuit)
		return circuit, key, err
	}
	job := engine.Job{Key: engine.Key{Name: "square", Open: open}, Partitions: []engine.Partition{{Define: square}}}
	if _, err := e.Prove(ctx, job); err != nil {
		log.Fatal(err)
	}
	// Events arrive after the call that caused them has returned.
	if err := e.Flush(ctx); err != nil {
		log.Fatal(err)
	}
	if err := e.Close(); err != nil {
		log.Fatal(err)
	}

	fmt.Println("verified partitions:", strings.Count(lines.String(), ",VERIFY,"))
	// Output: verified partitions: 1
}
