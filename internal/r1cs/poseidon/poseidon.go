// Package poseidon is the Poseidon hash as Filecoin uses it (neptune 11, standard
// strength), in the sparse-matrix form of appendix B of the Poseidon paper,
// https://eprint.iacr.org/2019/458.
//
// With AVX-512 IFMA, [Lanes] hashes cost little more than one, so callers with many pass
// them together to [HashAll] or [Params.RunAll].
package poseidon

import (
	"fmt"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
)

// RandomnessTag is the domain tag of SnapDeals' φ, ρ and challenge bits.
const RandomnessTag = 1 << 40

// Lanes is how many hashes the vector code makes at once.
const Lanes = 8

// MerkleTag returns the domain tag of trees, columns and comm_r.
func MerkleTag(arity int) uint64 { return 1<<arity - 1 }

// Hash hashes 2, 4, 8 or 11 elements under the Merkle tag. It panics on any
// other number.
func Hash(in ...fr.Element) fr.Element { return HashTagged(MerkleTag(len(in)), in...) }

// HashTagged is Hash under another domain tag.
func HashTagged(tag uint64, in ...fr.Element) fr.Element {
	var hash [1]fr.Element
	mustForArity(len(in)).run(tag, Job{In: in, Out: hash[:]})
	return hash[0]
}

// HashAll cuts in into len(out) equal parts, and sets each element of out to the [Hash] of
// its part. out may be the start of in.
func HashAll(out, in []fr.Element) {
	if len(out) == 0 {
		return
	}
	arity := len(in) / len(out)
	p := mustForArity(arity)
	for first := 0; first < len(out); first += Lanes {
		jobs := make([]Job, 0, Lanes)
		for i := first; i < min(first+Lanes, len(out)); i++ {
			jobs = append(jobs, Job{In: in[i*arity:][:arity], Out: out[i:][:1]})
		}
		p.RunAll(MerkleTag(arity), jobs)
	}
}

func mustForArity(arity int) *Params {
	p := ForArity(arity)
	if p == nil {
		panic(fmt.Sprintf("poseidon: no parameters for arity %d", arity))
	}
	return p
}

// A Job is one hash.
type Job struct {
	In []fr.Element // Width-1 elements
	// Out has one element, for the hash, or TraceLen, for the values that the circuit
	// allocates, in its order. An S-box with input x and key k gives x, x², x⁴ and x⁵+k.
	// In the first round x is left out, and so is the tag's whole S-box. The hash is last.
	Out []fr.Element
}

// TraceLen returns the number of values in a trace.
func (p *Params) TraceLen() int {
	return (sboxValues-1)*(p.Width-1) + sboxValues*((FullRounds-1)*p.Width+p.PartialRounds) + 1
}

// RunAll does jobs whose Outs have one length. An Out may overlap its own job's In, or
// an earlier one's.
func (p *Params) RunAll(tag uint64, jobs []Job) {
	for ; len(jobs) > 0; jobs = jobs[min(Lanes, len(jobs)):] {
		batch := jobs[:min(Lanes, len(jobs))]
		if len(batch) > 1 && p.runLanes(tag, batch) {
			continue
		}
		for _, job := range batch {
			p.run(tag, job)
		}
	}
}

// start sets the state to that before the first S-boxes.
func (p *Params) start(state []fr.Element, tag uint64, in []fr.Element) {
	state[0].SetUint64(tag)
	copy(state[1:], in[:p.Width-1])
	for i := range p.FirstKeys {
		state[i].Add(&state[i], &p.FirstKeys[i])
	}
}

func (p *Params) run(tag uint64, job Job) {
	var registers [maxRegisters]fr.Element
	var values [sboxValues]fr.Element
	p.start(registers[:], tag, job.In)
	out := job.Out
	for i := range p.steps {
		s := &p.steps[i]
		to := &registers[s.to]
		switch s.kind {
		case sboxStep:
			sbox(&values, &registers[s.from], &s.constants[0])
			if *to = values[sboxValues-1]; len(out) > 1 {
				out = out[copy(out, values[s.untraced:]):]
			}
		case dotStep:
			dot(to, s.constants, registers[s.from:])
		case accumulateStep:
			dot(&values[0], s.constants, registers[s.from:])
			to.Add(to, &values[0])
		}
	}
	out[0] = registers[1]
}

// BoxedTag returns state element 0 after the first round's S-box.
func (p *Params) BoxedTag(tag uint64) fr.Element {
	var values [sboxValues]fr.Element
	x := fr.NewElement(tag)
	sbox(&values, x.Add(&x, &p.FirstKeys[0]), &p.Rounds[0].Keys[0])
	return values[sboxValues-1]
}

func sbox(values *[sboxValues]fr.Element, x, key *fr.Element) {
	values[0] = *x
	values[1].Square(x)
	values[2].Square(&values[1])
	mulAdd(&values[3], &values[2], x, key)
}
