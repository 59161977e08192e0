package derive

import (
	"context"
	"fmt"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// A checker has the check's MSM, over a whole window, and a sum for each derived section.
type checker struct {
	plan    device.MSMPlan
	results []byte
	sums    [snark.L + 1]device.Sum
}

// A sequence fills dst with the scalars of the points from first on. It is safe for
// concurrent use.
type sequence func(dst []fr.Element, first int)

// scalarsOf has the scalars of some points in each section's equation, or nil.
type scalarsOf [snark.L + 1]sequence

func (s shape) checkCost() int64 { return 2 * windowCost * int64(s.rows+s.variables) }

// check tests each derived section with a random linear combination of the file's points and the
// plain key's, which sums to the identity if they are right. The derived points' scalars are the
// powers of a random number, so wrong points go unnoticed with a chance of about 2^-228. The
// scalars come from the host and the sum from the MSM, so the check shares no kernel with the
// transforms. It trusts nothing that a step or a checkpoint has said.
func (d *derivation) check(ctx context.Context, ofH *identityOfH, ofL *identityOfL) error {
	derived := func(r region) func(first, count int) error {
		return func(first, count int) error { return d.read(ctx, r, first, count, d.Checked) }
	}
	plain := func(section snark.Section) func(first, count int) error {
		return func(first, count int) error { return d.readPlain(ctx, section, first, count, 1) }
	}
	if err := ofL.work.Wait(); err != nil {
		return err
	}
	if err := d.combine(ctx, d.rows, derived(d.regions().h), scalarsOf{snark.H: ofH.derived, snark.L: ofL.shareOfB}); err != nil {
		return err
	}
	ofL.startShareOfC()
	if err := d.combine(ctx, d.variables, derived(d.regions().l), scalarsOf{snark.L: ofL.derived}); err != nil {
		return err
	}
	if err := d.combine(ctx, d.variables, plain(snark.L), scalarsOf{snark.L: ofL.plain}); err != nil {
		return err
	}
	if err := ofL.work.Wait(); err != nil {
		return err
	}
	if err := d.combine(ctx, d.rows, plain(snark.H), scalarsOf{snark.H: ofH.plain, snark.L: ofL.shareOfC}); err != nil {
		return err
	}
	for i, sum := range d.checker.sums {
		if !sum.G1.Z.IsZero() {
			return fmt.Errorf("%w: the derived section %s does not agree with %s: either the card or the disk is faulty, or the key has a point outside its group; "+
				"check the key with `kiln params check`, and try another card", backend.ErrWrongPoints, snark.Section(i), d.Source.Name(i))
		}
	}
	return nil
}

// combine adds so many points to the sums. read leaves a window of them in d.affine.
func (d *derivation) combine(ctx context.Context, points int, read func(first, count int) error, scalars scalarsOf) error {
	for first := 0; first < points; first += d.window {
		count := min(d.window, points-first)
		if err := read(first, count); err != nil {
			return err
		}
		for section, sequence := range scalars {
			if sequence == nil {
				continue
			}
			if err := d.uploadScalars(ctx, sequence, first, count); err != nil {
				return err
			}
			job := device.MSMJob{
				Stream: d.stream, Prepared: d.scalars, Scratch: d.scratch, Points: d.affine,
				Scalars: device.Scalars{A: d.scalars, Count: d.window, AScale: fr.One()},
				Sum:     &d.checker.sums[section],
			}
			if err := device.RunAll(context.WithoutCancel(ctx), d.stream, d.checker.plan.Steps(&job), d.checker.results); err != nil {
				return device.Classify(d.card, err)
			}
		}
	}
	return nil
}

// uploadScalars fills d.scalars with a stretch of a sequence, and then zeros. The stream must have
// finished the last such upload.
func (d *derivation) uploadScalars(ctx context.Context, scalars sequence, first, count int) error {
	err := parallel.Chunks(ctx, count, hostChunk, func(from, to int) error {
		scalars(d.pinnedScalars[from:to], first+from)
		return nil
	})
	if err != nil {
		return err
	}
	clear(d.pinnedScalars[count:])
	d.stream.Upload(d.scalars, device.Bytes(d.pinnedScalars))
	return nil
}
