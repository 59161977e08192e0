package synth

import "github.com/kilnzk/kiln/internal/r1cs"

// A scopeStack holds the open scopes, above one for the whole circuit. The FirstRow
// of an open scope is absolute.
type scopeStack []r1cs.Scope

func (s *scopeStack) begin(name string, row int) {
	*s = append(*s, r1cs.Scope{Name: name, FirstRow: row})
}

func (s *scopeStack) end(row int) {
	scope := s.pop(row)
	s.add(scope, scope.FirstRow)
}

// pop closes the innermost scope without adding it to its parent.
func (s *scopeStack) pop(row int) r1cs.Scope {
	last := len(*s) - 1
	if last == 0 {
		failf("End was called without Begin")
	}
	scope := (*s)[last]
	*s = (*s)[:last]
	scope.Rows = row - scope.FirstRow
	return scope
}

// add makes a closed scope that starts at row a child of the innermost open one.
func (s *scopeStack) add(scope r1cs.Scope, row int) {
	parent := &(*s)[len(*s)-1]
	scope.FirstRow = row - parent.FirstRow
	parent.Children = append(parent.Children, scope)
}

func (s *scopeStack) finish() []r1cs.Scope {
	if last := len(*s) - 1; last > 0 {
		failf("scope %q has no End", (*s)[last].Name)
	}
	return (*s)[0].Children
}
