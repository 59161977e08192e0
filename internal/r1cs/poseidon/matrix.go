package poseidon

import (
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
)

// A matrix is a list of rows.
type matrix [][]fr.Element

func zeros(n int) matrix {
	m := make(matrix, n)
	for i := range m {
		m[i] = make([]fr.Element, n)
	}
	return m
}

func identity(n int) matrix {
	m := zeros(n)
	for i := range m {
		m[i][i].SetOne()
	}
	return m
}

// cauchy returns the MDS matrix, whose entries are 1/(i+j+n).
func cauchy(n int) matrix {
	m := zeros(n)
	for i := range m {
		for j := range m[i] {
			m[i][j].SetUint64(uint64(i + j + n)).Inverse(&m[i][j])
		}
	}
	return m
}

func (m matrix) transpose() matrix {
	t := zeros(len(m))
	for i := range m {
		for j := range m[i] {
			t[j][i] = m[i][j]
		}
	}
	return t
}

// leftTimes returns the row vector v times m.
func (m matrix) leftTimes(v []fr.Element) []fr.Element {
	out := make([]fr.Element, len(m))
	for i := range m {
		addScaled(out, m[i], v[i])
	}
	return out
}

func (m matrix) times(other matrix) matrix {
	out := make(matrix, len(m))
	for i := range m {
		out[i] = other.leftTimes(m[i])
	}
	return out
}

// inverse is Gauss-Jordan elimination without pivoting, so the leading minors
// must not be zero. That holds for every matrix of the supported arities.
func (m matrix) inverse() matrix {
	n := len(m)
	rows := identity(n)
	for i := range rows {
		rows[i] = slices.Concat(m[i], rows[i])
	}
	for i, pivot := range rows {
		var factor fr.Element
		factor.Inverse(&pivot[i])
		for j := range pivot {
			pivot[j].Mul(&pivot[j], &factor)
		}
		for k, row := range rows {
			if k != i {
				addScaled(row, pivot, *factor.Neg(&row[i]))
			}
		}
	}
	for i := range rows {
		rows[i] = rows[i][n:]
	}
	return rows
}

func addScaled(sum, v []fr.Element, factor fr.Element) {
	for i := range v {
		var product fr.Element
		sum[i].Add(&sum[i], product.Mul(&v[i], &factor))
	}
}
