package backendtest

import (
	"math/big"
	"math/rand/v2"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/device"
)

// addMatrices makes random rows of a and b, with stray words between them. Each row of c is a new scalar.
func (k *Key) addMatrices(random *rand.Rand, longest int) {
	const one = 1
	var coefficients []device.Scalar
	for _, value := range []*big.Int{new(big.Int), big.NewInt(1), big.NewInt(-1), uniform(random, k.curve.Order())} {
		coefficients = append(coefficients, k.curve.Scalar(value))
	}
	m := &frontend.Matrices{Coefficients: device.Bytes(coefficients)}
	k.Matrices, k.firstProduct, k.Scalars = m, k.Scalars, k.Scalars+k.Rows
	for row := range k.Rows {
		a, b := []int{longest, 1, longest - 1, 3, 0}[row%5], []int{2, longest, 1}[row%3]
		m.Words = append(m.Words, make([]uint32, row%2)...)
		m.Starts, m.Words = append(m.Starts, uint64(len(m.Words))), append(m.Words, uint32(a), uint32(b), 1)
		for range a + b {
			m.Words = append(m.Words, uint32(random.IntN(len(coefficients))), uint32(random.IntN(k.firstProduct)))
		}
		m.Words = append(m.Words, one, uint32(k.firstProduct+row))
	}
}

// multiply returns the rows of a and b.
func (k *Key) multiply(scalars []*big.Int) (a, b []*big.Int) {
	coefficients := device.Values[device.Scalar](k.Matrices.Coefficients)
	for _, start := range k.Matrices.Starts {
		counts, terms := k.Matrices.Words[start:], k.Matrices.Words[start+3:]
		sum := func(count uint32) *big.Int {
			total := new(big.Int)
			for range count {
				total.Add(total, new(big.Int).Mul(k.curve.Integer(coefficients[terms[0]]), scalars[terms[1]]))
				terms = terms[2:]
			}
			return total
		}
		a = append(a, sum(counts[0]))
		b = append(b, sum(counts[1]))
	}
	return a, b
}
