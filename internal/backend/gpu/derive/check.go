package derive

import (
	"context"
	"fmt"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// A checker tests a derivation with a random linear combination of the points that
// enter and leave it, which sums to the identity if they are right. The derived points'
// scalars are the powers of a random number, so wrong points go unnoticed with a chance
// of about 2^-228. The scalars come from the host and the sum from the MSM, so the
// check shares no kernel with the transforms.
type checker struct {
	card    device.Card
	plan    device.MSMPlan
	job     device.MSMJob // over a whole window
	scalars []fr.Element
	results []byte
}

// A sequence fills dst with the scalars of the points from first on. It is safe for
// concurrent use.
type sequence func(dst []fr.Element, first int)

// add adds the first count points of the window, which have the indexes from first on.
func (c *checker) add(ctx context.Context, first, count int, scalars sequence) error {
	err := parallel.Chunks(ctx, count, hostChunk, func(from, to int) error {
		scalars(c.scalars[from:to], first+from)
		return nil
	})
	if err != nil {
		return err
	}
	clear(c.scalars[count:])
	c.job.Stream.Upload(c.job.Scalars.A, device.Bytes(c.scalars))
	return device.Classify(c.card, device.RunAll(context.WithoutCancel(ctx), c.job.Stream, c.plan.Steps(&c.job), c.results))
}

// verify checks that the sum is the identity, once all terms of a section's equation
// have been added.
func (c *checker) verify(section snark.Section, source frontend.Reader) error {
	if c.job.Sum.G1.Z.IsZero() {
		return nil
	}
	return fmt.Errorf("the derived section %s does not agree with %s: either the card computes wrongly, or the key has a point outside its group; "+
		"check the key with `kiln params check`, and try another card", section, source.Name(int(section)))
}
