package main

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// commandsOwn is outside internal/, but takes kiln's internal types and serves only its command.
const commandsOwn = "github.com/kilnzk/kiln/bench"

// exported describes what other modules can use of the packages that match pattern.
func exported(pattern string) ([]string, error) {
	list := exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}}\t{{.Export}}\t{{.Name}}\t{{.DepOnly}}", pattern)
	list.Stderr = os.Stderr
	output, err := list.Output()
	if err != nil {
		return nil, err
	}
	archives := map[string]string{}
	imports := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(archives[path])
	})
	var lines []string
	for line := range strings.Lines(string(output)) {
		f := strings.Split(strings.TrimSpace(line), "\t")
		path, archive, name, isDependency := f[0], f[1], f[2], f[3] == "true"
		archives[path] = archive
		if isDependency || archive == "" || name == "main" || path == commandsOwn || strings.Contains(path+"/", "/internal/") {
			continue
		}
		pkg, err := imports.Import(path)
		if err != nil {
			return nil, err
		}
		lines = append(lines, describe(pkg)...)
	}
	slices.Sort(lines)
	return lines, nil
}

// A description collects one package's lines.
type description struct {
	pkg   *types.Package
	lines []string
}

func describe(pkg *types.Package) []string {
	d := description{pkg: pkg}
	for _, name := range pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			d.add("const %s %s = %s", name, d.name(object.Type()), object.Val().ExactString())
		case *types.Var:
			d.add("var %s %s", name, d.name(object.Type()))
		case *types.Func:
			d.add("func %s%s", name, d.signature(object))
		case *types.TypeName:
			d.addType(name, object.Type())
		}
	}
	return d.lines
}

func (d *description) add(format string, args ...any) {
	d.lines = append(d.lines, d.pkg.Name()+": "+fmt.Sprintf(format, args...))
}

// addType gives a struct a line for each field, since one may be added, and an
// interface a single line, since a method may not.
func (d *description) addType(name string, t types.Type) {
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		d.add("type %s struct", name)
		for field := range underlying.Fields() {
			if field.Exported() {
				d.add("field %s.%s %s", name, field.Name(), d.name(field.Type()))
			}
		}
	default:
		d.add("type %s %s", name, d.name(underlying))
	}
	onValue := types.NewMethodSet(t)
	for method := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		f, receiver := method.Obj().(*types.Func), "(*"+name+")"
		if onValue.Lookup(f.Pkg(), f.Name()) != nil {
			receiver = name
		}
		if f.Exported() {
			d.add("method %s.%s%s", receiver, f.Name(), d.signature(f))
		}
	}
}

// signature leaves out the parameters' names, which are free to change.
func (d *description) signature(f *types.Func) string {
	unnamed := func(tuple *types.Tuple) string {
		var names []string
		for v := range tuple.Variables() {
			names = append(names, d.name(v.Type()))
		}
		if last := len(names) - 1; tuple == f.Signature().Params() && f.Signature().Variadic() {
			names[last] = "..." + strings.TrimPrefix(names[last], "[]")
		}
		return strings.Join(names, ", ")
	}
	text := "(" + unnamed(f.Signature().Params()) + ")"
	for parameter := range f.Signature().TypeParams().TypeParams() {
		text = fmt.Sprintf("%s where %s %s", text, parameter, d.name(parameter.Constraint()))
	}
	if results := unnamed(f.Signature().Results()); results != "" {
		text += " (" + results + ")"
	}
	return text
}

func (d *description) name(t types.Type) string {
	return types.TypeString(t, func(other *types.Package) string {
		if other == d.pkg {
			return ""
		}
		return other.Name()
	})
}
