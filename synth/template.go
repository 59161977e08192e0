package synth

import (
	"slices"
	"sort"

	"github.com/kilnzk/kiln/internal/r1cs"
)

// A repetition is a call of Repeat or Map that is being compiled.
type repetition struct {
	b       *Builder
	name    string
	body    func(*Builder, int)
	results []Num // nil for Repeat
}

// A template is an iteration that was recorded with placeholders, and then taken out of the circuit, to
// be copied for every iteration.
type template struct {
	start   r1cs.Position
	placed  []placement
	scope   r1cs.Scope
	result  Num
	choices []choice
	// The template's own placeholders are numbered from firstPlaceholder. Lower ones
	// belong to enclosing repetitions.
	firstPlaceholder int
	shared           map[r1cs.Ref]bool // the outside variables that every iteration uses
}

// A choice is a call of PassNum or PassBits.
type choice struct {
	choose       func(int) []Bit
	placeholders []Bit
}

// A closedRange is a finished repetition, or iteration. Of its variables, only the results may be used later.
type closedRange struct {
	start, end r1cs.Position
	results    map[r1cs.Ref]bool
}

func (rep *repetition) record(n int) {
	r := rep.b.rec
	r.cut()
	t := rep.recordTemplate(0)
	if n > 1 && !t.equal(rep.recordTemplate(n-1)) {
		failf("iterations 0 and %d of %q differ; choose each iteration's outside variables with PassNum or PassBits", n-1, rep.name)
	}
	starts := []r1cs.Position{r.at}
	for i := range n {
		if bound, ok := t.bind(r, i); ok {
			rep.copyTemplate(t, i, bound)
		} else {
			r.scopes.add(rep.recordIteration(&iteration{index: i}), starts[i].Row)
		}
		starts = append(starts, r.at)
	}
	if rep.b.iteration == nil {
		r.repeats = append(r.repeats, starts)
	}
	closed := closedRange{starts[0], starts[n], make(map[r1cs.Ref]bool)}
	for _, result := range rep.results {
		closed.results[result.ref] = true
	}
	r.closed = append(r.closed, closed)
}

func (rep *repetition) recordIteration(p *iteration) r1cs.Scope {
	r := rep.b.rec
	r.scopes.begin(rep.name, r.at.Row)
	depth, closed := len(r.scopes), len(r.closed)
	rep.runBody(p)
	if len(r.scopes) != depth {
		failf("Begin and End do not match in %q", rep.name)
	}
	r.cut()
	if rep.results != nil {
		result := rep.results[p.index].ref
		if result.Kind() == r1cs.Bit {
			failf("%q returns a Num that was never allocated", rep.name)
		}
		r.mustBeVisible(result)
	}
	r.closed = r.closed[:closed]
	return r.scopes.pop(r.at.Row)
}

// runBody gives the body a builder of its own. Building on the outer one would be a
// data race while assigning, so meanwhile that one records into a decoy, which shows
// whether it was used.
func (rep *repetition) runBody(p *iteration) {
	r, decoy := rep.b.rec, newRecorder()
	rep.b.rec = decoy
	defer func() {
		rep.b.rec = r
		if decoy.at != origin() {
			failf("%q uses the outer builder; use the one that its body is given", rep.name)
		}
	}()
	rep.body(&Builder{rec: r, iteration: p}, p.index)
}

func (rep *repetition) recordTemplate(i int) *template {
	r := rep.b.rec
	t := &template{start: r.at, firstPlaceholder: r.placeholders, shared: make(map[r1cs.Ref]bool)}
	placed := len(r.placed)
	t.scope = rep.recordIteration(&iteration{index: i, template: t})
	t.placed = slices.Clone(r.placed[placed:])
	if rep.results != nil {
		t.result = rep.results[i]
	}
	r.placed, r.placeholders = r.placed[:placed], t.firstPlaceholder
	r.moveTo(t.start)
	for _, p := range t.placed {
		for _, ref := range p.imports {
			if !t.owns(ref) {
				t.shared[ref] = true
			}
		}
	}
	return t
}

// copyTemplate places iteration i, whose placeholders stand for the bound variables.
func (rep *repetition) copyTemplate(t *template, i int, bound []r1cs.Ref) {
	r := rep.b.rec
	shift := minus(r.at, t.start)
	move := func(ref r1cs.Ref) r1cs.Ref {
		switch {
		case !t.owns(ref):
			return ref
		case ref.Kind() == r1cs.Import:
			return bound[ref.Index()-t.firstPlaceholder]
		}
		return ref + r1cs.Ref(count(shift, ref.Kind()))
	}
	r.scopes.add(t.scope, r.at.Row)
	for _, p := range t.placed {
		imports := make([]r1cs.Ref, len(p.imports))
		for j, ref := range p.imports {
			imports[j] = move(ref)
		}
		r.place(p.block, imports)
	}
	if rep.results != nil {
		rep.results[i] = Num{move(t.result.ref)}
	}
}

// owns reports whether ref is one of the template's variables or placeholders.
func (t *template) owns(ref r1cs.Ref) bool {
	if ref.Kind() == r1cs.Import {
		return ref.Index() >= t.firstPlaceholder
	}
	return ref.Index() >= count(t.start, ref.Kind())
}

func (t *template) equal(other *template) bool {
	return t.result == other.result && slices.EqualFunc(t.placed, other.placed, func(x, y placement) bool {
		return x.block == y.block && slices.Equal(x.imports, y.imports)
	})
}

// bind returns the variables of iteration i, one for each placeholder. It fails if they would change the
// constraints: when other bits are constant or negated, or when a variable comes twice, so that terms
// would merge.
func (t *template) bind(r *recorder, i int) (bound []r1cs.Ref, ok bool) {
	seen := make(map[r1cs.Ref]bool)
	for _, c := range t.choices {
		chosen := c.choose(i)
		if len(chosen) != len(c.placeholders) {
			return nil, false
		}
		for j, bit := range chosen {
			if bit.shape() != c.placeholders[j].shape() {
				return nil, false
			}
			if bit.isConstant() {
				continue
			}
			if t.owns(bit.ref) {
				failf("PassNum and PassBits must choose variables from before their Repeat")
			}
			if seen[bit.ref] || t.shared[bit.ref] {
				return nil, false
			}
			r.mustBeAllocated(bit)
			seen[bit.ref] = true
			bound = append(bound, bit.ref)
		}
	}
	return bound, true
}

// placeholdersFor returns the bits that p chooses, with each variable replaced.
func (r *recorder) placeholdersFor(p *iteration, choose func(int) []Bit) []Bit {
	bits := slices.Clone(choose(p.index))
	for i := range bits {
		if !bits[i].isConstant() {
			bits[i].ref = r1cs.Import | r1cs.Ref(r.placeholders)
			r.placeholders++
		}
	}
	p.template.choices = append(p.template.choices, choice{choose, slices.Clone(bits)})
	return bits
}

// mustBeVisible refuses a variable that has escaped from an iteration. It would name one of the first
// iteration while compiling, and another while assigning.
func (r *recorder) mustBeVisible(ref r1cs.Ref) {
	kind, index := ref.Kind(), ref.Index()
	if kind == r1cs.Import {
		if index >= r.placeholders {
			failEscaped()
		}
		return
	}
	i := sort.Search(len(r.closed), func(i int) bool { return index < count(r.closed[i].end, kind) })
	if i < len(r.closed) && index >= count(r.closed[i].start, kind) && !r.closed[i].results[ref] {
		failEscaped()
	}
}

func failEscaped() {
	failf("a variable of an iteration of Repeat is used outside it; return it with Map")
}
