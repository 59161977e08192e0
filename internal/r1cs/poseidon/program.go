package poseidon

import (
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
)

const (
	// blockRounds partial rounds share one update of the elements without an S-box. That
	// takes more products, and far fewer reductions.
	blockRounds = 6
	// The first Width registers are the state, and the S-boxes' outputs follow them.
	maxRegisters = 2 * (MaxArity + 1)
	// sboxValues is how many values an S-box with input x and key k has: x, x², x⁴ and x⁵+k.
	sboxValues = 4
)

// A step is one operation of a hash, on registers. Params.run takes the steps for one
// hash, and Params.runLanes for eight at once.
type step struct {
	kind     stepKind
	to, from int
	// constants holds an S-box's key, or the weights of the registers that start at from.
	constants []fr.Element
	// untraced counts the first values of an S-box that the circuit does not allocate.
	untraced int
}

type stepKind int

const (
	sboxStep       stepKind = iota
	dotStep                 // sets a register to a weighted sum
	accumulateStep          // adds a weighted sum to it
)

// compile returns the steps from the state with FirstKeys added to the hash, which the
// last one leaves in register 1.
func (p *Params) compile() (steps []step) {
	firstPartial, endPartial := FullRounds/2, FullRounds/2+p.PartialRounds
	for _, round := range p.Rounds[:firstPartial] {
		steps = append(steps, p.fullRound(round)...)
	}
	for block := range slices.Chunk(p.Rounds[firstPartial:endPartial], blockRounds) {
		steps = append(steps, p.partialRounds(block)...)
	}
	for _, round := range p.Rounds[endPartial:] {
		steps = append(steps, p.fullRound(round)...)
	}
	steps[0].untraced = sboxValues // the tag's, which is constant
	for i := 1; i < p.Width; i++ {
		steps[i].untraced = 1
	}
	lastMix := len(steps) - p.Width
	return append(steps[:lastMix], steps[lastMix+1])
}

func (p *Params) fullRound(round Round) (steps []step) {
	for i := range round.Keys {
		steps = append(steps, step{kind: sboxStep, to: p.Width + i, from: i, constants: round.Keys[i : i+1]})
	}
	for j, weights := range round.Matrix {
		steps = append(steps, step{kind: dotStep, to: j, from: p.Width, constants: weights})
	}
	return steps
}

// partialRounds leaves elements 1 and up as they were until the end of the block. What
// an earlier round would have spread to them reaches element 0 through the weight of
// that round's S-box output.
func (p *Params) partialRounds(block []Round) (steps []step) {
	for r, round := range block {
		row := round.Matrix[0]
		weights := slices.Concat(row[1:], make([]fr.Element, r), row[:1])
		for earlier := range r {
			dotGeneric(&weights[p.Width-1+earlier], row[1:], block[earlier].Spread)
		}
		steps = append(steps,
			step{kind: sboxStep, to: p.Width + r, constants: round.Keys},
			step{kind: dotStep, from: 1, constants: weights})
	}
	for j := 1; j < p.Width; j++ {
		weights := make([]fr.Element, len(block))
		for r, round := range block {
			weights[r] = round.Spread[j-1]
		}
		steps = append(steps, step{kind: accumulateStep, to: j, from: p.Width, constants: weights})
	}
	return steps
}
