package synth

// An iteration is one run of the body of a repetition.
type iteration struct {
	index int
	// template is set while the iteration is recorded to stand for all the others.
	template *template
}

// Repeat calls body for each i below n, in a scope of the given name, as a loop would. The constraints
// are stored only once, and the iterations of an outermost Repeat are assigned in parallel. In return,
// body must
//
//   - make the same calls for every i, on the builder that it is given;
//   - use the same outside variables for every i, except through
//     [Builder.PassNum] and [Builder.PassBits];
//   - let none of its own variables out, except through [Builder.Map];
//   - be safe to run concurrently, and not rely on running for every i.
//
// [Compile] runs the first and the last iteration, and fails if they differ.
func (b *Builder) Repeat(name string, n int, body func(b *Builder, i int)) {
	b.repeat(name, n, body, nil)
}

// Map is [Builder.Repeat] for a body with a result. It returns those of all iterations.
func (b *Builder) Map(name string, n int, body func(b *Builder, i int) Num) []Num {
	results := make([]Num, max(n, 0))
	b.repeat(name, n, func(b *Builder, i int) { results[i] = body(b, i) }, results)
	return results
}

// repeat runs a body that stores the result of iteration i, if any, in results[i].
func (b *Builder) repeat(name string, n int, body func(*Builder, int), results []Num) {
	switch {
	case n < 0:
		failf("%q is repeated %d times", name, n)
	case n == 0:
	case b.rec != nil:
		(&repetition{b, name, body, results}).record(n)
	case b.iteration == nil:
		b.fillIterations(n, body)
	default:
		outer := b.iteration.index
		for i := range n {
			b.stopIfCancelled()
			b.iteration.index = i
			body(b, i)
		}
		b.iteration.index = outer
	}
}

// PassNum returns choose(i), where i is the current iteration, or pass, of the innermost
// [Builder.Repeat]. choose must only look up a variable made before that Repeat: it is also called for
// the iterations whose body is not run.
func (b *Builder) PassNum(choose func(i int) Num) Num {
	p := b.currentIteration()
	if p.template == nil {
		return choose(p.index)
	}
	bind := func(i int) []Bit { return []Bit{choose(i).operand()} }
	return Num{b.rec.placeholdersFor(p, bind)[0].ref}
}

// PassBits is [Builder.PassNum] for a list of bits.
func (b *Builder) PassBits(choose func(i int) []Bit) []Bit {
	p := b.currentIteration()
	if p.template == nil {
		return choose(p.index)
	}
	return b.rec.placeholdersFor(p, choose)
}

func (b *Builder) currentIteration() *iteration {
	if b.iteration == nil {
		failf("PassNum or PassBits was called outside Repeat")
	}
	return b.iteration
}
