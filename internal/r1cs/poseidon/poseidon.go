// Package poseidon is the Poseidon hash as Filecoin uses it (neptune 11, standard
// strength), in the sparse-matrix form of appendix B of the Poseidon paper,
// https://eprint.iacr.org/2019/458.
package poseidon

import (
	"fmt"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
)

// RandomnessTag is the domain tag of SnapDeals' φ, ρ and challenge bits.
const RandomnessTag = 1 << 40

// MerkleTag returns the domain tag of trees, columns and comm_r.
func MerkleTag(arity int) uint64 { return 1<<arity - 1 }

// Hash hashes 2, 4, 8 or 11 elements under the Merkle tag. It panics on any
// other number.
func Hash(in ...fr.Element) fr.Element { return HashTagged(MerkleTag(len(in)), in...) }

// HashTagged is Hash under another domain tag.
func HashTagged(tag uint64, in ...fr.Element) fr.Element {
	p := ForArity(len(in))
	if p == nil {
		panic(fmt.Sprintf("poseidon: no parameters for arity %d", len(in)))
	}
	var scratch [maxTraceLen]fr.Element
	trace := scratch[:p.TraceLen()]
	p.Trace(trace, tag, in)
	return trace[len(trace)-1]
}

// TraceLen returns the number of values that Trace writes.
func (p *Params) TraceLen() int {
	return 3*(p.Width-1) + 4*((FullRounds-1)*p.Width+p.PartialRounds) + 1
}

// Trace hashes Width-1 elements and writes the values that the circuit
// allocates, in its order. An S-box with input x and key k gives x, x², x⁴ and
// x⁵+k. In the first round x is left out, and so is the tag's whole S-box. The
// last value is the hash.
func (p *Params) Trace(trace []fr.Element, tag uint64, in []fr.Element) {
	var stateBuf, boxedBuf [MaxArity + 1]fr.Element
	state, boxed := stateBuf[:p.Width], boxedBuf[:p.Width]

	boxed[0] = p.BoxedTag(tag)
	for i := 1; i < p.Width; i++ {
		var x fr.Element
		x.Add(&in[i-1], &p.FirstKeys[i])
		boxed[i] = *sbox(trace, &x, &p.Rounds[0].Keys[i])
		trace = trace[3:]
	}
	p.Rounds[0].mix(state, boxed)

	for r := 1; r < len(p.Rounds); r++ {
		round := &p.Rounds[r]
		for i := range round.Keys {
			trace[0] = state[i]
			state[i] = *sbox(trace[1:], &trace[0], &round.Keys[i])
			trace = trace[4:]
		}
		switch {
		case round.Partial():
			round.mixSparse(state)
		case r == len(p.Rounds)-1:
			dot(&trace[0], state, round.Matrix[1])
		default:
			round.mix(boxed, state)
			state, boxed = boxed, state
		}
	}
}

// BoxedTag returns state element 0 after the first round's S-box.
func (p *Params) BoxedTag(tag uint64) fr.Element {
	var powers [3]fr.Element
	x := fr.NewElement(tag)
	x.Add(&x, &p.FirstKeys[0])
	return *sbox(powers[:], &x, &p.Rounds[0].Keys[0])
}

// sbox writes x², x⁴ and x⁵+key to out, and returns the last.
func sbox(out []fr.Element, x, key *fr.Element) *fr.Element {
	out[0].Square(x)
	out[1].Square(&out[0])
	mulAdd(&out[2], &out[1], x, key)
	return &out[2]
}

// mix applies a full round's matrix. out and in must not overlap.
func (r *Round) mix(out, in []fr.Element) {
	for j := range out {
		dot(&out[j], in, r.Matrix[j])
	}
}

// mixSparse applies a partial round's matrix in place.
func (r *Round) mixSparse(state []fr.Element) {
	first := state[0]
	dot(&state[0], state, r.Matrix[0])
	for j := range r.Spread {
		mulAdd(&state[j+1], &first, &r.Spread[j], &state[j+1])
	}
}
