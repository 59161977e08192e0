//go:build !purego

package poseidon

import (
	"sync"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"golang.org/x/sys/cpu"
)

var hasIFMA = cpu.X86.HasAVX512F && cpu.X86.HasAVX512IFMA

// limbs is x·2^260 modulo r in five limbs of 52 bits, lowest first. A vector has such a
// number in each lane.
//
// Vectors are not fully reduced. Since 2^260 > 35r, products that add up to p·r² reduce
// to less than (p/35 + 1)r. Constants are below r and inputs below 16r. So an S-box
// gives less than 3.6r from an input, and a full round less than 2.3r from those; from then
// on an S-box gives less than 2.3r, and a full round less than 1.8r. A block of partial rounds
// adds less than 1.4r to an element. Ten blocks leave it below 16r, like an input, and element
// 0 stays below 6.5r.
type (
	limbs  [5]uint64
	vector [5][Lanes]uint64
)

const limbMask = 1<<52 - 1

// split returns x's stored words, which hold x·2^256, shifted left by 0 to 4 bits.
func split(x *fr.Element, shift uint) limbs {
	return limbs{
		x[0] << shift & limbMask,
		(x[0]>>(52-shift) | x[1]<<(12+shift)) & limbMask,
		(x[1]>>(40-shift) | x[2]<<(24+shift)) & limbMask,
		(x[2]>>(28-shift) | x[3]<<(36+shift)) & limbMask,
		x[3] >> (16 - shift),
	}
}

// laneConstants holds the constants of each step, fully reduced.
type laneConstants [][]limbs

func newLaneConstants(steps []step) laneConstants {
	sixteen := fr.NewElement(16)
	all := make(laneConstants, len(steps))
	for i, s := range steps {
		for _, c := range s.constants {
			all[i] = append(all[i], split(c.Mul(&c, &sixteen), 0))
		}
	}
	return all
}

// A laneState is pooled since the allocator aligns an object of this size to cache
// lines, and a stack does not.
type laneState struct {
	registers            [maxRegisters]vector
	square, fourth, zero vector
}

var laneStates = sync.Pool{New: func() any { return new(laneState) }}

// runLanes does 1 to Lanes jobs, or returns false if the processor cannot.
func (p *Params) runLanes(tag uint64, jobs []Job) bool {
	if !hasIFMA {
		return false
	}
	v := laneStates.Get().(*laneState)
	defer laneStates.Put(v)
	var outs [Lanes]*fr.Element
	var state [MaxArity + 1]fr.Element
	outLen := 1
	if len(jobs[0].Out) > 1 {
		outLen = p.TraceLen()
	}
	for lane := range Lanes {
		job := jobs[min(lane, len(jobs)-1)] // spare lanes repeat the last job
		outs[lane] = &job.Out[:outLen][0]
		p.start(state[:], tag, job.In)
		for i := range p.Width {
			for k, limb := range split(&state[i], 4) {
				v.registers[i][k][lane] = limb
			}
		}
	}
	var noKey limbs
	written := 0
	for i := range p.steps {
		s, constants := &p.steps[i], p.laneConstants[i]
		to, from := &v.registers[s.to], &v.registers[s.from]
		switch s.kind {
		case sboxStep:
			mulLanes(&v.square, from, from, &noKey)
			mulLanes(&v.fourth, &v.square, &v.square, &noKey)
			mulLanes(to, &v.fourth, from, &constants[0])
			if outLen == 1 {
				continue
			}
			for _, value := range []*vector{from, &v.square, &v.fourth, to}[s.untraced:] {
				storeLanes(&outs, written, value)
				written++
			}
		case dotStep:
			dotLanes(to, from, &constants[0], len(constants), &v.zero)
		case accumulateStep:
			dotLanes(to, from, &constants[0], len(constants), to)
		}
	}
	storeLanes(&outs, written, &v.registers[1])
	return true
}

// mulLanes sets z to x·y + addend. Its arguments may alias.
//
//go:noescape
func mulLanes(z, x, y *vector, addend *limbs)

// dotLanes sets z to addend plus the inner product of the n > 0 vectors from x and the n
// weights. Its arguments may alias.
//
//go:noescape
func dotLanes(z, x *vector, weights *limbs, n int, addend *vector)

// storeLanes writes each lane of x, which is below 17r, index elements after its pointer.
//
//go:noescape
func storeLanes(outs *[Lanes]*fr.Element, index int, x *vector)
