package synth

import (
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/r1cs/poseidon"
)

func TestGatesOnEveryFormAndValue(t *testing.T) {
	const choices = 2 * bitForms
	for code := range choices * choices * choices {
		codes := [3]int{code % choices, code / choices % choices, code / choices / choices}
		x, y, z := codes[0]%2 == 1, codes[1]%2 == 1, codes[2]%2 == 1
		c, w := mustSatisfy(t, func(b *Builder) {
			bx, by, bz := bitOfForm(b, codes[0]/2, x), bitOfForm(b, codes[1]/2, y), bitOfForm(b, codes[2]/2, z)
			b.PackInputs([]Bit{b.And(bx, by), b.Or(bx, by), b.Xor(bx, by), b.choose(bx, by, bz), b.majority(bx, by, bz), bx, by, bz})
		})
		var want uint64
		for i, bit := range []bool{x && y, x || y, x != y, x && y || !x && z, x && y || x && z || y && z, x, y, z} {
			if bit {
				want |= 1 << i
			}
		}
		require.Equal(t, []fr.Element{fr.NewElement(want)}, w.PublicInputs(), "operands %v", codes)
		requireRigid(t, c, w)
	}
}

func TestArithmetic(t *testing.T) {
	c, w := mustSatisfy(t, func(b *Builder) {
		x, y, yes := b.Input(fr.NewElement(6)), b.Num(fr.NewElement(7)), b.Bit(true)
		b.Inputize(b.Mul(x, y))
		b.Inputize(b.Add(x, y))
		b.Inputize(b.Select(yes, x, y))
		b.Inputize(b.Select(yes.Not(), x, y))
		b.Inputize(b.Linear(Sum{
			y.Times(fr.NewElement(10)), x.Term().Neg(), Constant(fr.NewElement(100)),
			yes.Times(fr.NewElement(1000)), yes.Not().Term(), {},
		}))
	})
	var got []uint64
	for _, input := range w.PublicInputs() {
		got = append(got, input.Uint64())
	}
	require.Equal(t, []uint64{6, 42, 13, 6, 7, 1164}, got)
	requireRigid(t, c, w)
}

func TestLookup(t *testing.T) {
	for index := range uint64(8) {
		_, w := mustSatisfy(t, func(b *Builder) {
			var table []Num
			for i := range uint64(8) {
				table = append(table, b.Num(fr.NewElement(100+i)))
			}
			b.Inputize(b.Lookup(b.Decompose(b.Num(fr.NewElement(index)), 3), table))
		})
		require.Equal(t, []fr.Element{fr.NewElement(100 + index)}, w.PublicInputs())
	}
}

func TestBitsRoundTrip(t *testing.T) {
	var minusOne fr.Element
	minusOne.SetInt64(-1)
	for _, value := range []fr.Element{{}, fr.One(), minusOne, randomElement(seeded(1))} {
		c, w := mustSatisfy(t, func(b *Builder) {
			bits := b.ToBits(b.Num(value))
			b.PackInputs(bits[:])
			b.Inputize(b.Pack(b.Decompose(b.Num(value), fr.Bits)[:capacity]))
		})
		integer := value.BigInt(new(big.Int))
		var low fr.Element
		low.SetBigInt(new(big.Int).SetBit(integer, capacity, 0))
		require.Equal(t, []fr.Element{low, fr.NewElement(uint64(integer.Bit(capacity))), low}, w.PublicInputs())
		if value == minusOne {
			requireRigid(t, c, w)
		}
	}
}

func TestPoseidonEqualsNative(t *testing.T) {
	rng := seeded(2)
	for arity, constraints := range map[int]int{2: 311, 4: 377, 8: 505, 11: 598} {
		for _, tag := range []uint64{poseidon.MerkleTag(arity), poseidon.RandomnessTag} {
			values := make([]fr.Element, arity)
			for i := range values {
				values[i] = randomElement(rng)
			}
			c, w := mustSatisfy(t, func(b *Builder) {
				var in []Num
				for _, value := range values {
					in = append(in, b.Num(value))
				}
				b.PoseidonTagged(tag, in...)
			})
			require.Equal(t, poseidon.HashTagged(tag, values...), raw(w).Wide[len(raw(w).Wide)-1])
			require.Equal(t, constraints+1, c.Stats().Constraints)
			if tag == poseidon.RandomnessTag && arity == 2 {
				requireRigid(t, c, w)
			}
		}
	}
}

func TestMerkleRootAtEveryPosition(t *testing.T) {
	rng := seeded(3)
	leaf := randomElement(rng)
	var c *Circuit
	for node := range 2 * 4 * 8 {
		var path []MerkleLevel
		want, rest := leaf, node
		for _, arity := range []int{8, 4, 2} {
			level := MerkleLevel{Index: rest % arity}
			for range arity - 1 {
				level.Siblings = append(level.Siblings, randomElement(rng))
			}
			want = poseidon.Hash(slices.Insert(slices.Clone(level.Siblings), level.Index, want)...)
			path, rest = append(path, level), rest/arity
		}
		define := func(b *Builder) {
			root, index := b.MerkleRoot(PoseidonTree, b.Num(leaf), path)
			b.Inputize(root)
			b.PackInputs(index)
		}
		if c == nil {
			c = mustCompile(t, define)
		}
		w := mustAssign(t, c, define, 1)
		require.NoError(t, c.Check(t.Context(), w))
		require.Equal(t, []fr.Element{want, fr.NewElement(uint64(node))}, w.PublicInputs())
	}
}

// Random uses of earlier results leave hashes queued at many depths, and need them at any moment.
func TestQueuedHashesReachEveryUse(t *testing.T) {
	walk := func(b *Builder, rng *rand.Rand, steps int, needValues bool, nums ...Num) Num {
		pick := func() Num { return nums[len(nums)-1-rng.IntN(min(len(nums), 12))] }
		for range steps {
			var next Num
			switch choice := rng.IntN(40); {
			case choice == 0 && needValues:
				next = b.Add(pick(), pick())
			case choice == 1 && needValues:
				next = b.Mul(pick(), pick())
			case choice < 12:
				next = b.Select(b.Bit(rng.IntN(2) == 0), pick(), pick())
			case choice < 15:
				next = b.Poseidon(pick(), pick(), pick(), pick())
			default:
				next = b.PoseidonTagged(rng.Uint64N(2), pick(), pick())
			}
			nums = append(nums, next)
		}
		return nums[len(nums)-1]
	}
	define := func(b *Builder) {
		start := walk(b, seeded(1), 100, true, b.Num(fr.One()))
		results := b.Map("pass", 7, func(b *Builder, i int) Num {
			return walk(b, seeded(2), maxQueuedHashes/4, false, b.Poseidon(start, b.Num(fr.NewElement(uint64(i)))))
		})
		walk(b, seeded(3), 20, false, results...)
	}
	c, w := mustSatisfy(t, define)
	for _, workers := range []int{1, 5} {
		require.True(t, slices.Equal(raw(w).Buffer, raw(mustAssign(t, c, define, workers)).Buffer))
	}
}

func TestGadgetsDoNotAllocateWhileAssigning(t *testing.T) {
	allocations := func(rounds int) float64 {
		define := func(b *Builder) {
			x := b.Num(fr.One())
			for range rounds {
				x = b.Add(b.Mul(x, x), b.Poseidon(x, x))
				x = b.MerkleParent(SHA256Tree, x, []Bit{b.Xor(b.Bit(true), b.Bit(false))}, []Num{x})
				b.PackInputs([]Bit{b.Bit(true)})
			}
		}
		c := mustCompile(t, define)
		opts := AssignOptions{Buffer: make([]byte, c.WitnessBytes())}
		return testing.AllocsPerRun(5, func() {
			_, err := c.Assign(t.Context(), define, opts)
			require.NoError(t, err)
		})
	}
	require.Less(t, allocations(20), allocations(0)+10)
}
