package frontend

import (
	"context"
	"errors"

	"github.com/consensys/gnark-crypto/ecc"
	blsfr "github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	bn254fr "github.com/consensys/gnark-crypto/ecc/bn254/fr"

	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// Matrices give a, b and c as sparse products with a witness's scalars. They are used in place.
type Matrices struct {
	// At each of Starts, Words has a row: the numbers of its terms in a, b and c, and then those terms. A
	// term is the index of a coefficient and that of a scalar. Other words may lie between the rows.
	Words  []uint32
	Starts []uint64
	// Coefficients are scalars.
	Coefficients []byte
}

// terms returns two words for each term of a row of a, b or c, which are matrices 0, 1 and 2.
func (m *Matrices) terms(matrix, row int) []uint32 {
	words := m.Words[m.Starts[row]:]
	first := 3
	for _, count := range words[:matrix] {
		first += 2 * int(count)
	}
	return words[first:][:2*int(words[matrix])]
}

// EvaluateRows fills values with those of the rows of a matrix from the first on, on all of the CPU's
// cores. The key must have Matrices, of which a, b and c are 0, 1 and 2.
func (k *KeySpec) EvaluateRows(ctx context.Context, matrix, first int, witness, values []byte) error {
	if k.Curve == ecc.BN254 {
		return evaluateRows[bn254fr.Element](ctx, k.Matrices, matrix, first, witness, values)
	}
	return evaluateRows[blsfr.Element](ctx, k.Matrices, matrix, first, witness, values)
}

// IsSatisfied reports whether a·b = c in every row of the key's Matrices. It fails only if ctx ends.
func (k *KeySpec) IsSatisfied(ctx context.Context, witness []byte) (bool, error) {
	check := checkRows[blsfr.Element]
	if k.Curve == ecc.BN254 {
		check = checkRows[bn254fr.Element]
	}
	err := check(ctx, k.Matrices, witness)
	if errors.Is(err, errUnsatisfied) {
		return false, nil
	}
	return err == nil, err
}

type element[E any] interface {
	*E
	Add(x, y *E) *E
	Mul(x, y *E) *E
	IsOne() bool
}

const rowsAtOnce = 1 << 10

func evaluateRows[E any, P element[E]](ctx context.Context, m *Matrices, matrix, firstRow int, witness, bytes []byte) error {
	values := Values[E](bytes)
	return parallel.Chunks(ctx, len(values), rowsAtOnce, func(first, end int) error {
		sumRows[E, P](m, matrix, firstRow+first, witness, values[first:end])
		return nil
	})
}

var errUnsatisfied = errors.New("a row is not satisfied")

func checkRows[E comparable, P element[E]](ctx context.Context, m *Matrices, witness []byte) error {
	return parallel.Chunks(ctx, len(m.Starts), rowsAtOnce, func(first, end int) error {
		var rows [3][]E
		for matrix := range rows {
			rows[matrix] = make([]E, end-first)
			sumRows[E, P](m, matrix, first, witness, rows[matrix])
		}
		for i := range end - first {
			if a := P(&rows[0][i]); *a.Mul(a, &rows[1][i]) != rows[2][i] {
				return errUnsatisfied
			}
		}
		return nil
	})
}

func sumRows[E any, P element[E]](m *Matrices, matrix, first int, witness []byte, sums []E) {
	coefficients, scalars, product := Values[E](m.Coefficients), Values[E](witness), P(new(E))
	clear(sums)
	for i := range sums {
		for terms := m.terms(matrix, first+i); len(terms) > 0; terms = terms[2:] {
			term := &scalars[terms[1]]
			if coefficient := P(&coefficients[terms[0]]); !coefficient.IsOne() {
				term = product.Mul(coefficient, term)
			}
			P(&sums[i]).Add(&sums[i], term)
		}
	}
}
