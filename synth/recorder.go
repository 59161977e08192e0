package synth

import (
	"cmp"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/r1cs"
)

// maxCount bounds rows and variables: it is what the index of an r1cs.Ref holds.
const maxCount = 1<<30 - 1

// A recorder gathers constraints into blocks.
//
// Until finish, a variable is an absolute r1cs.Ref with two differences: a Wide counts from the first
// wide aux variable, since the number of inputs is not yet known, and an Import is a placeholder for a
// variable that differs between the iterations of a repetition.
type recorder struct {
	at r1cs.Position

	open        r1cs.Block
	openStart   r1cs.Position
	openImports []r1cs.Ref
	importRefs  map[r1cs.Ref]r1cs.Ref // the inverse of openImports

	placed       []placement
	blocks       []r1cs.Block
	blocksBySize map[blockKey][]int

	coefficients     []fr.Element
	coefficientIndex map[fr.Element]uint32

	scopes       scopeStack
	repeats      [][]r1cs.Position
	closed       []closedRange
	placeholders int

	compressions map[compressionShape]*compression
	poseidons    map[poseidonKind][]Sum
	scratch      []rankedTerm
}

// A placement is an instance of a block while its references can still change.
type placement struct {
	block   int
	start   r1cs.Position
	imports []r1cs.Ref
}

type blockKey struct {
	size    r1cs.Position
	imports int
}

type rankedTerm struct {
	rank        uint64 // one for each variable, and close to the digest's order
	ref         r1cs.Ref
	coefficient fr.Element
}

func newRecorder() *recorder {
	r := &recorder{
		importRefs:       make(map[r1cs.Ref]r1cs.Ref),
		blocksBySize:     make(map[blockKey][]int),
		coefficients:     []fr.Element{fr.One()},
		coefficientIndex: make(map[fr.Element]uint32),
		scopes:           scopeStack{{}},
		compressions:     make(map[compressionShape]*compression),
		poseidons:        make(map[poseidonKind][]Sum),
	}
	r.moveTo(origin())
	return r
}

func (r *recorder) newBit() r1cs.Ref {
	r.at.Aux++
	return r1cs.Bit | r1cs.Ref(r.at.Aux-1)
}

func (r *recorder) newInput() r1cs.Ref {
	r.at.Input++
	return r1cs.Input | r1cs.Ref(r.at.Input-1)
}

func (r *recorder) newWide() r1cs.Ref {
	r.open.WideAux = append(r.open.WideAux, uint32(r.at.Aux-r.openStart.Aux))
	r.at.Aux++
	r.at.Wide++
	return r1cs.Wide | r1cs.Ref(r.at.Wide-1)
}

func (r *recorder) enforce(a, b, c Sum) {
	r.appendRow(&r.open.Matrices[r1cs.A], a)
	r.appendRow(&r.open.Matrices[r1cs.B], b)
	r.appendRow(&r.open.Matrices[r1cs.C], c)
	r.at.Row++
}

// appendRow merges like terms, and drops those that come to zero.
func (r *recorder) appendRow(m *r1cs.Matrix, sum Sum) {
	var constant fr.Element
	terms := append(r.scratch[:0], rankedTerm{ref: r1cs.One})
	for i := range sum {
		of, coefficient := sum[i].of, sum[i].coefficient
		if of.flags&negated != 0 {
			constant.Add(&constant, &coefficient)
			coefficient.Neg(&coefficient)
		}
		if of.flags&variable != 0 {
			ref, rank := r.localize(of)
			terms = append(terms, rankedTerm{rank, ref, coefficient})
		}
	}
	terms[0].coefficient = constant
	slices.SortFunc(terms, func(x, y rankedTerm) int { return cmp.Compare(x.rank, y.rank) })
	for i := range terms {
		term := &terms[i]
		if i+1 < len(terms) && terms[i+1].ref == term.ref {
			terms[i+1].coefficient.Add(&terms[i+1].coefficient, &term.coefficient)
		} else if !term.coefficient.IsZero() {
			m.Terms = append(m.Terms, r1cs.Term{Ref: term.ref, Coefficient: r.intern(&term.coefficient)})
		}
	}
	if len(m.Terms) > maxCount {
		failf("a block has more than %d terms; use Repeat", maxCount)
	}
	m.RowStart = append(m.RowStart, uint32(len(m.Terms)))
	r.scratch = terms
}

// localize returns the open block's reference to a variable, and its rank.
func (r *recorder) localize(of Bit) (r1cs.Ref, uint64) {
	const importedAux, ownAux = 1 << 32, 2 << 32
	r.mustBeAllocated(of)
	ref, kind := of.ref, of.ref.Kind()
	offset := ref.Index() - count(r.openStart, kind)
	switch {
	case kind == r1cs.Import || offset < 0:
		if kind == r1cs.Input {
			return r.importRef(ref), uint64(ref.Index())
		}
		return r.importRef(ref), importedAux | uint64(ref)
	case kind == r1cs.Input:
		return kind | r1cs.Ref(offset), uint64(ref.Index())
	case kind == r1cs.Wide:
		return kind | r1cs.Ref(offset), ownAux | uint64(r.open.WideAux[offset])
	}
	return kind | r1cs.Ref(offset), ownAux | uint64(offset)
}

func (r *recorder) mustBeAllocated(of Bit) {
	switch kind := of.ref.Kind(); {
	case of.flags&number != 0 && kind == r1cs.Bit:
		failf("a Num was never allocated; if it comes from an iteration of Repeat, return it with Map")
	case kind != r1cs.Import && of.ref.Index() >= count(r.at, kind):
		failf("a variable comes from another circuit, or from another iteration of Repeat")
	}
}

func (r *recorder) importRef(ref r1cs.Ref) r1cs.Ref {
	local, ok := r.importRefs[ref]
	if !ok {
		local = r1cs.Import | r1cs.Ref(len(r.openImports))
		r.importRefs[ref] = local
		r.openImports = append(r.openImports, ref)
	}
	return local
}

func (r *recorder) intern(c *fr.Element) uint32 {
	if c.IsOne() {
		return 0
	}
	index, ok := r.coefficientIndex[*c]
	if !ok {
		index = uint32(len(r.coefficients))
		r.coefficientIndex[*c] = index
		r.coefficients = append(r.coefficients, *c)
	}
	return index
}

// moveTo opens an empty block at p.
func (r *recorder) moveTo(p r1cs.Position) {
	if max(p.Row+p.Input, p.Aux+p.Input) > maxCount {
		failf("the circuit has more than %d constraints or variables", maxCount)
	}
	r.at, r.openStart = p, p
	r.open.WideAux, r.openImports = r.open.WideAux[:0], r.openImports[:0]
	clear(r.importRefs)
	for i := range r.open.Matrices {
		m := &r.open.Matrices[i]
		m.RowStart, m.Terms = append(m.RowStart[:0], 0), m.Terms[:0]
	}
}

// cut ends the open block, and places it unless it is empty.
func (r *recorder) cut() {
	if size := minus(r.at, r.openStart); size != (r1cs.Position{}) {
		r.open.Rows, r.open.Inputs, r.open.Aux = size.Row, size.Input, size.Aux
		r.place(r.internOpenBlock(), slices.Clone(r.openImports))
	}
}

// place puts an instance of a block where the open one starts.
func (r *recorder) place(block int, imports []r1cs.Ref) {
	for _, ref := range imports {
		r.mustBeVisible(ref)
	}
	r.placed = append(r.placed, placement{block, r.openStart, imports})
	r.moveTo(plus(r.openStart, sizeOf(&r.blocks[block])))
}

// internOpenBlock returns the index of a block that equals the open one.
func (r *recorder) internOpenBlock() int {
	key := blockKey{sizeOf(&r.open), len(r.openImports)}
	for _, index := range r.blocksBySize[key] {
		if equalBlocks(&r.blocks[index], &r.open) {
			return index
		}
	}
	block := r.open
	block.WideAux = slices.Clone(block.WideAux)
	for i, m := range block.Matrices {
		block.Matrices[i] = r1cs.Matrix{RowStart: slices.Clone(m.RowStart), Terms: slices.Clone(m.Terms)}
	}
	r.blocksBySize[key] = append(r.blocksBySize[key], len(r.blocks))
	r.blocks = append(r.blocks, block)
	return len(r.blocks) - 1
}

func equalBlocks(x, y *r1cs.Block) bool {
	return slices.Equal(x.WideAux, y.WideAux) && slices.EqualFunc(x.Matrices[:], y.Matrices[:], func(x, y r1cs.Matrix) bool {
		return slices.Equal(x.RowStart, y.RowStart) && slices.Equal(x.Terms, y.Terms)
	})
}

// finish appends Groth16's row for each input, and returns the system.
func (r *recorder) finish() *r1cs.System {
	scopes := r.scopes.finish()
	r.cut()
	r.closed = nil
	r.enforce(Sum{One()}, nil, nil)
	for i := 1; i < r.at.Input; i++ {
		r.enforce(Sum{Num{r1cs.Input | r1cs.Ref(i)}.Term()}, nil, nil)
	}
	r.cut()

	s := &r1cs.System{
		Coefficients: r.coefficients, Scopes: scopes, Repeats: r.repeats,
		Rows: r.at.Row, Inputs: r.at.Input, Aux: r.at.Aux, WideAux: r.at.Wide,
	}
	kept := make(map[int]int) // leaves out blocks that were recorded but never placed
	for _, p := range r.placed {
		if _, ok := kept[p.block]; !ok {
			kept[p.block] = len(s.Blocks)
			s.Blocks = append(s.Blocks, r.blocks[p.block])
		}
		for i, ref := range p.imports {
			if ref.Kind() == r1cs.Wide {
				p.imports[i] += r1cs.Ref(s.Inputs)
			}
		}
		s.Instances = append(s.Instances, r1cs.Instance{
			Block: kept[p.block], Imports: p.imports,
			FirstRow: p.start.Row, FirstInput: p.start.Input, FirstAux: p.start.Aux, FirstWide: s.Inputs + p.start.Wide,
		})
	}
	s.SetDensities()
	return s
}
