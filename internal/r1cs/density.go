package r1cs

import "math/bits"

// SetDensities fills IsWide, InA, InB and InputInB from the blocks and instances.
func (s *System) SetDensities() {
	s.IsWide, s.InA, s.InB = NewBitmap(s.Aux), NewBitmap(s.Aux), NewBitmap(s.Aux)
	s.InputInB = NewBitmap(s.Inputs)

	type summary struct {
		wide Bitmap
		use  [2]usage
	}
	summaries := make([]summary, len(s.Blocks))
	for i := range s.Blocks {
		block := &s.Blocks[i]
		summaries[i] = summary{NewBitmap(block.Aux), [2]usage{block.usage(A), block.usage(B)}}
		for _, offset := range block.WideAux {
			summaries[i].wide.Set(int(offset))
		}
	}
	for i := range s.Instances {
		in := &s.Instances[i]
		s.IsWide.orAt(in.FirstAux, summaries[in.Block].wide)
		for matrix, dense := range [...]Bitmap{A: s.InA, B: s.InB} {
			use := summaries[in.Block].use[matrix]
			dense.orAt(in.FirstAux, use.aux)
			for _, ref := range use.others {
				if v := s.Variable(in, ref); !v.IsInput() {
					dense.Set(v.Index())
				} else if matrix == B {
					s.InputInB.Set(v.Index())
				}
			}
		}
	}
}

// A usage says which variables one matrix of a block mentions.
type usage struct {
	aux    Bitmap // the block's own aux variables
	others []Ref  // its inputs, its imports and One
}

func (b *Block) usage(matrix int) usage {
	use := usage{aux: NewBitmap(b.Aux)}
	seen := make(map[Ref]bool)
	for _, term := range b.Matrices[matrix].Terms {
		switch ref := term.Ref; {
		case ref.Kind() == Bit:
			use.aux.Set(ref.Index())
		case ref.Kind() == Wide:
			use.aux.Set(int(b.WideAux[ref.Index()]))
		case !seen[ref]:
			seen[ref] = true
			use.others = append(use.others, ref)
		}
	}
	return use
}

// orAt sets bit offset+i of b for each set bit i of src.
func (b Bitmap) orAt(offset int, src Bitmap) {
	b, shift := b[offset/64:], offset%64
	for i, word := range src {
		b[i] |= word << shift
		if bits.LeadingZeros64(word) < shift {
			b[i+1] |= word >> (64 - shift)
		}
	}
}
