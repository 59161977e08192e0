package derive

import (
	"iter"
	"math/bits"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
)

const (
	pointBytes = 96
	// stackBytes is what the driver takes on each multiprocessor for the tables of a
	// scalar multiplication, which live on the threads' stacks.
	stackBytes = 5 << 20
	// mostPieces is where more stop paying: a piece of 2^27 rows is then a third of what the
	// card holds, and each piece costs two more readings of H.
	mostPieces = 16
)

// A shape has the sizes of a derivation.
type shape struct {
	rows      int // of the domain
	variables int
	window    int
	pieces    int // a power of two
}

// newShape returns the shape with one piece.
func newShape(sys *r1cs.System, window int) shape {
	s := shape{rows: 1 << sys.LogDomain(), variables: sys.Inputs + sys.Aux, pieces: 1}
	s.window = min(window, max(s.rows, s.variables))
	return s
}

// cuts yields the shape in 1, 2, 4, … pieces, as long as a tile has a row of each.
func (s shape) cuts() iter.Seq[shape] {
	return func(yield func(shape) bool) {
		for s.pieces = 1; s.pieces <= mostPieces && s.pieces*s.pieces <= s.rows && yield(s); {
			s.pieces *= 2
		}
	}
}

func log2(powerOfTwo int) int { return bits.TrailingZeros(uint(powerOfTwo)) }

// poolRows returns the size of a piece, and of a tile.
func (s shape) poolRows() int { return s.rows / s.pieces }

// A part is the rows that the pool holds at once: runs of one length, a stride apart.
type part struct{ first, length, runs, stride int }

func (s shape) piece(i int) part { return part{first: i * s.poolRows(), length: s.poolRows(), runs: 1} }

func (s shape) tile(i int) part {
	length := s.poolRows() / s.pieces
	return part{first: i * length, length: length, runs: s.pieces, stride: s.poolRows()}
}

// A span is consecutive rows, which are in the pool from place on.
type span struct{ row, place, count int }

// within yields the part's rows from first up to end.
func (p part) within(first, end int) iter.Seq[span] {
	return func(yield func(span) bool) {
		for run := range p.runs {
			start := p.first + run*p.stride
			from, to := max(first, start), min(end, start+p.length)
			if from < to && !yield(span{from, run*p.length + from - start, to - from}) {
				return
			}
		}
	}
}

// windows yields all of a part's rows, at most a window at a time.
func (s shape) windows(p part) iter.Seq[span] {
	return func(yield func(span) bool) {
		for run := range p.within(0, s.rows) {
			for i := 0; i < run.count; i += s.window {
				if !yield(span{run.row + i, run.place + i, min(s.window, run.count-i)}) {
					return
				}
			}
		}
	}
}

// A region is an array of encoded points in the unfinished file, named by its first point's number.
type region int

// nowhere is the region of points that come from the plain key, or go to no region.
const nowhere region = -1

func (r region) offset(point int) int64 { return int64(int(r)+point) * pointBytes }

// regions divide the unfinished file. Only h and l are part of the finished one.
type regions struct {
	// Before the first push, l holds rows between steps.
	h, l region
	// otherL takes turns with l, so that no step overwrites the points that it reads.
	otherL region
	// rows holds the pieces' transforms. One piece needs none.
	rows, end region
}

func (s shape) regions() (r regions) {
	inTransit := s.rows
	if s.pieces == 1 {
		inTransit = 0
	}
	r.l = region(s.rows)
	r.otherL = r.l + region(max(s.variables, inTransit))
	r.rows = r.otherL + region(s.variables)
	r.end = r.rows + region(inTransit)
	return r
}

// buffers are addresses on the card.
type buffers struct {
	// pool holds a part's rows, then a window of L, then a batch's spare points.
	pool device.Ptr
	// affine and encoded each hold a window.
	affine, encoded, firstBad               device.Ptr
	coefficients, products, totals, entries device.Ptr
	// scalars holds a window of twiddles, or of the checker's scalars. scratch serves its MSMs.
	scalars, scratch device.Ptr
}

// scratchBytes is the room for the checker's MSMs.
func (s shape) scratchBytes() int { return 1<<20 + 256*s.window }

// layOut places the buffers from base on, and returns their size.
func (s shape) layOut(base device.Ptr, sys *r1cs.System) (b buffers, bytes int) {
	p := device.Packer{Next: base}
	terms, partials := s.batchTerms(), s.batchPartials()
	b.pool = p.Take((s.firstSpare() + terms + partials) * device.PoolPointBytes)
	b.affine, b.encoded, b.firstBad = p.Take(s.window*pointBytes), p.Take(s.window*pointBytes), p.Take(4)
	b.coefficients, b.products = p.Take(len(sys.Coefficients)*fr.Bytes), p.Take(terms*productBytes)
	b.totals, b.entries = p.Take((s.window+partials)*totalBytes), p.Take((s.window+terms+partials)*entryBytes)
	b.scalars, b.scratch = p.Take(device.PreparedBytes(s.window)), p.Take(s.scratchBytes())
	return b, int(p.Next - base)
}

// vram returns what a derivation needs beside the CUDA context.
func (s shape) vram(sys *r1cs.System, multiprocessors int) int {
	_, bytes := s.layOut(0, sys)
	return bytes + stackBytes*multiprocessors
}
