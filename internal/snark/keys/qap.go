package keys

import (
	"context"
	"iter"
	"math/big"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// A qap evaluates a system's polynomials at τ. Those of variable i are
//
//	uᵢ(τ) = Σ_row A[row][i] · ℓ_row(τ)
//
// and likewise vᵢ for B and wᵢ for C, where ℓ is the domain's Lagrange basis.
// Variables are numbered as in a key: the inputs, then the aux variables.
type qap struct {
	sys          *r1cs.System
	tau          fr.Element
	omegaInverse fr.Element // of the domain's generator
	vanishing    fr.Element // τⁿ − 1
}

func newQAP(sys *r1cs.System, tau fr.Element) (*qap, error) {
	n := 1 << sys.LogDomain()
	omega, err := fr.Generator(uint64(n))
	if err != nil {
		return nil, err
	}
	q := &qap{sys: sys, tau: tau, vanishing: power(tau, n)}
	q.omegaInverse.Inverse(&omega)
	one := fr.One()
	q.vanishing.Sub(&q.vanishing, &one)
	return q, nil
}

func power(x fr.Element, n int) fr.Element { return *x.Exp(x, big.NewInt(int64(n))) }

// lagrange sets dst[j] to ℓ_(first+j)(τ), using scratch of the same length.
// ℓᵢ(τ) = (τⁿ − 1) / (n(τω⁻ⁱ − 1)), and the divisions share one inversion, which
// makes four multiplications a row.
func (q *qap) lagrange(dst, scratch []fr.Element, first int) {
	one := fr.One()
	x := power(q.omegaInverse, first)
	x.Mul(&x, &q.tau)
	product := one
	for j := range dst {
		scratch[j].Sub(&x, &one)
		x.Mul(&x, &q.omegaInverse)
		dst[j] = product
		product.Mul(&product, &scratch[j])
	}
	n := fr.NewElement(1 << q.sys.LogDomain())
	product.Mul(&product, &n).Div(&q.vanishing, &product)
	for j := len(dst) - 1; j >= 0; j-- {
		dst[j].Mul(&dst[j], &product)
		product.Mul(&product, &scratch[j])
	}
}

// weights describe a combination of u, v and w.
type weights struct {
	of [3]fr.Element
	// shift, if not nil, has the logarithms of snark.Derived's W. v and w then gain
	// what a derived key moves there from the quotient.
	shift []fr.Element
}

// waves cuts the instances into about 16 runs, each long enough to keep all cores busy.
func waves(sys *r1cs.System) iter.Seq[[]r1cs.Instance] {
	return slices.Chunk(sys.Instances, max(len(sys.Instances)/16+1, 128))
}

// evaluate adds each input's combination to out. If out is as long as all the
// variables, it also sets those of the aux variables.
//
// The instances of a wave run in parallel, and each writes only the variables that it
// allocates. Its contributions to ONE and to its imports are added after the last wave.
func (q *qap) evaluate(ctx context.Context, out []fr.Element, w weights) error {
	sys := q.sys
	var borrowed [][]fr.Element
	for wave := range waves(sys) {
		sums := make([][]fr.Element, len(wave))
		err := parallel.Workers(ctx, len(wave), 1, func() func(int, int) error {
			e := newEvaluator(q, out, w)
			return func(i, _ int) (err error) {
				sums[i], err = e.instance(ctx, &wave[i])
				return err
			}
		})
		if err != nil {
			return err
		}
		borrowed = append(borrowed, sums...)
	}
	for i, sums := range borrowed {
		in := &sys.Instances[i]
		for j := range in.Imports {
			if number := numberOf(sys, sys.Variable(in, r1cs.Import|r1cs.Ref(j))); number < len(out) {
				out[number].Add(&out[number], &sums[j])
			}
		}
		out[0].Add(&out[0], &sums[len(in.Imports)])
	}
	return nil
}

func numberOf(sys *r1cs.System, v r1cs.Variable) int {
	if v.IsInput() {
		return v.Index()
	}
	return sys.Inputs + v.Index()
}

// rowBatch rows share an inversion, and their basis values stay in cache.
const rowBatch = 4096

// An evaluator is one goroutine's share of qap.evaluate.
type evaluator struct {
	*qap
	out            []fr.Element
	weights        weights
	basis, scratch fr.Vector

	// The instance at hand: its sums by kind of reference, and its wide offsets.
	inputs, aux, borrowed []fr.Element
	wideAux               []uint32
}

func newEvaluator(q *qap, out []fr.Element, w weights) *evaluator {
	return &evaluator{qap: q, out: out, weights: w, basis: make(fr.Vector, rowBatch), scratch: make(fr.Vector, rowBatch)}
}

// instance returns the sums for the instance's imports, and last that for ONE.
func (e *evaluator) instance(ctx context.Context, in *r1cs.Instance) ([]fr.Element, error) {
	block := &e.sys.Blocks[in.Block]
	e.inputs, e.aux, e.wideAux = e.out[in.FirstInput:], nil, block.WideAux
	if len(e.out) > e.sys.Inputs {
		e.aux = e.out[e.sys.Inputs+in.FirstAux:]
		clear(e.aux[:block.Aux])
	}
	e.borrowed = make([]fr.Element, len(in.Imports)+1)
	for first := 0; first < block.Rows; first += rowBatch {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		n := min(rowBatch, block.Rows-first)
		basis, weighted := e.basis[:n], e.scratch[:n]
		e.lagrange(basis, weighted, in.FirstRow+first)
		for m := range block.Matrices {
			switch w := &e.weights.of[m]; {
			case e.weights.shift != nil && m == r1cs.B:
				weighted.ScalarMul(basis, w)
				weighted.Add(weighted, e.weights.shift[in.FirstRow+first:][:n])
				e.rows(&block.Matrices[m], first, weighted)
			case e.weights.shift != nil && m == r1cs.C:
				e.withQuotientShare(weighted, basis, in.FirstRow+first, w)
				e.rows(&block.Matrices[m], first, weighted)
			case w.IsOne():
				e.rows(&block.Matrices[m], first, basis)
			case !w.IsZero():
				weighted.ScalarMul(basis, w)
				e.rows(&block.Matrices[m], first, weighted)
			}
		}
	}
	return e.borrowed, nil
}

// rows adds the terms of the rows from first on, each times its row's factor.
func (e *evaluator) rows(m *r1cs.Matrix, first int, factors []fr.Element) {
	coefficients := e.sys.Coefficients
	var product fr.Element
	for j := range factors {
		factor := &factors[j]
		for _, term := range m.Row(first + j) {
			switch sum := e.sumFor(term.Ref); {
			case sum == nil:
			case term.Coefficient == 0:
				sum.Add(sum, factor)
			default:
				sum.Add(sum, product.Mul(factor, &coefficients[term.Coefficient]))
			}
		}
	}
}

// sumFor returns where a variable's terms are added, or nil if they are not.
func (e *evaluator) sumFor(ref r1cs.Ref) *fr.Element {
	i := ref.Index()
	switch kind := ref.Kind(); {
	case kind == r1cs.Import: // ONE has this kind and the largest index
		return &e.borrowed[min(i, len(e.borrowed)-1)]
	case kind == r1cs.Input:
		return &e.inputs[i]
	case e.aux == nil:
		return nil
	case kind == r1cs.Wide:
		return &e.aux[e.wideAux[i]]
	default:
		return &e.aux[i]
	}
}
