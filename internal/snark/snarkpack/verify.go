package snarkpack

import (
	"context"
	"fmt"
	"sync"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/snark"
)

var errFalse = fmt.Errorf("%w: the aggregate does not hold for these public inputs under this key and SRS", snark.ErrInvalidProof)

// Verify checks an aggregate. If that is malformed or does not hold, the error wraps
// snark.ErrInvalidProof. Of the SRS it uses only the first two powers.
func Verify(ctx context.Context, srs *SRS, s *Statement, data []byte) error {
	if err := s.check(); err != nil {
		return err
	}
	p, err := decode(ctx, data, len(s.Inputs))
	if err != nil {
		return err
	}
	t := newTranscript(&p.claim, s.Binding)
	target, err := s.target(ctx, powers(t.r, Padded(len(s.Inputs))), &p.claim.c)
	if err != nil {
		return err
	}
	if !target.Equal(&p.claim.ab) {
		return errFalse
	}
	t.addClaim(&p.claim)
	folded, err := p.foldClaim(ctx, t)
	if err != nil {
		return err
	}
	return run(ctx, append(p.checkProducts(t, folded), p.checkOpenings(t, &srs.head)...))
}

// foldClaim returns the products that the folded vectors must have: in every round,
// the claim is multiplied by leftˣ·rightʸ.
func (p *proof) foldClaim(ctx context.Context, t *transcript) (*products, error) {
	folded := p.claim
	var mu sync.Mutex
	var steps []step
	for i := range p.rounds {
		x, y := t.addRound(&p.rounds[i])
		for side, challenge := range [2]fr.Element{left: x, right: y} {
			steps = append(steps, func() error {
				factor, exponent := p.rounds[i][side], integer(challenge)
				factor.c.ScalarMultiplication(&factor.c, exponent)
				for _, value := range factor.inGT() {
					value.ExpGLV(*value, exponent)
				}
				mu.Lock()
				defer mu.Unlock()
				folded.c.Add(&folded.c, &factor.c)
				for k, value := range folded.inGT() {
					value.Mul(value, factor.inGT()[k])
				}
				return nil
			})
		}
	}
	return &folded, run(ctx, steps)
}

// checkProducts compares the folded claim with the products of the last elements. The
// weights fold as v does, so the last of them is v(r).
func (p *proof) checkProducts(t *transcript, folded *products) []step {
	v, _ := t.keyPolynomials()
	checks := []step{
		func() error {
			rest := minusMultiple(folded.c, v.at(t.r), p.c)
			return holds(rest.IsInfinity())
		},
		checkPairing(folded.ab, []g1{p.a}, []g2{p.b}),
	}
	for k := range 2 {
		checks = append(checks,
			checkPairing(folded.comAB[k], []g1{p.a, p.w[k]}, []g2{p.v[k], p.b}),
			checkPairing(folded.comC[k], []g1{p.c}, []g2{p.v[k]}))
	}
	return checks
}

// checkOpenings checks that each folded key is f(s) for its polynomial f and its secret s:
// key − f(z) = opening·(s − z), in the exponent.
func (p *proof) checkOpenings(t *transcript, srs *points) (checks []step) {
	z := t.openingPoint(p)
	v, w := t.keyPolynomials()
	for k := range 2 {
		g, h := srs.g[k], srs.h[k]
		checks = append(checks,
			checkRatio(g[0], minusMultiple(p.v[k], v.at(z), h[0]), minusMultiple(g[1], z, g[0]), p.vOpening[k]),
			checkRatio(minusMultiple(p.w[k], w.at(z), g[0]), h[0], p.wOpening[k], minusMultiple(h[1], z, h[0])))
	}
	return checks
}

// checkPairing checks that ⟨p, q⟩ = want.
func checkPairing(want gt, p []g1, q []g2) step {
	return func() error {
		got, err := bls12381.Pair(p, q)
		if err != nil {
			return err
		}
		return holds(got.Equal(&want))
	}
}

// checkRatio checks that e(a, b) = e(c, d).
func checkRatio(a g1, b g2, c g1, d g2) step {
	return checkPairing(*new(gt).SetOne(), []g1{a, *c.Neg(&c)}, []g2{b, d})
}

func holds(equation bool) error {
	if !equation {
		return errFalse
	}
	return nil
}
