package r1cs

import (
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
)

// A TruthTable is a row that depends on at most three bits, and whose values are from -8 to 7.
// The CUDA kernels read this layout.
type TruthTable struct {
	// Refs are Bit references, imports of bits, or One for none.
	Refs [3]Ref
	// Values has four bits for each setting of those, whose number has bit i set if Refs[i] is.
	Values uint32
}

// NoTruthTable stands in for a row that has none.
var NoTruthTable = TruthTable{Refs: [3]Ref{Wide, One, One}}

// Tabulated is a block's matrices as truth tables, and the other rows, which some matrix has no
// table for.
type Tabulated struct {
	Tables    [3][]TruthTable
	OtherRows []uint32
	// Others have the terms of OtherRows alone.
	Others [3]Matrix
}

// Tabulate converts a block's matrices, or returns nil if it has more than so many other rows.
// imports are those of all its instances, one after another.
func Tabulate(matrices [3]Matrix, coefficients []fr.Element, imports []Ref, instances, mostOtherRows int) *Tabulated {
	b := tabulator{coefficients: coefficients, importsBit: slices.Repeat([]bool{true}, len(imports)/instances), small: map[uint32]int{}}
	for i, ref := range imports {
		if ref.Kind() != Bit {
			b.importsBit[i%len(b.importsBit)] = false
		}
	}
	t := &Tabulated{}
	for m := range t.Others {
		t.Others[m].RowStart = []uint32{0}
	}
	for row := range len(matrices[A].RowStart) - 1 {
		var tables [3]TruthTable
		for m := range matrices {
			tables[m] = b.table(matrices[m].Row(row))
		}
		if slices.Contains(tables[:], NoTruthTable) {
			if t.OtherRows = append(t.OtherRows, uint32(row)); len(t.OtherRows) > mostOtherRows {
				return nil
			}
			for m := range matrices {
				other := &t.Others[m]
				tables[m], other.Terms = NoTruthTable, append(other.Terms, matrices[m].Row(row)...)
				other.RowStart = append(other.RowStart, uint32(len(other.Terms)))
			}
		}
		for m, table := range tables {
			t.Tables[m] = append(t.Tables[m], table)
		}
	}
	return t
}

type tabulator struct {
	coefficients []fr.Element
	// importsBit says of each import whether it is a bit in every instance.
	importsBit []bool
	// small has the coefficients met so far as integers, or as notSmall.
	small map[uint32]int
}

// notSmall is too large for a table, whatever a row's three other terms are.
const notSmall = 1 << 8

func (b *tabulator) integer(coefficient uint32) int {
	n, known := b.small[coefficient]
	if !known {
		n = notSmall
		if shifted := fr.NewElement(16); shifted.Add(&shifted, &b.coefficients[coefficient]).IsUint64() && shifted.Uint64() < 32 {
			n = int(shifted.Uint64()) - 16
		}
		b.small[coefficient] = n
	}
	return n
}

func (b *tabulator) table(terms []Term) TruthTable {
	table, used := TruthTable{Refs: [3]Ref{One, One, One}}, 0
	var values [8]int
	for _, term := range terms {
		needs := 0 // the bits that must be set for the term to count
		if ref := term.Ref; ref != One {
			if used == len(table.Refs) || ref.Kind() != Bit && (ref.Kind() != Import || !b.importsBit[ref.Index()]) {
				return NoTruthTable
			}
			table.Refs[used], needs, used = ref, 1<<used, used+1
		}
		n := b.integer(term.Coefficient)
		for setting := range values {
			if setting&needs == needs {
				values[setting] += n
			}
		}
	}
	for setting, value := range values {
		if value < -8 || value > 7 {
			return NoTruthTable
		}
		table.Values |= uint32(value) & 15 << (4 * setting)
	}
	return table
}
