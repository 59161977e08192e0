package snarkpack

import (
	"context"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// vectors are what the rounds halve. They are replaced and never written to, since the
// keys start as slices of the SRS.
type vectors struct {
	a, c    []g1
	b       []g2
	v       [2][]g2
	w       [2][]g1
	weights []fr.Element
}

// prove returns an aggregate that holds if all the proofs do.
func prove(ctx context.Context, srs *SRS, s *Statement, proofs []snark.Proof) ([]byte, error) {
	if err := srs.CheckCapacity(len(proofs)); err != nil {
		return nil, err
	}
	n := Padded(len(proofs))
	keys, err := srs.load(ctx, n)
	if err != nil {
		return nil, err
	}
	var u vectors
	if err := u.decodeProofs(ctx, proofs); err != nil {
		return nil, err
	}
	for k := range 2 {
		u.v[k], u.w[k] = keys.h[k][:n], keys.g[k][n:2*n]
	}
	p := &proof{rounds: make([]round, roundsFor(n))}
	t, err := u.claim(ctx, s, &p.claim)
	if err != nil {
		return nil, err
	}
	for i := range p.rounds {
		if err := u.halve(ctx, t, &p.rounds[i]); err != nil {
			return nil, err
		}
	}
	p.a, p.b, p.c = u.a[0], u.b[0], u.c[0]
	p.v, p.w = [2]g2{u.v[0][0], u.v[1][0]}, [2]g1{u.w[0][0], u.w[1][0]}
	if err := p.open(ctx, t, keys); err != nil {
		return nil, err
	}
	return p.encode()
}

// decodeProofs sets A, B and C, with their padding.
func (u *vectors) decodeProofs(ctx context.Context, proofs []snark.Proof) error {
	n, last := Padded(len(proofs)), len(proofs)-1
	u.a, u.b, u.c = make([]g1, n), make([]g2, n), make([]g1, n)
	err := parallel.Chunks(ctx, len(proofs), 1, func(i, _ int) (err error) {
		u.a[i], u.b[i], u.c[i], err = proofs[i].Points()
		return err
	})
	for i := last + 1; i < n; i++ {
		u.a[i], u.b[i], u.c[i] = u.a[last], u.b[last], u.c[last]
	}
	return err
}

// claim commits to the proofs, draws their weights, and moves those into B. Dividing w by
// them keeps the commitment as it is.
func (u *vectors) claim(ctx context.Context, s *Statement, claim *products) (*transcript, error) {
	err := pair(ctx, []column{
		{u.v[0], []term{{u.a, &claim.comAB[0]}, {u.c, &claim.comC[0]}}},
		{u.v[1], []term{{u.a, &claim.comAB[1]}, {u.c, &claim.comC[1]}}},
		{u.b, []term{{u.w[0], &claim.comAB[0]}, {u.w[1], &claim.comAB[1]}}},
	})
	if err != nil {
		return nil, err
	}
	t := newTranscript(claim, s.Binding)
	u.weights = powers(t.r, len(u.a))
	inverses := powers(inverse(t.r), len(u.a))
	err = run(ctx, slices.Concat([]step{sum(&claim.c, u.c, u.weights)},
		scale(&u.b, u.weights), scale(&u.w[0], inverses), scale(&u.w[1], inverses)))
	if err != nil {
		return nil, err
	}
	// For valid proofs this is ⟨A, B⟩, at the cost of three pairings in place of n.
	if claim.ab, err = s.target(ctx, u.weights, &claim.c); err != nil {
		return nil, err
	}
	t.addClaim(claim)
	return t, nil
}

// halve fills in a round, and folds the vectors by its challenge.
func (u *vectors) halve(ctx context.Context, t *transcript, r *round) error {
	var columns []column
	var sums []step
	for side, halves := range [2]struct{ inG1, inG2 int }{left: {high, low}, right: {low, high}} {
		out, a, c := &r[side], half(u.a, halves.inG1), half(u.c, halves.inG1)
		withB := column{half(u.b, halves.inG2), []term{{a, &out.ab}}}
		for k := range 2 {
			withB.terms = append(withB.terms, term{half(u.w[k], halves.inG1), &out.comAB[k]})
			columns = append(columns, column{half(u.v[k], halves.inG2), []term{{a, &out.comAB[k]}, {c, &out.comC[k]}}})
		}
		columns = slices.Insert(columns, 0, withB) // the longest steps go first
		sums = append(sums, sum(&out.c, c, half(u.weights, halves.inG2)))
	}
	if err := run(ctx, sums); err != nil {
		return err
	}
	if err := pair(ctx, columns); err != nil {
		return err
	}
	x, y := t.addRound(r)
	weights := make(fr.Vector, len(u.weights)/2)
	weights.ScalarMul(half(u.weights, high), &y)
	weights.Add(weights, half(u.weights, low))
	u.weights = weights
	return run(ctx, slices.Concat(
		foldG2(&u.b, y), foldG2(&u.v[0], y), foldG2(&u.v[1], y),
		foldG1(&u.a, x), foldG1(&u.c, x), foldG1(&u.w[0], x), foldG1(&u.w[1], x)))
}

// open sets the openings.
func (p *proof) open(ctx context.Context, t *transcript, keys *points) error {
	z := t.openingPoint(p)
	v, w := t.keyPolynomials()
	vQuotient, wQuotient := v.quotient(z), w.quotient(z)
	var steps []step
	for k := range 2 {
		steps = append(steps, sum(&p.vOpening[k], keys.h[k], vQuotient), sum(&p.wOpening[k], keys.g[k], wQuotient))
	}
	return run(ctx, steps)
}
