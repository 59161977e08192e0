package gpu

import (
	"math/bits"
	"slices"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/r1cs"
)

// hQuery is the index of the query whose scalars are the quotient's.
const hQuery = 0

// A density says which of a witness's variables have a point in a query other than H, and to which
// of its two arrays each belongs. The leading scalars are wide, and the circuit's private variables
// follow them.
type density struct {
	*frontend.Query
	scalars, private int
	isWide           r1cs.Bitmap // of the private variables
}

func densityOf(spec *frontend.KeySpec, query int) density {
	d := density{Query: &spec.Queries[query], scalars: spec.Scalars}
	if sys := backend.SystemOf(spec); sys != nil {
		d.private, d.isWide = sys.Aux, sys.IsWide
	}
	return d
}

// firstWithSameDensity returns the first query that has points for the same variables as the given one.
func firstWithSameDensity(spec *frontend.KeySpec, query int) int {
	q := spec.Queries[query]
	return 1 + slices.IndexFunc(spec.Queries[1:], func(other frontend.Query) bool {
		return slices.Equal(q.HasPoint, other.HasPoint) && slices.Equal(q.PrivateHasPoint, other.PrivateHasPoint)
	})
}

// wordOf returns word i of a bitmap of n bits, which are all set if it is nil.
func wordOf(bitmap []uint64, n, i int) uint64 {
	if bitmap == nil {
		return 1<<min(64, n-64*i) - 1
	}
	return bitmap[i]
}

// eachWord tells visit, for every 64 variables, which have a point and which are wide.
func (d density) eachWord(visit func(hasPoint, isWide uint64)) {
	for i := range (d.scalars + 63) / 64 {
		visit(wordOf(d.HasPoint, d.scalars, i), wordOf(nil, d.scalars, i))
	}
	for i, isWide := range d.isWide {
		visit(wordOf(d.PrivateHasPoint, d.private, i), isWide)
	}
}

// counts returns the sizes of the two arrays.
func (d density) counts() (wide, bit int) {
	d.eachWord(func(hasPoint, isWide uint64) {
		wide, bit = wide+bits.OnesCount64(hasPoint&isWide), bit+bits.OnesCount64(hasPoint&^isWide)
	})
	return wide, bit
}

// widestChunk returns the most bytes of a witness's bits that any `chunk` adjacent points of bit variables
// lie among, from a multiple of chunk on.
func (d density) widestChunk(chunk int) (bytes int) {
	first, inChunk := 0, 0
	for i, isWide := range d.isWide {
		count := bits.OnesCount64(wordOf(d.PrivateHasPoint, d.private, i) &^ isWide)
		if count == 0 {
			continue
		}
		if inChunk == 0 {
			first = i
		}
		bytes = max(bytes, 8*(i+1-first))
		if inChunk += count; inChunk >= chunk {
			first, inChunk = i, inChunk%chunk
		}
	}
	return bytes
}

// widePoints selects, among the query's points, those of wide variables.
func (d density) widePoints() selection {
	var w bitWriter
	d.eachWord(func(hasPoint, isWide uint64) { w.extract(isWide, hasPoint) })
	return w.selection()
}

// wideScalars selects, among a witness's wide values, those that have a point.
func (d density) wideScalars() selection {
	var w bitWriter
	d.eachWord(w.extract)
	return w.selection()
}

// bitScalars selects, among the private variables, the bits that have a point.
func (d density) bitScalars() selection {
	return newSelection(d.private, func(i int) uint64 { return wordOf(d.PrivateHasPoint, d.private, i) &^ d.isWide[i] })
}
