package selftest

import (
	"cmp"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/utils"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
)

// The block is larger than a tile both ways, and no multiple of one. Each instance has `variables` of
// each kind, and imports the next instance's wide ones.
const rows, instances, variables, logDomain = 50, 40, 16, 11

// A block is the witness and the coefficients that its matrices share.
type block struct {
	*bench
	wide, coefficients fr.Vector
	bits               []uint32
}

// imported returns the index of the wide variable that an instance imports.
func imported(instance, index int) int { return (instance+1)%instances*variables + index }

// value returns a variable of an instance. Its inputs are the first wide variables.
func (k *block) value(instance int, ref r1cs.Ref) fr.Element {
	own := instance*variables + ref.Index()
	switch {
	case ref == r1cs.One:
		return fr.One()
	case ref.Kind() == r1cs.Bit:
		return fr.NewElement(uint64(k.bits[own/32] >> (own % 32) & 1))
	case ref.Kind() == r1cs.Wide:
		return k.wide[own]
	case ref.Kind() == r1cs.Input:
		return k.wide[ref.Index()]
	}
	return k.wide[imported(instance, ref.Index())]
}

// matrix returns one whose rows have these lengths in turn, and their values. A row's first two
// terms are plain bits, so short rows are small integers, and have truth tables.
func (k *block) matrix(lengths ...int) (r1cs.Matrix, fr.Vector) {
	kinds := []r1cs.Ref{r1cs.Bit, r1cs.Bit, r1cs.Wide, r1cs.Import, r1cs.One, r1cs.Input}
	rowStart, values := []uint32{0}, make(fr.Vector, 1<<logDomain)
	var terms []r1cs.Term
	for row := range rows {
		for i := range lengths[row%len(lengths)] {
			term := r1cs.Term{Ref: kinds[i%len(kinds)] | r1cs.Ref((row+i)%variables), Coefficient: uint32(i / 2 % len(k.coefficients))}
			terms = append(terms, term)
			for instance := range instances {
				product, total := k.value(instance, term.Ref), &values[instance*rows+row]
				total.Add(total, product.Mul(&product, &k.coefficients[term.Coefficient]))
			}
		}
		rowStart = append(rowStart, uint32(len(terms)))
	}
	return r1cs.Matrix{RowStart: rowStart, Terms: terms}, values
}

// put copies matrices A and B to the card, as they are or with truth tables.
func (k *block) put(matrices [3]r1cs.Matrix, withTables bool) (blocks [2]device.Block) {
	var firsts []uint32
	var imports []r1cs.Ref
	for i := range uint32(instances) {
		firsts = append(firsts, i*rows, 0, i*variables, i*variables)
		for index := range variables {
			imports = append(imports, r1cs.Wide|r1cs.Ref(imported(int(i), index)))
		}
	}
	tabulated := r1cs.Tabulate(matrices, k.coefficients, imports, instances, rows)
	for m, matrix := range matrices[:len(blocks)] {
		b := &blocks[m]
		b.Coefficients, b.Instances, b.Imports = put(k.bench, k.coefficients), put(k.bench, firsts), put(k.bench, imports)
		b.Rows, b.InstanceCount, b.ImportCount = rows, instances, variables
		if withTables {
			b.TruthTables, b.OtherRows, b.OtherCount = put(k.bench, tabulated.Tables[m]), put(k.bench, tabulated.OtherRows), len(tabulated.OtherRows)
			matrix = tabulated.Others[m]
		}
		b.RowStart, b.Terms = put(k.bench, matrix.RowStart), put(k.bench, matrix.Terms)
	}
	return blocks
}

func constraints(b *bench, withTables bool) error {
	const n = 1 << logDomain
	k := block{b, dense(3, instances*variables), dense(5, 7), device.Values[uint32](device.Bytes(dense(7, instances)))}
	// Rows of over 32 terms are shared among the warps.
	matrixA, rowsA := k.matrix(1, 2, 0, 7, 70)
	matrixB, rowsB := k.matrix(2, 1, 33)
	blocks := k.put([3]r1cs.Matrix{matrixA, matrixB, matrixB}, withTables)
	blockA, blockB := blocks[r1cs.A], blocks[r1cs.B]
	da, db := dense(11, n), dense(13, n)
	witness, daOnCard, dbOnCard := device.Witness{Wide: put(b, k.wide), Bits: put(b, k.bits)}, put(b, da), put(b, db)
	natural, reversed, folded := put(b, make(fr.Vector, n)), put(b, make(fr.Vector, n)), put(b, db)
	if err := b.scope.Err(); err != nil {
		return err
	}
	b.Evaluate(natural, 0, blockA, witness)
	b.Evaluate(reversed, logDomain, blockB, witness)
	b.ProductRule(daOnCard, dbOnCard, blockA, blockB, witness)
	fold := device.Fold{First: n / 2, Count: n / 2, Weight: db[1]}
	b.FoldRows(folded, fold, blockB, witness)
	b.FoldedProductRule(daOnCard, dbOnCard, fold, blockB, device.Block{}, witness)

	wantFolded := slices.Clone(db)
	for i := range rows * instances {
		var term fr.Element
		da[i].Add(da[i].Mul(&da[i], &rowsB[i]), term.Mul(&db[i], &rowsA[i]))
		if place := i - fold.First; place >= 0 {
			wantFolded[place].Add(&db[place], term.Mul(&rowsB[i], &db[1]))
			da[i].Add(&da[i], term.Mul(&term, &db[place]))
		}
	}
	utils.BitReverse(rowsB)
	return cmp.Or(expect(b, "rows", natural, rowsA), expect(b, "reversed rows", reversed, rowsB),
		expect(b, "folded rows", folded, wantFolded), expect(b, "product rule", daOnCard, da))
}
