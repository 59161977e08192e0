package r1cs

import (
	"fmt"
	"strings"
)

// A Scope names a run of rows. Repeated scopes share their children.
type Scope struct {
	Name     string
	FirstRow int // counted from the start of the enclosing scope
	Rows     int
	Children []Scope
}

// Locate returns the path of the innermost scope that holds a row, such as
// "challenge[3]/label[0]", and the row's offset in it. Scopes that share a name
// and a parent are numbered from zero. Outside every scope the path is empty.
func (s *System) Locate(row int) (path string, offset int) {
	var names []string
	for scopes := s.Scopes; ; {
		name, scope := scopeAt(scopes, row)
		if scope == nil {
			return strings.Join(names, "/"), row
		}
		names = append(names, name)
		row -= scope.FirstRow
		scopes = scope.Children
	}
}

func scopeAt(siblings []Scope, row int) (name string, found *Scope) {
	number, counts := 0, make(map[string]int)
	for i := range siblings {
		scope := &siblings[i]
		if scope.FirstRow <= row && row < scope.FirstRow+scope.Rows {
			found, number = scope, counts[scope.Name]
		}
		counts[scope.Name]++
	}
	switch {
	case found == nil:
		return "", nil
	case counts[found.Name] == 1:
		return found.Name, found
	}
	return fmt.Sprintf("%s[%d]", found.Name, number), found
}
