// Command api compares the module's exported API with a record of it, which has
// a line for each name, field and method.
//
//	go run ./scripts/api api.txt         fails on any difference
//	go run ./scripts/api -write api.txt  brings the record up to date, and lists what it lost
//
// A line that is gone breaks the programs that use it, so it takes a change of the record, which
// a reviewer sees.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/kilnzk/kiln/internal/sys/atomicfile"
)

func main() {
	write := flag.Bool("write", false, "bring the record up to date")
	flag.Parse()
	current, err := exported("./...")
	if err == nil {
		err = compare(flag.Arg(0), current, *write, os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "api:", err)
		os.Exit(1)
	}
}

func compare(path string, current []string, write bool, notes io.Writer) error {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	recorded := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
	switch gone, added := without(recorded, current), without(current, recorded); {
	case write:
		if gone != "" {
			fmt.Fprintf(notes, "Removed from %s. Those that the docs showed need an upgrade step in CHANGELOG.md:%s\n", path, gone)
		}
		return atomicfile.WriteFile(path, []byte(strings.Join(current, "\n")+"\n"))
	case gone != "":
		return fmt.Errorf("these lines of %s no longer hold; restore them, or record their removal with `make api`:%s", path, gone)
	case added != "":
		return fmt.Errorf("unexport these, or record them with `make api`:%s", added)
	}
	return nil
}

// without lists the lines of a that b lacks.
func without(a, b []string) string {
	var list strings.Builder
	for _, line := range a {
		if !slices.Contains(b, line) {
			list.WriteString("\n\t" + line)
		}
	}
	return list.String()
}
