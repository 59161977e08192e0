// Command api compares the module's exported API with a record of it, which has
// a line for each name, field and method.
//
//	go run ./scripts/api api.txt         fails on any difference
//	go run ./scripts/api -write api.txt  records additions
//
// Either fails if a recorded line is gone, since that breaks users' programs.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/kilnzk/kiln/internal/sys/atomicfile"
)

func main() {
	write := flag.Bool("write", false, "record additions")
	flag.Parse()
	current, err := exported("./...")
	if err == nil {
		err = compare(flag.Arg(0), current, *write)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "api:", err)
		os.Exit(1)
	}
}

func compare(path string, current []string, write bool) error {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	recorded := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
	if gone := without(recorded, current); gone != "" {
		return fmt.Errorf("incompatible change; these lines of %s no longer hold:%s", path, gone)
	}
	if write {
		return atomicfile.WriteFile(path, []byte(strings.Join(current, "\n")+"\n"))
	}
	if added := without(current, recorded); added != "" {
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
