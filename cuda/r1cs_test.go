package cuda_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/utils"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/r1cs"
)

// Each instance of a random block has this many variables of each kind, and imports.
const variablesOfAKind = 70

// randomSystem returns one block of random terms. Its instances leave a row free after each.
func randomSystem(rows, instances int, lengths []int) (*r1cs.System, *r1cs.Witness) {
	random := rand.New(rand.NewPCG(uint64(rows), uint64(instances)))
	each := instances * variablesOfAKind
	sys := &r1cs.System{
		Blocks: []r1cs.Block{{Rows: rows}}, Coefficients: slices.Concat(fr.Vector{fr.One()}, devicetest.EdgeScalars()[:18], devicetest.Scalars(1, 9)),
		Rows: instances * (rows + 1), Inputs: 1 + each, Aux: each, WideAux: each,
	}
	for i := range instances {
		first := i * variablesOfAKind
		in := r1cs.Instance{FirstRow: i * (rows + 1), FirstInput: 1 + first, FirstAux: first, FirstWide: sys.Inputs + first}
		for range variablesOfAKind {
			in.Imports = append(in.Imports, r1cs.Ref(random.IntN(3)<<30|random.IntN(each)))
		}
		sys.Instances = append(sys.Instances, in)
	}
	kinds := []r1cs.Ref{r1cs.Bit, r1cs.Bit, r1cs.Bit, r1cs.Bit, r1cs.Wide, r1cs.Input, r1cs.Import, r1cs.One}
	for i := range sys.Blocks[0].Matrices {
		m := &sys.Blocks[0].Matrices[i]
		m.RowStart = []uint32{0}
		for range rows {
			for range lengths[random.IntN(len(lengths))] {
				ref := kinds[random.IntN(len(kinds))] | r1cs.Ref(random.IntN(variablesOfAKind))
				m.Terms = append(m.Terms, r1cs.Term{Ref: ref, Coefficient: uint32(random.IntN(len(sys.Coefficients)))})
			}
			m.RowStart = append(m.RowStart, uint32(len(m.Terms)))
		}
	}
	w := &r1cs.Witness{Wide: devicetest.Scalars(2, sys.Inputs+sys.WideAux), Bits: r1cs.NewBitmap(sys.Aux)}
	for i := range w.Bits {
		w.Bits[i] = random.Uint64()
	}
	return sys, w
}

// mostlyBits rewrites a random system, but for every seventh row, to small multiples of bits. Some of
// those sums are too large for a truth table, and some read the one import that is not always a bit.
func mostlyBits(sys *r1cs.System) {
	random, firstSmall := rand.New(rand.NewPCG(3, 4)), len(sys.Coefficients)
	for _, n := range []int64{1, -1, 1, -1, 2, -2, 3, 7, -8, 8} {
		sys.Coefficients = append(sys.Coefficients, *new(fr.Element).SetInt64(n))
	}
	for _, in := range sys.Instances {
		for i := range in.Imports[1:] {
			in.Imports[1+i] &^= r1cs.Import
		}
	}
	for _, m := range sys.Blocks[0].Matrices {
		for row := range sys.Blocks[0].Rows {
			for i := 0; i < len(m.Row(row)) && row%7 != 6; i++ {
				kind := []r1cs.Ref{r1cs.Bit, r1cs.Bit, r1cs.Import, r1cs.One}[random.IntN(4)]
				m.Row(row)[i] = r1cs.Term{Ref: kind | r1cs.Ref(random.IntN(variablesOfAKind)), Coefficient: uint32(firstSmall + random.IntN(10))}
			}
		}
	}
}

// putMatrices copies A and B of a system's only block to the card, as they are or with truth tables.
func putMatrices(b *devicetest.Bench, sys *r1cs.System, withTables bool) (blockA, blockB device.Block) {
	var instances []uint32
	var imports []r1cs.Ref
	for _, in := range sys.Instances {
		instances = append(instances, uint32(in.FirstRow), uint32(in.FirstInput), uint32(in.FirstAux), uint32(in.FirstWide))
		imports = append(imports, in.Imports...)
	}
	block := device.Block{
		Coefficients: devicetest.Put(b, sys.Coefficients), Instances: devicetest.Put(b, instances), Imports: devicetest.Put(b, imports),
		Rows: sys.Blocks[0].Rows, InstanceCount: len(sys.Instances), ImportCount: variablesOfAKind,
	}
	put := func(matrix int) device.Block {
		m := sys.Blocks[0].Matrices[matrix]
		if withTables {
			t := r1cs.Tabulate(sys.Blocks[0].Matrices, sys.Coefficients, imports, len(sys.Instances), block.Rows)
			m, block.TruthTables, block.OtherRows, block.OtherCount = t.Others[matrix], devicetest.Put(b, t.Tables[matrix]), devicetest.Put(b, t.OtherRows), len(t.OtherRows)
		}
		block.RowStart, block.Terms = devicetest.Put(b, m.RowStart), devicetest.Put(b, m.Terms)
		return block
	}
	return put(r1cs.A), put(r1cs.B)
}

func TestBlocksOfEveryShapeEvaluateAsOnTheCPU(t *testing.T) {
	for _, card := range devicetest.SharedSizes(t) {
		t.Run(fmt.Sprint(card.Properties().Tuning.SharedBytes), func(t *testing.T) { checkEveryShape(t, card) })
	}
}

func checkEveryShape(t *testing.T, card device.Card) {
	mixed := []int{0, 1, 1, 1, 1, 2, 2, 2, 3, 3, 32, 33, 101}
	for _, c := range []struct {
		rows, instances int
		lengths         []int
	}{
		{1, 1, []int{1}}, {1025, 1, mixed}, {1024, 1, []int{33}}, {513, 2, mixed}, {300, 3, mixed}, {70, 16, mixed},
		{35, 17, mixed}, {32, 32, []int{40}}, {49, 33, mixed}, {3, 70, []int{1, 1000}},
	} {
		t.Run(fmt.Sprint(c.rows, "x", c.instances), func(t *testing.T) {
			sys, w := randomSystem(c.rows, c.instances, c.lengths)
			checkBlock(t, devicetest.BenchOn(t, card), sys, w, false)
		})
	}
}

func TestTruthTablesEvaluateAsOnTheCPU(t *testing.T) {
	mixed := []int{0, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 50}
	for _, c := range []struct {
		rows, instances int
		lengths         []int
	}{{1, 1, []int{0}}, {1, 1, []int{9}}, {257, 1, mixed}, {128, 8, mixed}, {300, 9, mixed}, {40, 33, mixed}} {
		t.Run(fmt.Sprint(c.rows, "x", c.instances), func(t *testing.T) {
			sys, w := randomSystem(c.rows, c.instances, c.lengths)
			mostlyBits(sys)
			checkBlock(t, devicetest.NewBench(t), sys, w, true)
		})
	}
}

func checkBlock(t *testing.T, b *devicetest.Bench, sys *r1cs.System, w *r1cs.Witness, withTables bool) {
	// The middle third of the wide variables is only in the window.
	third, holed := len(w.Wide)/3, slices.Clone(w.Wide)
	clear(holed[third:][:third])
	logSize, witness := sys.LogDomain(), device.Witness{
		Wide: devicetest.Put(b, holed), Bits: devicetest.Put(b, w.Bits), Window: devicetest.Put(b, w.Wide[third:][:third]), First: third, Count: third,
	}
	n := 1 << logSize
	blockA, blockB := putMatrices(b, sys, withTables)
	if withTables && blockA.Rows > 1 {
		require.Less(t, blockA.OtherCount, blockA.Rows*7/8)
	}
	// Rows outside the block must keep what they hold.
	before, da, db := devicetest.Scalars(3, n), devicetest.Scalars(4, n), devicetest.Scalars(5, n)
	rowsA, rowsB := slices.Clone(before), make(fr.Vector, n)
	require.NoError(t, sys.Evaluate(t.Context(), w, rowsA, rowsB, make(fr.Vector, n)))

	values := devicetest.Put(b, before)
	b.Evaluate(values, 0, blockA, witness)
	require.True(t, slices.Equal(rowsA, devicetest.Get[fr.Element](b, values, n)), "in natural order")

	values = devicetest.Put(b, reversed(before))
	b.Evaluate(values, logSize, blockA, witness)
	require.True(t, slices.Equal(reversed(rowsA), devicetest.Get[fr.Element](b, values, n)), "in reversed order")

	want := slices.Clone(da)
	for _, in := range sys.Instances {
		for i := in.FirstRow; i < in.FirstRow+blockA.Rows; i++ {
			want[i] = productRule(da[i], db[i], rowsA[i], rowsB[i])
		}
	}
	values = devicetest.Put(b, da)
	b.ProductRule(values, devicetest.Put(b, db), blockA, blockB, witness)
	require.True(t, slices.Equal(want, devicetest.Get[fr.Element](b, values, n)), "the product rule")

	weight := before[0]
	fold := device.Fold{First: n / 4, Count: max(1, n/2), Weight: weight}
	folded, withB, withOnes := slices.Clone(db), slices.Clone(da), slices.Clone(da)
	for _, in := range sys.Instances {
		for i := max(in.FirstRow, fold.First); i < min(in.FirstRow+blockA.Rows, fold.First+fold.Count); i++ {
			var weighted fr.Element
			place := i - fold.First
			folded[place].Add(&db[place], weighted.Mul(&rowsA[i], &weight))
			withB[i], withOnes[i] = productRule(da[i], db[place], weighted, rowsB[i]), productRule(da[i], db[place], weighted, fr.One())
		}
	}
	values = devicetest.Put(b, db)
	b.FoldRows(values, fold, blockA, witness)
	require.True(t, slices.Equal(folded, devicetest.Get[fr.Element](b, values, n)), "folded")
	for second, want := range map[device.Block][]fr.Element{blockB: withB, {}: withOnes} {
		values = devicetest.Put(b, da)
		b.FoldedProductRule(values, devicetest.Put(b, db[:fold.Count]), fold, blockA, second, witness)
		require.True(t, slices.Equal(want, devicetest.Get[fr.Element](b, values, n)), "the folded product rule, with %d rows of B", second.Rows)
	}
}

func TestTheProductRuleAtTheBoundsOfSmallRows(t *testing.T) {
	b := devicetest.NewBench(t)
	// The last factors differ from 0, 1 or -1 in one word of their Montgomery form.
	var factors fr.Vector
	for _, magnitude := range []int64{0, 1, 2, 3, 1<<27 - 2, 1<<27 - 1, 1 << 27, 1 << 28, 1<<30 - 1, 1 << 31, 1 << 32} {
		factors = append(factors, *new(fr.Element).SetInt64(magnitude), *new(fr.Element).SetInt64(-magnitude))
	}
	for word := 1; word < 8; word++ {
		for _, near := range factors[1:4] {
			near[word/2] ^= 1 << (word % 2 * 32)
			factors = append(factors, near)
		}
	}
	largest := *new(fr.Element).Neg(&fr.Element{1})
	derivatives := append(devicetest.Scalars(1, 2), fr.Element{}, fr.Element{1}, largest)

	// Each row of A and of B is one constant.
	sys := &r1cs.System{Blocks: make([]r1cs.Block, 1), Coefficients: factors, Instances: []r1cs.Instance{{Imports: make([]r1cs.Ref, variablesOfAKind)}}}
	block := &sys.Blocks[0]
	var da, db, want fr.Vector
	for pair := range len(factors) * len(factors) {
		indexes := [...]int{r1cs.A: pair / len(factors), r1cs.B: pair % len(factors)}
		for _, x := range derivatives {
			for _, y := range derivatives {
				for matrix, index := range indexes {
					m := &block.Matrices[matrix]
					m.Terms = append(m.Terms, r1cs.Term{Ref: r1cs.One, Coefficient: uint32(index)})
				}
				da, db, want = append(da, x), append(db, y), append(want, productRule(x, y, factors[indexes[r1cs.A]], factors[indexes[r1cs.B]]))
			}
		}
	}
	block.Rows = len(want)
	for row := range uint32(block.Rows + 1) {
		block.Matrices[r1cs.A].RowStart = append(block.Matrices[r1cs.A].RowStart, row)
	}
	block.Matrices[r1cs.B].RowStart = block.Matrices[r1cs.A].RowStart

	values := devicetest.Put(b, da)
	blockA, blockB := putMatrices(b, sys, false)
	b.ProductRule(values, devicetest.Put(b, db), blockA, blockB, device.Witness{})
	for i, got := range devicetest.Get[fr.Element](b, values, len(want)) {
		if got != want[i] {
			require.Failf(t, "wrong value", "row %d", i)
		}
	}
}

func productRule(da, db, a, b fr.Element) fr.Element {
	return *da.Add(da.Mul(&da, &b), db.Mul(&db, &a))
}

func reversed(values fr.Vector) fr.Vector {
	result := slices.Clone(values)
	utils.BitReverse(result)
	return result
}
