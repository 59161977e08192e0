package r1cs

import "slices"

// A row is shifted if its C is empty and its A has the term 1·ONE, as in (1 - x)·x = 0.
// Derived keys take that term out of A; see snark.Derived.
//
// The rule is part of their file format. It must give the same rows for all systems with
// one digest, so it cannot ask whether two references are equal: imports may or may not
// name the same variable, but ONE is never imported.
func (b *Block) isShifted(row int) bool {
	return len(b.Matrices[C].Row(row)) == 0 && slices.Contains(b.Matrices[A].Row(row), Term{Ref: One})
}

// ShiftedA returns A, less ONE in the shifted rows.
func (b *Block) ShiftedA() Matrix {
	a := &b.Matrices[A]
	shifted := Matrix{RowStart: make([]uint32, b.Rows+1), Terms: make([]Term, 0, len(a.Terms))}
	for row := range b.Rows {
		terms := a.Row(row)
		if b.isShifted(row) {
			one := slices.Index(terms, Term{Ref: One})
			shifted.Terms, terms = append(shifted.Terms, terms[:one]...), terms[one+1:]
		}
		shifted.Terms = append(shifted.Terms, terms...)
		shifted.RowStart[row+1] = uint32(len(shifted.Terms))
	}
	return shifted
}

// ShiftedRows returns a bit for each row of the domain, which is set if the row is shifted.
func (s *System) ShiftedRows() Bitmap {
	ofBlock := make([]Bitmap, len(s.Blocks))
	for i := range s.Blocks {
		block := &s.Blocks[i]
		ofBlock[i] = NewBitmap(block.Rows)
		for row := range block.Rows {
			if block.isShifted(row) {
				ofBlock[i].Set(row)
			}
		}
	}
	rows := NewBitmap(1 << s.LogDomain())
	for _, in := range s.Instances {
		rows.orAt(in.FirstRow, ofBlock[in.Block])
	}
	return rows
}
