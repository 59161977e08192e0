package synth

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"
)

// A looper runs a repetition either with Map or, as the oracle, with a plain loop.
type looper struct{ plain bool }

func (l looper) loop(b *Builder, n int, body func(b *Builder, i int) Num) []Num {
	if !l.plain {
		return b.Map("pass", n, body)
	}
	var results []Num
	for i := range n {
		results = append(results, body(b, i))
	}
	return results
}

func (l looper) num(b *Builder, i int, table []Num) Num {
	if l.plain {
		return table[i]
	}
	return b.PassNum(func(i int) Num { return table[i] })
}

func (l looper) bit(b *Builder, i int, table []Bit) Bit {
	if l.plain {
		return table[i]
	}
	return b.PassBits(func(i int) []Bit { return table[i : i+1] })[0]
}

// randomProgram adds steps whose kinds and operands follow from shape, and whose
// values also depend on salt. It nests repetitions to the given depth.
func (l looper) randomProgram(b *Builder, shape, salt uint64, depth int, nums []Num, bits []Bit) Num {
	rng, values := seeded(shape), seeded(shape^salt<<20)
	nums, bits = append([]Num(nil), nums...), append([]Bit(nil), bits...)
	anyNum := func() Num { return nums[rng.IntN(len(nums))] }
	anyBit := func() Bit { return bits[rng.IntN(len(bits))] }
	for range rng.IntN(12) {
		switch rng.IntN(8) {
		case 0:
			nums = append(nums, b.Input(randomElement(values)))
		case 1:
			nums = append(nums, b.Mul(anyNum(), b.Num(randomElement(values))))
		case 2:
			nums = append(nums, b.Select(anyBit(), anyNum(), anyNum()))
		case 3:
			bits = append(bits, b.Xor(anyBit(), anyBit().Not()), b.And(anyBit(), anyBit()))
		case 4:
			for range rng.IntN(80) {
				bits = append(bits, b.Bit(values.IntN(4) > 0))
			}
		default:
			if depth == 0 {
				continue
			}
			n, inner := rng.IntN(6), rng.Uint64()
			sharedNum, sharedBit := anyNum(), anyBit()
			ownNums, ownBits := make([]Num, n), make([]Bit, n)
			for i := range n {
				ownNums[i], ownBits[i] = anyNum(), anyBit()
			}
			if n > 1 {
				ownBits[n-1] = ownBits[0]
			}
			nums = append(nums, l.loop(b, n, func(b *Builder, i int) Num {
				nums, bits := []Num{sharedNum, l.num(b, i, ownNums)}, []Bit{sharedBit, l.bit(b, i, ownBits)}
				return l.randomProgram(b, inner, salt*7+uint64(i), depth-1, nums, bits)
			})...)
		}
	}
	return anyNum()
}

func TestRepetitionEqualsLoop(t *testing.T) {
	for seed := range uint64(120) {
		define := func(l looper) Definition {
			return func(b *Builder) {
				nums, bits := []Num{b.Num(fr.NewElement(3)), b.Input(fr.NewElement(5))}, []Bit{b.Bit(true), ConstantBit(true)}
				b.Inputize(l.randomProgram(b, seed, 1, 3, nums, bits))
			}
		}
		flat, want := mustSatisfy(t, define(looper{plain: true}))
		c := mustCompile(t, define(looper{}))
		require.Equal(t, mustDigest(t, flat), mustDigest(t, c), "seed %d", seed)
		require.Equal(t, flat.system().InA, c.system().InA, "seed %d", seed)
		require.Equal(t, flat.system().InB, c.system().InB, "seed %d", seed)
		require.Equal(t, flat.system().InputInB, c.system().InputInB, "seed %d", seed)
		for _, parallelism := range []int{1, 4} {
			got := mustAssign(t, c, define(looper{}), parallelism)
			require.Equal(t, raw(want).Buffer, raw(got).Buffer, "seed %d", seed)
			require.NoError(t, c.Check(t.Context(), got))
		}
	}
}

func TestRepetitionIsStoredOnce(t *testing.T) {
	runs := 0
	c := mustCompile(t, func(b *Builder) {
		x := b.Input(fr.One())
		b.Repeat("pass", 1000, func(b *Builder, _ int) {
			runs++
			b.Mul(x, x)
		})
	})
	require.Equal(t, 2, runs)
	require.Len(t, c.system().Blocks, 3, "the input, the pass and the appended rows")
	require.Equal(t, Stats{Constraints: 1002, Inputs: 2, Aux: 1000}, c.Stats())
}

func TestParallelismIsALimit(t *testing.T) {
	var running, over atomic.Int32
	define := func(b *Builder) {
		b.Repeat("pass", 200, func(b *Builder, _ int) {
			if running.Add(1) > 1 {
				over.Add(1)
			}
			b.Poseidon(b.Num(fr.One()), b.Num(fr.One()))
			running.Add(-1)
		})
	}
	mustAssign(t, mustCompile(t, define), define, 1)
	require.Zero(t, over.Load())
}

func TestCancellationStopsThePasses(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	passes := 0
	define := func(b *Builder) {
		b.Repeat("pass", 100, func(b *Builder, _ int) {
			b.Bit(true)
			if !b.Compiling() {
				passes++
				cancel()
			}
		})
	}
	_, err := mustCompile(t, define).Assign(ctx, define, AssignOptions{Parallelism: 1})
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, 1, passes)
}
