package selftest

import (
	"math/big"

	"github.com/consensys/gnark-crypto/utils"

	"github.com/kilnzk/kiln/internal/device"
)

// sparseProduct multiplies a front end's own matrix, whose row i has i^2 terms, so that the last ones are
// shared among a block's threads. Each term is -3 times -5.
func sparseProduct(curve device.Curve) func(*bench) error {
	return func(b *bench) error {
		const logSize, rowCount = 5, 30
		scalar := func(x int) device.Scalar { return curve.Scalar(big.NewInt(int64(x))) }
		var words []uint32
		var starts []uint64
		want := make([]device.Scalar, 1<<logSize)
		for row := range rowCount {
			starts, want[row] = append(starts, uint64(len(words))), scalar(15*row*row)
			words = append(words, uint32(row*row), 0, 0)
			words = append(words, make([]uint32, 2*row*row)...)
		}
		matrix := device.SparseMatrix{Words: put(b, words), Starts: put(b, starts), Coefficients: put(b, []device.Scalar{scalar(-3)}), Rows: rowCount}
		values, scalars := b.scope.Alloc(device.ScalarBytes<<logSize), put(b, []device.Scalar{scalar(-5)})
		if err := b.scope.Err(); err != nil {
			return err
		}
		b.SparseProduct(curve, values, logSize, matrix, scalars)
		utils.BitReverse(want)
		return expect(b, "product", values, want)
	}
}
