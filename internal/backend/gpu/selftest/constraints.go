package selftest

import (
	"cmp"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/utils"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
)

// The block is larger than a tile both ways, and no multiple of one. Each instance has so many
// variables of each kind, and imports the next instance's wide ones.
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

// matrix puts on the card one whose rows have these lengths in turn, and returns their values.
// A row's first two terms are plain bits, so short rows are the small integers that the product
// rule treats apart.
func (k *block) matrix(lengths ...int) (device.Block, fr.Vector) {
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
	var firsts, imports []uint32
	for i := range uint32(instances) {
		firsts = append(firsts, i*rows, 0, i*variables, i*variables)
		for index := range variables {
			imports = append(imports, uint32(r1cs.Wide)|uint32(imported(int(i), index)))
		}
	}
	return device.Block{
		RowStart: put(k.bench, rowStart), Terms: put(k.bench, terms), Coefficients: put(k.bench, k.coefficients),
		Instances: put(k.bench, firsts), Imports: put(k.bench, imports),
		Rows: rows, InstanceCount: instances, ImportCount: variables,
	}, values
}

func constraints(b *bench) error {
	const n = 1 << logDomain
	k := block{b, dense(3, instances*variables), dense(5, 7), device.Values[uint32](device.Bytes(dense(7, instances)))}
	// Rows of over 32 terms are shared among the warps.
	blockA, rowsA := k.matrix(1, 2, 0, 7, 70)
	blockB, rowsB := k.matrix(2, 1, 33)
	da, db := dense(11, n), dense(13, n)
	wide, bits, daOnCard, dbOnCard := put(b, k.wide), put(b, k.bits), put(b, da), put(b, db)
	natural, reversed := put(b, make(fr.Vector, n)), put(b, make(fr.Vector, n))
	if err := b.scope.Err(); err != nil {
		return err
	}
	b.Evaluate(natural, 0, blockA, wide, bits)
	b.Evaluate(reversed, logDomain, blockB, wide, bits)
	b.ProductRule(daOnCard, dbOnCard, blockA, blockB, wide, bits)

	for i := range rows * instances {
		da[i].Add(da[i].Mul(&da[i], &rowsB[i]), db[i].Mul(&db[i], &rowsA[i]))
	}
	utils.BitReverse(rowsB)
	return cmp.Or(expect(b, "rows", natural, rowsA), expect(b, "reversed rows", reversed, rowsB), expect(b, "product rule", daOnCard, da))
}
