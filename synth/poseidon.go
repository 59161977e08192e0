package synth

import (
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/r1cs/poseidon"
)

// Poseidon returns Filecoin's Poseidon hash of 2, 4, 8 or 11 numbers, under the
// domain tag of Merkle trees. It costs 311, 377, 505 or 598 constraints.
func (b *Builder) Poseidon(in ...Num) Num {
	return b.PoseidonTagged(poseidon.MerkleTag(len(in)), in...)
}

// PoseidonTagged is [Builder.Poseidon] under another domain tag.
func (b *Builder) PoseidonTagged(tag uint64, in ...Num) Num {
	params := poseidon.ForArity(len(in))
	if params == nil {
		failf("Poseidon takes 2, 4, 8 or 11 numbers, not %d", len(in))
	}
	if b.rec != nil {
		return b.recordPoseidon(params, tag, in)
	}
	b.stopIfCancelled()
	return Num{r1cs.Wide | r1cs.Ref(b.queueHash(params, tag, in))}
}

type poseidonKind struct {
	width int
	tag   uint64
}

// recordPoseidon allocates the variables in the order of a poseidon.Job's trace.
func (b *Builder) recordPoseidon(params *poseidon.Params, tag uint64, in []Num) Num {
	kind := poseidonKind{params.Width, tag}
	if b.rec.poseidons[kind] == nil {
		b.rec.poseidons[kind] = poseidonSums(params, tag)
	}
	sums, first := b.rec.poseidons[kind], r1cs.Ref(b.rec.at.Wide)
	var moved Sum
	nextSum := func() Num {
		moved, sums = append(moved[:0], sums[0]...), sums[1:]
		for i := range moved {
			if !moved[i].of.isConstant() {
				moved[i].of.ref += first
			}
		}
		return b.Linear(moved)
	}

	b.Begin("poseidon")
	defer b.End()
	for i, x := range in {
		b.recordSBox(Sum{x.Term(), Constant(params.FirstKeys[i+1])}, params.Rounds[0].Keys[i+1])
	}
	for _, round := range params.Rounds[1:] {
		for _, key := range round.Keys {
			b.recordSBox(Sum{nextSum().Term()}, key)
		}
	}
	return nextSum()
}

// recordSBox allocates x², x⁴ and x⁵+key.
func (b *Builder) recordSBox(x Sum, key fr.Element) {
	square := b.Num(fr.Element{})
	b.Enforce(x, x, Sum{square.Term()})
	fourth := b.Mul(square, square)
	b.Enforce(x, Sum{fourth.Term()}, Sum{b.Num(fr.Element{}).Term(), Constant(key).Neg()})
}

// poseidonSums returns the input of each S-box after the first round, and then the
// hash, in terms of earlier S-boxes' outputs. Variables count from the hash's first.
func poseidonSums(params *poseidon.Params, tag uint64) []Sum {
	// A state element has a coefficient for each variable, and a last one for ONE.
	one := params.TraceLen()
	single := func(index int, coefficient fr.Element) []fr.Element {
		element := make([]fr.Element, one+1)
		element[index] = coefficient
		return element
	}
	state := [][]fr.Element{single(one, params.BoxedTag(tag))}
	allocated := 0
	for len(state) < params.Width {
		allocated += 3
		state = append(state, single(allocated-1, fr.One()))
	}
	state = mixSymbolic(&params.Rounds[0], state)

	var sums []Sum
	for _, round := range params.Rounds[1:] {
		for i := range round.Keys {
			sums = append(sums, sparseSum(state[i]))
			allocated += 4
			state[i] = single(allocated-1, fr.One())
		}
		state = mixSymbolic(&round, state)
	}
	return append(sums, sparseSum(state[1]))
}

func mixSymbolic(round *poseidon.Round, state [][]fr.Element) [][]fr.Element {
	var next [][]fr.Element
	for _, weights := range round.Matrix {
		next = append(next, combine(weights, state))
	}
	for j, weight := range round.Spread {
		next = append(next, combine([]fr.Element{weight, fr.One()}, [][]fr.Element{state[0], state[j+1]}))
	}
	return next
}

func combine(weights []fr.Element, elements [][]fr.Element) []fr.Element {
	sum := make([]fr.Element, len(elements[0]))
	for i, element := range elements {
		for k, c := range element {
			if !c.IsZero() {
				sum[k].Add(&sum[k], c.Mul(&c, &weights[i]))
			}
		}
	}
	return sum
}

func sparseSum(element []fr.Element) Sum {
	one := len(element) - 1
	sum := Sum{Constant(element[one])}
	for k, c := range element[:one] {
		if !c.IsZero() {
			sum = append(sum, Num{r1cs.Wide | r1cs.Ref(k)}.Times(c))
		}
	}
	return sum
}
