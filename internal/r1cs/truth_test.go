package r1cs

import (
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"
)

func TestOnlyFewBitsWithSmallSumsHaveTruthTables(t *testing.T) {
	const one, minusOne, seven, minusEight, huge = 0, 1, 2, 3, 4
	var coefficients fr.Vector
	for _, n := range []int64{1, -1, 7, -8, 1 << 40} {
		coefficients = append(coefficients, *new(fr.Element).SetInt64(n))
	}
	// Import 0 is a bit in both instances, and import 1 only in the first.
	imports := []Ref{Bit | 5, Bit | 6, Bit | 7, Wide | 8}
	for name, c := range map[string]struct {
		terms []Term
		want  TruthTable
	}{
		"empty":         {nil, TruthTable{[3]Ref{One, One, One}, 0}},
		"1 - x":         {[]Term{{One, one}, {Bit | 3, minusOne}}, TruthTable{[3]Ref{Bit | 3, One, One}, 0x01010101}},
		"x + y - z":     {[]Term{{Bit | 1, one}, {Import, one}, {Bit | 2, minusOne}}, TruthTable{[3]Ref{Bit | 1, Import, Bit | 2}, 0x100f2110}},
		"the extremes":  {[]Term{{Bit, seven}, {Bit | 1, minusEight}}, TruthTable{[3]Ref{Bit, Bit | 1, One}, 0xf870f870}},
		"above 7":       {[]Term{{Bit, seven}, {One, one}}, NoTruthTable},
		"below -8":      {[]Term{{Bit, minusEight}, {Bit | 1, minusOne}}, NoTruthTable},
		"a large term":  {[]Term{{Bit, huge}}, NoTruthTable},
		"four bits":     {[]Term{{Bit, one}, {Bit | 1, one}, {Bit | 2, one}, {Bit | 3, one}}, NoTruthTable},
		"a wide":        {[]Term{{Wide, one}}, NoTruthTable},
		"an input":      {[]Term{{Input, one}}, NoTruthTable},
		"a wide import": {[]Term{{Import | 1, one}}, NoTruthTable},
	} {
		t.Run(name, func(t *testing.T) {
			plain := Matrix{RowStart: []uint32{0, 1, 2}, Terms: []Term{{Bit, one}, {Bit | 9, one}}}
			matrices := [3]Matrix{plain, {RowStart: []uint32{0, 0, uint32(len(c.terms))}, Terms: c.terms}, plain}
			got := Tabulate(matrices, coefficients, imports, 2, 1)
			require.Equal(t, c.want, got.Tables[B][1])
			require.Equal(t, TruthTable{[3]Ref{Bit, One, One}, 0x10101010}, got.Tables[A][0])
			if c.want != NoTruthTable {
				require.Empty(t, got.OtherRows)
				return
			}
			require.Equal(t, []uint32{1}, got.OtherRows)
			require.Equal(t, NoTruthTable, got.Tables[A][1])
			require.Equal(t, Matrix{RowStart: []uint32{0, 1}, Terms: plain.Terms[1:]}, got.Others[A])
			require.Equal(t, c.terms, got.Others[B].Row(0))
			require.Nil(t, Tabulate(matrices, coefficients, imports, 2, 0))
		})
	}
}
