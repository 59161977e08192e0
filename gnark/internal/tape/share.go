package tape

import (
	"slices"

	"github.com/consensys/gnark/constraint"
)

// gnark's compiler inlines every linear step. So the rounds of a hash have expressions of tens or hundreds
// of terms, each several times, and each much like the one before. This file and recurrence.go find the
// steps again, with no knowledge of any hash.

// A sharedTable remembers recent expressions and their prefixes, by their hashes. A new entry takes the
// place of whatever it collides with.
type sharedTable [1 << 14]sharedExpression

type sharedExpression struct {
	hash  uint64
	terms expression // without the constant
	// slot, unless it is zero, has the terms plus the coefficient constant.
	slot, constant uint32
}

func (t *sharedTable) at(hash uint64) *sharedExpression { return &t[hash>>50] }

const (
	// An expression gets a slot from minShared terms on, or from minProducts that need a multiplication.
	minShared   = 6
	minProducts = 3
	// maxAppended bounds the terms that may follow a shared prefix.
	maxAppended = 2
)

func mix(hash, word uint64) uint64 { return (hash>>32 ^ hash ^ word) * 0x9e3779b97f4a7c15 }

// share returns an expression of the same value, which is shorter if earlier ones allow that. An
// expression gets a slot when it is seen again or, if it is likely to recur, at once.
func (c *compiler) share(x expression, likelyToRecur bool) expression {
	if len(x) < minProducts {
		return x
	}
	whole := sharedExpression{terms: x}
	if slotOf(x[0]) == 0 {
		whole.terms, whole.constant = x[1:], x[0].CID
	}
	if !isCostly(whole.terms) {
		return x
	}
	var hashes [1 + maxAppended]uint64 // by the number of terms left out
	for _, t := range whole.terms {
		hashes = [...]uint64{mix(hashes[0], uint64(t.CID)<<32|uint64(t.VID)), hashes[0], hashes[1]}
	}
	whole.hash = hashes[0]
	if known := c.sharedPrefix(whole.terms, hashes[:]); known.slot != 0 {
		if x = c.extend(&known, whole.terms[len(known.terms):], whole.constant); len(known.terms) == len(whole.terms) {
			return x
		}
	}
	if !likelyToRecur || !isCostly(x) && !isDense(whole.terms) {
		return x
	}
	whole.slot = c.denseTemporary(whole, x)
	*c.shared.at(whole.hash) = whole
	return valueOf(whole.slot)
}

// sharedPrefix returns the longest prefix that has a slot, or else gives one to the longest that was seen
// before. It remembers the others.
func (c *compiler) sharedPrefix(terms expression, hashes []uint64) (seen sharedExpression) {
	for cut, hash := range hashes[:min(len(hashes), len(terms)-minProducts+1)] {
		prefix, known := terms[:len(terms)-cut], c.shared.at(hash)
		switch {
		case known.hash != hash || !slices.Equal(known.terms, prefix):
			*known = sharedExpression{hash: hash, terms: prefix}
		case known.slot != 0:
			return *known
		case seen.terms == nil:
			seen = *known
		}
	}
	if seen.terms != nil {
		seen.slot = c.temporary(seen.terms)
		*c.shared.at(seen.hash) = seen
	}
	return seen
}

// extend returns the terms of a known expression, plus others and a constant.
func (c *compiler) extend(known *sharedExpression, others expression, constant uint32) expression {
	x := append(make(expression, 0, len(others)+2), term{CID: constraint.CoeffIdOne, VID: known.slot})
	x = append(x, others...)
	switch known.constant {
	case constant:
		return x
	case constraint.CoeffIdZero:
		return append(x, term{CID: constant})
	}
	var difference Element
	c.sub(&difference, &c.coefficients[constant], &c.coefficients[known.constant])
	return append(x, term{CID: c.coefficient(difference)})
}

func isCostly(x expression) bool { return len(x) >= minShared || products(x) >= minProducts }

func isDense(x expression) bool { return 2*products(x) > len(x) }

// products counts the terms that take a multiplication.
func products(x expression) (count int) {
	for _, t := range x {
		if t.CID != constraint.CoeffIdOne && t.CID != constraint.CoeffIdMinusOne && slotOf(t) != 0 {
			count++
		}
	}
	return count
}
