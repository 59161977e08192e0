package poseidon

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"
)

var arities = []int{2, 4, 8, 11}

func counting(n int) []fr.Element {
	in := make([]fr.Element, n)
	for i := range in {
		in[i].SetUint64(uint64(i))
	}
	return in
}

// randomElements favours the ends of the range of the stored limbs.
func randomElements(rng *rand.Rand, n int) []fr.Element {
	in := make([]fr.Element, n)
	for i := range in {
		switch rng.IntN(4) {
		case 0:
			in[i] = fr.Element{rng.Uint64N(2)}
		case 1:
			in[i].Neg(&fr.Element{1 + rng.Uint64N(2)})
		default:
			in[i] = fr.Element{rng.Uint64(), rng.Uint64(), rng.Uint64(), rng.Uint64() >> 2}
		}
	}
	return in
}

// The answers are those of neptune 11's hash_values test.
func TestKnownAnswers(t *testing.T) {
	for arity, want := range map[int][4]uint64{
		2:  {0x2e203c369a02e7ff, 0xa6fba9339d05a69d, 0x739e0fd902efe161, 0x396508d75e76a56b},
		4:  {0x019814ff6662075d, 0xfb6b4605bf1327ec, 0x00db3c6579229399, 0x58a54b10a9e5848a},
		8:  {0x2a9934f56d38a5e6, 0x4b682e9d9cc4aed9, 0x1201004211677077, 0x2394611da3a5de55},
		11: {0xcee3bbc32b693163, 0x09f3dcd8ccb08fc1, 0x6ca537e232ebe87a, 0x0c0fc1b2e5227f28},
	} {
		got := Hash(counting(arity)...)
		require.Equal(t, want, got.Bits(), "arity %d", arity)
	}
}

// plainHash follows the definition, with dense matrices and unmoved constants.
func plainHash(constants [][]fr.Element, tag uint64, in []fr.Element) fr.Element {
	state := append([]fr.Element{fr.NewElement(tag)}, in...)
	mds := cauchy(len(state))
	for r, keys := range constants {
		full := r < FullRounds/2 || r >= len(constants)-FullRounds/2
		for i := range state {
			state[i].Add(&state[i], &keys[i])
			if full || i == 0 {
				state[i].Exp(state[i], big.NewInt(5))
			}
		}
		state = mds.leftTimes(state)
	}
	return state[1]
}

func TestSparseFormEqualsDefinition(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, arity := range arities {
		constants := roundConstants(arity+1, ForArity(arity).PartialRounds)
		for _, tag := range []uint64{MerkleTag(arity), RandomnessTag} {
			for range 10 {
				in := randomElements(rng, arity)
				require.Equal(t, plainHash(constants, tag, in), HashTagged(tag, in...))
			}
		}
	}
}

func TestArithmeticEqualsPortableForm(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	var largest fr.Element
	largest.Neg(&fr.Element{1})
	for i := range 20000 {
		n := 1 + i%maxRegisters
		x, y := randomElements(rng, n), randomElements(rng, n)
		if i < maxRegisters {
			x, y = slices.Repeat([]fr.Element{largest}, n), slices.Repeat([]fr.Element{largest}, n)
		}
		var want, got fr.Element
		mulAddGeneric(&want, &x[0], &y[0], &x[n-1])
		mulAdd(&got, &x[0], &y[0], &x[n-1])
		require.Equal(t, want, got)

		dotGeneric(&want, x, y)
		dot(&x[0], x, y)
		require.Equal(t, want, x[0])
	}
}

func TestManyHashesEqualEachAlone(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	for _, arity := range arities {
		p := ForArity(arity)
		for n := range 2*Lanes + 2 {
			in := randomElements(rng, n*arity)
			traces, want := make([]fr.Element, n*p.TraceLen()), make([]fr.Element, n*p.TraceLen())
			jobs, hashes := make([]Job, n), make([]fr.Element, n)
			for i := range jobs {
				jobs[i] = Job{In: in[i*arity:][:arity], Out: traces[i*p.TraceLen():][:p.TraceLen()]}
				p.run(RandomnessTag, Job{In: jobs[i].In, Out: want[i*p.TraceLen():][:p.TraceLen()]})
				hashes[i] = Hash(jobs[i].In...)
			}
			p.RunAll(RandomnessTag, jobs)
			require.True(t, slices.Equal(want, traces), "%d traces of arity %d", n, arity)
			HashAll(in[:n], in)
			require.Equal(t, hashes, in[:n])
		}
	}
}

func TestTraceLen(t *testing.T) {
	for arity, want := range map[int]int{2: 311, 4: 377, 8: 505, MaxArity: 598} {
		require.Equal(t, want, ForArity(arity).TraceLen())
	}
}

func TestUnsupportedArity(t *testing.T) {
	for _, arity := range []int{-1, 0, 3, 12} {
		require.Nil(t, ForArity(arity))
	}
	require.Panics(t, func() { Hash(counting(3)...) })
}

func BenchmarkHash(b *testing.B) {
	for _, arity := range arities {
		b.Run(fmt.Sprint(arity), func(b *testing.B) {
			in := counting(arity)
			b.ReportAllocs()
			for b.Loop() {
				in[0] = Hash(in...)
			}
		})
	}
}

// BenchmarkRunAll gives the time for Lanes hashes of arity 8, without and with their traces.
func BenchmarkRunAll(b *testing.B) {
	p := ForArity(8)
	for _, outLen := range []int{1, p.TraceLen()} {
		b.Run(fmt.Sprint(outLen), func(b *testing.B) {
			jobs := make([]Job, Lanes)
			for i := range jobs {
				jobs[i] = Job{In: counting(8), Out: make([]fr.Element, outLen)}
			}
			for b.Loop() {
				p.RunAll(MerkleTag(8), jobs)
			}
		})
	}
}
