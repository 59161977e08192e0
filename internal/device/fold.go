package device

import (
	"math/big"
	"math/bits"
)

// A Part is a vector of n values, read as a polynomial, modulo one of the 2^LogParts factors x^m - z of
// x^n - 1, with m = 2^LogSize. Node numbers them as the NTT's tree does. Differentiating is a cyclic
// convolution, so it can be done for one part at a time, in that much memory.
type Part struct{ LogSize, LogParts, Node int }

// A Fold is a kiln_fold.
type Fold struct {
	First, Count int
	Weight       Scalar
}

// Folds returns those whose sum is the part: run t of m values has the weight z^t. With inverse they have
// z^-t, and the sum of all the parts, each laid over its runs, is then 2^LogParts times the vector.
func (p Part) Folds(inverse bool) []Fold {
	const curve = BLS12381
	root := curve.RootOfUnity(p.LogParts)
	if inverse {
		root = curve.Inverse(root)
	}
	exponent := int64(bits.Reverse32(uint32(p.Node)) >> (32 - p.LogParts))
	folds := make([]Fold, 1<<p.LogParts)
	for t := range folds {
		weight := new(big.Int).Exp(curve.Integer(root), big.NewInt(exponent*int64(t)), curve.Order())
		folds[t] = Fold{First: t << p.LogSize, Count: 1 << p.LogSize, Weight: curve.Scalar(weight)}
	}
	return folds
}
