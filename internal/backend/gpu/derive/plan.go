package derive

import (
	"iter"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/r1cs"
)

// A batch adds some terms of a matrix to a window of L, in the kernels' layouts. Terms whose
// coefficient is not 1 or -1 are first multiplied into spare points of the pool.
type batch struct {
	products []product
	entries  []uint32
	rounds   [][]total // each reads what those before it wrote
}

type (
	product struct{ point, coefficient uint32 }
	total   struct{ dst, first, end uint32 }
)

const (
	productBytes, totalBytes, entryBytes = 8, 12, 4

	subtract = 1 << 31 // in an entry
	// longestTotal bounds one thread's sum. Longer columns, such as ONE's, are summed in
	// rounds of partial sums.
	longestTotal = 32
)

// firstSpare is the pool's first point after the rows and the window.
func (s shape) firstSpare() int { return s.poolRows() + s.window }

// batchTerms bounds the terms of a batch, and so its products.
func (s shape) batchTerms() int { return 3 * s.window }

// batchPartials bounds the partial sums of a batch. A round leaves at most two for every
// longestTotal entries, so all rounds together leave fewer than four.
func (s shape) batchPartials() int { return 4 * (s.batchTerms() + s.window) / longestTotal }

// A numbering maps the variables of one instance to their indexes in L'.
type numbering struct {
	firstInput, firstAux int
	wideAux              []uint32
	imports              []int // and then ONE
}

func newNumbering(sys *r1cs.System, in *r1cs.Instance) *numbering {
	n := &numbering{in.FirstInput, sys.Inputs + in.FirstAux, sys.Blocks[in.Block].WideAux, make([]int, len(in.Imports)+1)}
	for i := range in.Imports {
		v := sys.Variable(in, r1cs.Import|r1cs.Ref(i))
		if n.imports[i] = v.Index(); !v.IsInput() {
			n.imports[i] += sys.Inputs
		}
	}
	return n
}

func (n *numbering) of(ref r1cs.Ref) int {
	switch i := ref.Index(); ref.Kind() {
	case r1cs.Bit:
		return n.firstAux + i
	case r1cs.Wide:
		return n.firstAux + int(n.wideAux[i])
	case r1cs.Input:
		return n.firstInput + i
	default: // ONE has the kind of an import, and the largest index
		return n.imports[min(i, len(n.imports)-1)]
	}
}

// A planner turns a matrix into batches, for one window at a time.
type planner struct {
	shape
	sys      *r1cs.System
	matrix   int
	minusOne uint32 // its number among the coefficients, if it has one
	// users lists, for each window, the instances whose rows may mention its variables.
	users [][]*r1cs.Instance

	// The batch at hand: its products, and its terms in the order of their rows.
	products []product
	terms    []term
}

// A term is an entry for the variable at some offset in the window.
type term struct{ offset, entry uint32 }

func newPlanner(sys *r1cs.System, matrix int, s shape) *planner {
	p := &planner{shape: s, sys: sys, matrix: matrix, users: make([][]*r1cs.Instance, (s.variables+s.window-1)/s.window)}
	var minusOne fr.Element
	minusOne.SetInt64(-1)
	p.minusOne = uint32(slices.Index(sys.Coefficients, minusOne))

	borrowed := make([][]r1cs.Ref, len(sys.Blocks))
	for i := range sys.Blocks {
		for _, t := range sys.Blocks[i].Matrices[matrix].Terms {
			if t.Ref.Kind() == r1cs.Import {
				borrowed[i] = append(borrowed[i], t.Ref)
			}
		}
		slices.Sort(borrowed[i])
		borrowed[i] = slices.Compact(borrowed[i])
	}
	for i := range sys.Instances {
		in := &sys.Instances[i]
		block, numbers := &sys.Blocks[in.Block], newNumbering(sys, in)
		p.note(in, numbers.firstInput, block.Inputs)
		p.note(in, numbers.firstAux, block.Aux)
		for _, ref := range borrowed[in.Block] {
			p.note(in, numbers.of(ref), 1)
		}
	}
	return p
}

// note adds the latest instance to users, for each window that a range of variables
// touches.
func (p *planner) note(in *r1cs.Instance, first, count int) {
	for w := first / p.window; count > 0 && w <= (first+count-1)/p.window; w++ {
		if n := len(p.users[w]); n == 0 || p.users[w][n-1] != in {
			p.users[w] = append(p.users[w], in)
		}
	}
}

// rowsOf yields an instance's rows in a tile, for each its number in the block and its place in the pool.
func (p *planner) rowsOf(in *r1cs.Instance, tile part) iter.Seq2[int, int] {
	return func(yield func(row, place int) bool) {
		for run := range tile.within(in.FirstRow, in.FirstRow+p.sys.Blocks[in.Block].Rows) {
			for i := range run.count {
				if !yield(run.row+i-in.FirstRow, run.place+i) {
					return
				}
			}
		}
	}
}

// tilesOf returns the tiles whose rows may mention the window that starts at the given variable. It
// returns at least one, since a window that none mentions must be copied all the same.
func (p *planner) tilesOf(first int) (tiles []int) {
	for i := range p.pieces {
		inTile := func(in *r1cs.Instance) bool {
			for range p.rowsOf(in, p.tile(i)) {
				return true
			}
			return false
		}
		if slices.ContainsFunc(p.users[first/p.window], inTile) {
			tiles = append(tiles, i)
		}
	}
	if tiles == nil {
		return []int{0}
	}
	return tiles
}

// plan returns a tile's batches for the window that starts at the given variable.
func (p *planner) plan(first int, tile part) (batches []*batch) {
	for _, in := range p.users[first/p.window] {
		block, numbers := &p.sys.Blocks[in.Block], newNumbering(p.sys, in)
		for row, place := range p.rowsOf(in, tile) {
			for _, t := range block.Matrices[p.matrix].Row(row) {
				offset := numbers.of(t.Ref) - first
				if offset < 0 || offset >= p.window {
					continue
				}
				p.terms = append(p.terms, term{uint32(offset), p.entry(uint32(place), t.Coefficient)})
				if len(p.terms) == p.batchTerms() {
					batches = append(batches, p.flush())
				}
			}
		}
	}
	if len(p.terms) > 0 {
		batches = append(batches, p.flush())
	}
	return batches
}

// entry returns the entry for a point of the pool times a coefficient.
func (p *planner) entry(place, coefficient uint32) uint32 {
	switch coefficient {
	case 0:
		return place
	case p.minusOne:
		return place | subtract
	}
	p.products = append(p.products, product{place, coefficient})
	return uint32(p.firstSpare() + len(p.products) - 1)
}

// flush sorts the terms into a total for each variable, which begins with the variable's
// own point.
func (p *planner) flush() *batch {
	b := &batch{products: p.products, entries: make([]uint32, 0, len(p.terms)+p.window)}
	next := make([]uint32, p.window) // the count of a variable's terms, then the place for one
	for _, t := range p.terms {
		next[t.offset]++
	}
	totals := make([]total, 0, p.window)
	for offset, count := range next {
		if count > 0 {
			own, first := uint32(p.poolRows()+offset), uint32(len(b.entries))
			b.entries = append(b.entries, own)[:first+1+count]
			totals, next[offset] = append(totals, total{own, first, first + 1 + count}), first+1
		}
	}
	for _, t := range p.terms {
		b.entries[next[t.offset]] = t.entry
		next[t.offset]++
	}
	b.schedule(totals, uint32(p.firstSpare()+len(p.products)))
	p.products, p.terms = nil, p.terms[:0]
	return b
}

// schedule puts totals into rounds. A long one becomes partial sums, in the points from
// spare on, and a total of those in the next round.
func (b *batch) schedule(totals []total, spare uint32) {
	for len(totals) > 0 {
		now := make([]total, 0, len(totals))
		var later []total
		for _, t := range totals {
			if t.end-t.first <= longestTotal {
				now = append(now, t)
				continue
			}
			partials := uint32(len(b.entries))
			for first := t.first; first < t.end; first += longestTotal {
				now = append(now, total{spare, first, min(first+longestTotal, t.end)})
				b.entries = append(b.entries, spare)
				spare++
			}
			later = append(later, total{t.dst, partials, uint32(len(b.entries))})
		}
		b.rounds, totals = append(b.rounds, now), later
	}
}
