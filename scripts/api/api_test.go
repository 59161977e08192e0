package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDescribeListsWhatUsersCanDependOn(t *testing.T) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "p.go", `package p
		const Size = 3
		var ErrX error
		type T struct { Open []int; private int }
		func (T) Value() {}
		func (*T) Pointer(name string, rest ...int) (n int, err error) { return }
		func (*T) hidden() {}
		func hidden() {}`, 0)
	require.NoError(t, err)
	pkg, err := new(types.Config).Check("p", files, []*ast.File{file}, nil)
	require.NoError(t, err)
	require.ElementsMatch(t, []string{
		"p: const Size untyped int = 3",
		"p: var ErrX error",
		"p: type T struct",
		"p: field T.Open []int",
		"p: method T.Value()",
		"p: method (*T).Pointer(string, ...int) (int, error)",
	}, describe(pkg))
}

func TestEveryChangeMustBeRecorded(t *testing.T) {
	path := filepath.Join(t.TempDir(), "api.txt")
	var notes strings.Builder
	require.NoError(t, compare(path, []string{"a"}, true, &notes))
	require.NoError(t, compare(path, []string{"a"}, false, &notes))
	require.ErrorContains(t, compare(path, []string{"a", "b"}, false, &notes), "record them with `make api`:\n\tb")
	require.NoError(t, compare(path, []string{"a", "b"}, true, &notes))
	require.Empty(t, notes.String())

	require.ErrorContains(t, compare(path, []string{"b"}, false, &notes), "removal with `make api`:\n\ta")
	require.NoError(t, compare(path, []string{"b"}, true, &notes))
	require.Contains(t, notes.String(), "CHANGELOG.md:\n\ta\n")
	require.NoError(t, compare(path, []string{"b"}, false, &notes))
}
