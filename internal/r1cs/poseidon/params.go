package poseidon

import (
	"slices"
	"sync"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
)

const (
	// MaxArity is the most elements that one hash takes.
	MaxArity = 11
	// FullRounds is the number of rounds with an S-box on every element. Half
	// come before the partial rounds and half after.
	FullRounds = 8
)

// Params are the constants of one arity. They are shared: do not change them.
type Params struct {
	Width         int // the arity, plus one for the tag
	PartialRounds int
	FirstKeys     []fr.Element // added before the first round's S-boxes
	Rounds        []Round

	steps         []step
	laneConstants laneConstants
}

// A Round is a layer of S-boxes and a linear layer.
type Round struct {
	// Keys has one key for each S-box, added after it. The last round's are zero.
	Keys []fr.Element
	// Matrix[j] times the state is the next element j. A partial round has only
	// Matrix[0], and adds Spread[j-1] times element 0 to each other element j.
	Matrix [][]fr.Element
	Spread []fr.Element
}

var paramsByArity = [MaxArity + 1]func() *Params{
	2:  lazyParams(3, 55),
	4:  lazyParams(5, 56),
	8:  lazyParams(9, 57),
	11: lazyParams(12, 57),
}

// ForArity returns the constants for 2, 4, 8 or 11 elements, and otherwise nil.
func ForArity(arity int) *Params {
	if arity < 0 || arity > MaxArity || paramsByArity[arity] == nil {
		return nil
	}
	return paramsByArity[arity]()
}

func lazyParams(width, partialRounds int) func() *Params {
	return sync.OnceValue(func() *Params {
		p := &Params{Width: width, PartialRounds: partialRounds, Rounds: make([]Round, FullRounds+partialRounds)}
		mds := cauchy(width)
		p.moveKeys(roundConstants(width, partialRounds), mds.inverse())
		p.factor(mds)
		p.steps = p.compile()
		p.laneConstants = newLaneConstants(p.steps)
		return p
	})
}

// moveKeys takes each round's constants back through the linear layer before
// them. Where that reaches a partial round, only element 0 stays there; the
// others have no S-box to stop them and join that round's own constants.
func (p *Params) moveKeys(constants [][]fr.Element, mdsInverse matrix) {
	p.FirstKeys = constants[0]
	last := len(p.Rounds) - 1
	p.Rounds[last].Keys = make([]fr.Element, p.Width)
	for r := last - 1; r >= 0; r-- {
		keys := mdsInverse.leftTimes(constants[r+1])
		if r >= FullRounds/2 && r < FullRounds/2+p.PartialRounds {
			for i := 1; i < p.Width; i++ {
				constants[r][i].Add(&constants[r][i], &keys[i])
			}
			keys = keys[:1]
		}
		p.Rounds[r].Keys = keys
	}
}

// factor splits the matrix of each partial round, last first, into a sparse
// factor and one that leaves element 0 alone, and so moves into the round before.
func (p *Params) factor(mds matrix) {
	for r := range p.Rounds {
		p.Rounds[r].Matrix = mds // symmetric, so its own transpose
	}
	current := mds
	for r := FullRounds/2 + p.PartialRounds - 1; r >= FullRounds/2; r-- {
		dense, minor := identity(p.Width), make(matrix, p.Width-1)
		for i := range minor {
			minor[i] = current[i+1][1:]
			copy(dense[i+1][1:], minor[i])
		}
		column := current.transpose()[0]
		p.Rounds[r].Matrix = matrix{slices.Concat(column[:1], minor.inverse().leftTimes(column[1:]))}
		p.Rounds[r].Spread = current[0][1:]
		current = mds.times(dense)
	}
	p.Rounds[FullRounds/2-1].Matrix = current.transpose()
}
