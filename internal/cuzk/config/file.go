package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// maxFileBytes is forty times cuzk's fully commented example. It also bounds the
// nesting that the parser can meet.
const maxFileBytes = 256 << 10

// An entry is one key's value and where it was written.
type entry struct {
	key   string // section.name
	value any
	file  string // empty for an override
	line  int
}

func (e entry) String() string {
	if e.file == "" {
		return e.key
	}
	return fmt.Sprintf("%s, line %d: %s", e.file, e.line, printable(e.key))
}

// printable quotes a key that holds more than a bare key may.
func printable(key string) string {
	if quoted := fmt.Sprintf("%.80q", key); quoted != `"`+key+`"` {
		return quoted
	}
	return key
}

func readFile(path string) ([]entry, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading the config file: %w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("reading the config file: %w", err)
	}
	return parse(path, data)
}

// parse returns a document's entries in the order of their lines. A section with
// no keys is an entry whose value is an empty map.
func parse(file string, data []byte) ([]entry, error) {
	switch {
	case len(data) > maxFileBytes:
		return nil, fmt.Errorf("%s is larger than the %d KiB that a config file may have", file, maxFileBytes>>10)
	case bytes.HasPrefix(data, []byte("\xff\xfe")), bytes.HasPrefix(data, []byte("\xfe\xff")):
		return nil, fmt.Errorf("%s is in UTF-16: save it as UTF-8", file)
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var document map[string]any
	if err := toml.Unmarshal(data, &document); err != nil {
		return nil, syntaxError(file, data, err)
	}
	lines := keyLines(data)
	var entries []entry
	for name, value := range document {
		section, _ := value.(map[string]any)
		if len(section) == 0 {
			entries = append(entries, entry{name, value, file, lines[name]})
		}
		for key, value := range section {
			key = name + "." + key
			// The keys of an inline table count as being on its first line.
			entries = append(entries, entry{key, value, file, cmp.Or(lines[key], lines[name])})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(a.line-b.line, strings.Compare(a.key, b.key)) })
	return entries, nil
}

func syntaxError(file string, data []byte, err error) error {
	var decoding *toml.DecodeError
	if !errors.As(err, &decoding) {
		return fmt.Errorf("%s: %w", file, err)
	}
	number, _ := decoding.Position()
	lines := strings.Split(string(data), "\n")
	line := strings.TrimSpace(lines[min(max(number, 1), len(lines))-1])
	hint := ""
	if _, value, ok := strings.Cut(line, "="); ok && !strings.ContainsAny(value, `"'`) {
		hint = `; sizes, times and other text need straight quotes, as in "32GiB"`
	}
	return fmt.Errorf("%s, line %d: %s, in %.100q%s", file, number, strings.TrimPrefix(err.Error(), "toml: "), line, hint)
}

// keyLines returns the line on which each section, and each key in a section,
// first appears in a valid document.
func keyLines(data []byte) map[string]int {
	lines := map[string]int{}
	var parser unstable.Parser
	parser.Reset(data)
	var table []string
	for parser.NextExpression() {
		expression := parser.Expression()
		var path []string
		if expression.Kind == unstable.KeyValue {
			path = slices.Clone(table)
		}
		line := 0
		for parts := expression.Key(); parts.Next() && len(path) < 2; {
			path = append(path, string(parts.Node().Data))
			line = 1 + bytes.Count(data[:parts.Node().Raw.Offset], []byte("\n"))
		}
		if expression.Kind != unstable.KeyValue {
			table = path
		}
		for depth := range path {
			key := strings.Join(path[:depth+1], ".")
			lines[key] = cmp.Or(lines[key], line)
		}
	}
	return lines
}
