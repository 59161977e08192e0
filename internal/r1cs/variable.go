package r1cs

import "sort"

// A Variable numbers a variable as Groth16 does: an aux index, or an input index
// plus InputFlag. ONE is input 0.
type Variable uint32

// InputFlag marks a Variable as an input.
const InputFlag Variable = 1 << 31

// IsInput reports whether v is a public input.
func (v Variable) IsInput() bool { return v&InputFlag != 0 }

// Index returns v's index among the inputs, or among the aux variables.
func (v Variable) Index() int { return int(v &^ InputFlag) }

// Row returns the terms of row i.
func (m *Matrix) Row(i int) []Term { return m.Terms[m.RowStart[i]:m.RowStart[i+1]] }

// Resolve makes a reference of the instance's block absolute, as imports are.
// One becomes input 0.
func (in *Instance) Resolve(r Ref) Ref {
	switch r.Kind() {
	case Bit:
		return r + Ref(in.FirstAux)
	case Wide:
		return r + Ref(in.FirstWide)
	case Input:
		return r + Ref(in.FirstInput)
	}
	if r == One {
		return Input
	}
	return in.Imports[r.Index()]
}

// Variable returns the variable that a reference of the instance's block names.
func (s *System) Variable(in *Instance, r Ref) Variable {
	if r.Kind() == Wide {
		return Variable(in.FirstAux) + Variable(s.Blocks[in.Block].WideAux[r.Index()])
	}
	absolute := in.Resolve(r)
	switch absolute.Kind() {
	case Input:
		return InputFlag | Variable(absolute.Index())
	case Bit:
		return Variable(absolute.Index())
	}
	slot := absolute.Index()
	owner := &s.Instances[sort.Search(len(s.Instances), func(i int) bool { return s.Instances[i].FirstWide > slot })-1]
	return s.Variable(owner, Wide|Ref(slot-owner.FirstWide))
}
