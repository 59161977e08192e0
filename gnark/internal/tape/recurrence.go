package tape

import (
	"slices"

	"github.com/consensys/gnark/constraint"
)

// A linear layer over a state of n values makes each expression a combination of the last n or so, plus
// a few new wires. Elimination finds the weights once for each sequence of coefficients. Each later use is
// checked at a pseudorandom point, which a circuit could be built to pass; its proof would then not verify.

const (
	// maxOrder bounds the earlier expressions that one is derived from.
	maxOrder = 16
	// minDerived is the fewest terms for which deriving is tried.
	minDerived = 8
)

// A denseExpression is one with a slot, most of whose terms take a multiplication.
type denseExpression struct {
	sharedExpression
	fingerprint *Element // of its terms, once that was needed
}

// A recipe gives an expression as weights times the recent ones, plus some of its own wires.
type recipe struct {
	weights []uint32   // coefficients, the newest expression's first
	rest    expression // its slots are places in the expression
}

// denseTemporary returns a slot for whole, of which x is the shortest form so far.
func (c *compiler) denseTemporary(whole sharedExpression, x expression) uint32 {
	if len(whole.terms) > maxTerms || !isDense(whole.terms) {
		return c.temporary(x)
	}
	dense := &denseExpression{sharedExpression: whole}
	if len(x) >= minDerived {
		if derived := c.derive(dense); derived != nil {
			x = derived
		}
	}
	dense.slot = c.temporary(x)
	c.recent = slices.Insert(c.recent[:min(len(c.recent), maxOrder-1)], 0, dense)
	return dense.slot
}

// derive returns a shorter form of x, or nil.
func (c *compiler) derive(x *denseExpression) expression {
	var shape uint64
	for _, t := range x.terms {
		shape = mix(shape, uint64(t.CID))
	}
	r, searched := c.recipes[shape]
	if !searched {
		r = c.findRecipe(x.terms)
		c.recipes[shape] = r
	}
	if r == nil {
		return nil
	}
	derived := make(expression, 0, len(r.rest)+len(r.weights)+1)
	for _, t := range r.rest {
		derived = append(derived, term{CID: t.CID, VID: x.terms[min(int(t.VID), len(x.terms)-1)].VID})
	}
	var product Element
	fingerprint, constant := c.evaluateAtRandom(derived), c.coefficients[x.constant]
	for i, weight := range r.weights {
		if earlier := c.recent[i]; weight != constraint.CoeffIdZero {
			derived = append(derived, term{CID: weight, VID: earlier.slot})
			c.mul(&product, &c.coefficients[weight], c.fingerprintOf(earlier))
			c.add(&fingerprint, &fingerprint, &product)
			c.mul(&product, &c.coefficients[weight], &c.coefficients[earlier.constant])
			c.sub(&constant, &constant, &product)
		}
	}
	if fingerprint != *c.fingerprintOf(x) {
		return nil
	}
	return append(derived, term{CID: c.coefficient(constant)})
}

func (c *compiler) fingerprintOf(x *denseExpression) *Element {
	if x.fingerprint == nil {
		x.fingerprint = new(c.evaluateAtRandom(x.terms))
	}
	return x.fingerprint
}

func (c *compiler) evaluateAtRandom(x expression) (sum Element) {
	for _, t := range x {
		first := mix(mix(mix(0, uint64(t.VID)+1), 1), 2)
		product := Element{first, mix(first, 3)}
		c.mul(&product, &product, &c.coefficients[t.CID])
		c.add(&sum, &sum, &product)
	}
	return sum
}

// findRecipe eliminates the oldest wires of x with ever more of the recent expressions, as long as those
// have no other wires. It returns the shortest result, or nil if none saves a quarter of the terms.
func (c *compiler) findRecipe(x expression) (best *recipe) {
	// A vector has a coefficient for each wire of x, and then a weight for each recent expression.
	n := len(x)
	remainder := make([]Element, n+len(c.recent))
	for i, t := range x {
		remainder[i] = c.coefficients[t.CID]
	}
	var reduced [][]Element // each is zero at the pivots before its own
	shortest := 3 * n / 4
	for order := 1; order <= len(c.recent) && order < shortest; order++ {
		vector := c.spread(c.recent[order-1].terms, x, len(remainder))
		if vector == nil {
			break
		}
		c.negate(&vector[n+order-1], &c.integers[1])
		for _, earlier := range reduced {
			c.eliminate(vector, earlier)
		}
		if pivotOf(vector) >= n {
			continue
		}
		reduced = append(reduced, c.monic(vector))
		c.eliminate(remainder, vector)
		if length := countNonzero(remainder); length < shortest {
			shortest, best = length, c.newRecipe(remainder[:n], remainder[n:][:order])
		}
	}
	return best
}

// spread returns the coefficients of y at the places of their wires in x, or nil if x lacks one. gnark sorts terms.
func (c *compiler) spread(y, x expression, length int) []Element {
	vector, place := make([]Element, length), 0
	for _, t := range y {
		for place < len(x) && x[place].VID != t.VID {
			place++
		}
		if place == len(x) {
			return nil
		}
		vector[place] = c.coefficients[t.CID]
	}
	return vector
}

func pivotOf(vector []Element) int {
	return slices.IndexFunc(vector, func(e Element) bool { return !isZero(&e) })
}

func countNonzero(vector []Element) (count int) {
	for i := range vector {
		if !isZero(&vector[i]) {
			count++
		}
	}
	return count
}

// monic scales a vector in place, so that its pivot is one.
func (c *compiler) monic(vector []Element) []Element {
	var factor Element
	c.invert(&factor, &vector[pivotOf(vector)])
	for i := range vector {
		c.mul(&vector[i], &vector[i], &factor)
	}
	return vector
}

// eliminate subtracts the multiple of a monic vector that clears its pivot.
func (c *compiler) eliminate(vector, monic []Element) {
	var product Element
	factor := vector[pivotOf(monic)]
	for i := range vector {
		c.mul(&product, &factor, &monic[i])
		c.sub(&vector[i], &vector[i], &product)
	}
}

func (c *compiler) newRecipe(rest, weights []Element) *recipe {
	r := new(recipe)
	for place := range rest {
		if !isZero(&rest[place]) {
			r.rest = append(r.rest, term{CID: c.coefficient(rest[place]), VID: uint32(place)})
		}
	}
	for _, weight := range weights {
		r.weights = append(r.weights, c.coefficient(weight))
	}
	return r
}
