package r1cs

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Derived keys on users' disks depend on this rule.
func TestOnlyRowsWithOneInAAndNoCAreShifted(t *testing.T) {
	one, twice := Term{Ref: One}, Term{One, 1}
	x, y := Term{Ref: Bit}, Term{Import, 1}
	block := Block{Rows: 6, Matrices: [3]Matrix{
		A: matrixOf([]Term{one, x}, []Term{one, x}, []Term{twice, x}, []Term{x}, []Term{x, one, y}, []Term{one}),
		B: matrixOf([]Term{x}, []Term{x}, []Term{x}, []Term{one}, []Term{y}, nil),
		C: matrixOf(nil, []Term{y}, nil, nil, nil, nil),
	}}
	require.Equal(t, matrixOf([]Term{x}, []Term{one, x}, []Term{twice, x}, []Term{x}, []Term{x, y}, nil), block.ShiftedA())

	s := &System{Blocks: []Block{block}}
	for ; s.Rows < 66; s.Rows += block.Rows {
		s.Instances = append(s.Instances, Instance{FirstRow: s.Rows})
	}
	shifted := s.ShiftedRows()
	for row := range 128 {
		require.Equal(t, row < s.Rows && (row%6 == 0 || row%6 >= 4), shifted.Get(row), "row %d", row)
	}
}
