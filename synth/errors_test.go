package synth

import (
	"errors"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"
)

func TestMisuseIsACompileError(t *testing.T) {
	one := fr.One()
	for _, tc := range []struct {
		want   string
		define Definition
	}{
		{"never allocated", func(b *Builder) { b.Inputize(Num{}) }},
		{"never allocated", func(b *Builder) { b.Map("p", 2, func(*Builder, int) Num { return Num{} }) }},
		{"End was called without Begin", func(b *Builder) { b.End() }},
		{`scope "open" has no End`, func(b *Builder) { b.Begin("open") }},
		{"do not match", func(b *Builder) { b.Repeat("p", 2, func(b *Builder, _ int) { b.Begin("open") }) }},
		{"repeated -1 times", func(b *Builder) { b.Map("p", -1, nil) }},
		{"outside Repeat", func(b *Builder) { b.PassNum(nil) }},
		{"not 3", func(b *Builder) { b.Poseidon(make([]Num, 3)...) }},
		{"whole bytes", func(b *Builder) { b.SHA256(make([]Bit, 9)) }},
		{"at most 254 bits", func(b *Builder) { b.Pack(make([]Bit, 255)) }},
		{"0 to 255 bits", func(b *Builder) { b.Decompose(b.Num(one), 256) }},
		{"1 index bits for 3 entries", func(b *Builder) { b.Lookup(make([]Bit, 1), make([]Num, 3)) }},
		{"2 siblings", func(b *Builder) { b.MerkleParent(PoseidonTree, b.Num(one), nil, make([]Num, 2)) }},
		{"0 index bits for 2 children", func(b *Builder) { b.MerkleParent(PoseidonTree, b.Num(one), nil, make([]Num, 1)) }},
		{"index 2 among 2", func(b *Builder) {
			b.MerkleRoot(PoseidonTree, b.Num(one), []MerkleLevel{{Siblings: []fr.Element{one}, Index: 2}})
		}},
		{"no TreeHash 9", func(b *Builder) { b.MerkleRoot(9, b.Num(one), []MerkleLevel{{Siblings: []fr.Element{one}}}) }},
		{"panicked: boom", func(*Builder) { panic("boom") }},
		{`iterations 0 and 2 of "p" differ`, func(b *Builder) {
			nums := []Num{b.Num(one), b.Num(one), b.Num(one)}
			b.Repeat("p", 3, func(b *Builder, i int) { b.Inputize(nums[i]) })
		}},
		{`iterations 0 and 2 of "p" differ`, func(b *Builder) {
			b.Repeat("p", 3, func(b *Builder, i int) { b.Linear(Sum{Constant(fr.NewElement(uint64(i)))}) })
		}},
		{"another iteration", func(b *Builder) {
			chain := b.Num(one)
			b.Repeat("p", 3, func(b *Builder, _ int) { chain = b.Linear(Sum{b.Mul(chain, chain).Term()}) })
		}},
		{"return it with Map", func(b *Builder) {
			var escaped Bit
			b.Repeat("p", 3, func(b *Builder, _ int) { escaped = b.Bit(true) })
			b.PackInputs([]Bit{escaped})
		}},
		{"from before their Repeat", func(b *Builder) {
			b.Repeat("p", 2, func(b *Builder, _ int) {
				own := b.Num(one)
				b.PassNum(func(int) Num { return own })
			})
		}},
		{"outer builder", func(outer *Builder) {
			outer.Repeat("p", 2, func(*Builder, int) { outer.Bit(true) })
		}},
	} {
		_, err := Compile(tc.define)
		require.ErrorContains(t, err, tc.want)
	}
}

func TestAnotherDefinitionIsRefused(t *testing.T) {
	type counts struct{ passes, bits, nums, inputs, after int }
	define := func(n counts) Definition {
		return func(b *Builder) {
			b.Repeat("pass", n.passes, func(b *Builder, _ int) {
				for range n.bits {
					b.Bit(true)
				}
				for range n.nums {
					b.Num(fr.One())
				}
				for range n.inputs {
					b.Input(fr.One())
				}
			})
			for range n.after {
				b.Bit(true)
			}
		}
	}
	c := mustCompile(t, define(counts{3, 5, 1, 1, 1}))
	for _, other := range []counts{
		{0, 5, 1, 1, 1}, {4, 5, 1, 1, 1}, {3, 4, 1, 1, 1}, {3, 500, 1, 1, 1}, {3, 4, 2, 1, 1},
		{3, 5, 1, 0, 1}, {3, 5, 1, 9, 1}, {3, 5, 1, 1, 0}, {3, 5, 1, 1, 500},
	} {
		_, err := c.Assign(t.Context(), define(other), AssignOptions{})
		require.ErrorContains(t, err, "does not allocate the variables", "%+v", other)
	}

	_, foreign := mustSatisfy(t, define(counts{}))
	require.ErrorContains(t, c.Check(t.Context(), foreign), "another circuit")
}

func TestFailureInAPassIsReturned(t *testing.T) {
	cause := errors.New("no such leaf")
	define := func(fail func(*Builder)) Definition {
		return func(b *Builder) {
			b.Repeat("pass", 9, func(b *Builder, i int) {
				if b.Bit(true); i == 4 {
					fail(b)
				}
			})
		}
	}
	c := mustCompile(t, define(func(*Builder) {}))
	_, err := c.Assign(t.Context(), define(func(b *Builder) { b.Fail(cause) }), AssignOptions{})
	require.ErrorIs(t, err, cause)
	_, err = c.Assign(t.Context(), define(func(*Builder) { panic("boom") }), AssignOptions{})
	require.ErrorContains(t, err, "panicked: boom")
}

func TestBadOptionsAreRefused(t *testing.T) {
	define := func(b *Builder) { b.Bit(true) }
	c := mustCompile(t, define)
	for want, opts := range map[string]AssignOptions{
		"needs 40":          {Buffer: make([]byte, 39)},
		"not aligned":       {Buffer: make([]byte, 64)[1:]},
		"Parallelism is -1": {Parallelism: -1},
	} {
		_, err := c.Assign(t.Context(), define, opts)
		require.ErrorContains(t, err, want)
	}
}
