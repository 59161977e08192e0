package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/kilnzk/kiln/internal/sys/infile"
)

// maxFileBytes is forty times cuzk's fully commented example. It also bounds the
// nesting that the parser can meet.
const maxFileBytes = 256 << 10

// An entry is one key's value and where it was written.
type entry struct {
	key   string // section.name
	value any    // nil for an unknown key in a file
	file  string // empty for an override
	line  int
}

// unknownSection is the value of an entry for the header of an unknown section.
type unknownSection struct{}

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

// Read returns a config file's text for Parse, which is empty if path is.
func Read(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	data, err := infile.ReadSmall(path, maxFileBytes+1)
	if err != nil {
		return nil, fmt.Errorf("reading the config file: %w", err)
	}
	return data, nil
}

// parse returns a file's entries in the order of their lines.
func parse(file string, data []byte) ([]entry, error) {
	switch {
	case len(data) > maxFileBytes:
		return nil, fmt.Errorf("%s is larger than the %d KiB that a config file may have", file, maxFileBytes>>10)
	case bytes.HasPrefix(data, []byte("\xff\xfe")), bytes.HasPrefix(data, []byte("\xfe\xff")):
		return nil, fmt.Errorf("%s is in UTF-16: save it as UTF-8", file)
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	entries, err := decode(file, data)
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(a.line-b.line, strings.Compare(a.key, b.key)) })
	return entries, err
}

// decode reads data strictly into a document, and returns its keys, known or not.
func decode(file string, data []byte) ([]entry, error) {
	keys, err := findKeys(data)
	if err != nil {
		return nil, fmt.Errorf("%s, %w", file, err)
	}
	var top map[string]any
	if err := toml.Unmarshal(data, &top); err != nil {
		return nil, syntaxError(file, data, err)
	}
	var d document
	var entries []entry
	err = toml.NewDecoder(bytes.NewReader(data)).DisallowUnknownFields().Decode(&d)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		for _, e := range unknown.Errors {
			number, line := sourceLine(data, &e)
			found := entry{key: strings.Join(e.Key(), "."), file: file, line: number}
			if strings.HasPrefix(line, "[") {
				found.value = unknownSection{}
			} else {
				found.value = top[found.key] // "daemon.listen" in quotes is one key to TOML
			}
			entries = append(entries, found)
		}
	} else if mismatch, ok := errors.AsType[*toml.DecodeError](err); ok {
		// The syntax is valid and a key's field takes any value, so a section has the wrong type.
		number, line := sourceLine(data, mismatch)
		return nil, fmt.Errorf("%s, line %d: %.100q: write a section's name in single brackets, as in [daemon], and its keys below", file, number, line)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	for key, f := range d.fields() {
		if *f.value != nil {
			entries = append(entries, entry{key, *f.value, file, keys[key].line})
		}
	}
	return entries, nil
}

// sourceLine returns the number and the text of the line that err points to.
func sourceLine(data []byte, err *toml.DecodeError) (int, string) {
	number, _ := err.Position()
	lines := bytes.SplitN(data, []byte("\n"), number+1)
	return number, string(bytes.TrimSpace(lines[min(max(number, 1), len(lines))-1]))
}

func syntaxError(file string, data []byte, err error) error {
	var decoding *toml.DecodeError
	if !errors.As(err, &decoding) {
		return fmt.Errorf("%s: %w", file, err)
	}
	number, line := sourceLine(data, decoding)
	hint := ""
	if _, value, ok := strings.Cut(line, "="); ok && !strings.ContainsAny(value, `"'`) {
		hint = `; sizes, times and other text need straight quotes, as in "32GiB"`
	}
	return fmt.Errorf("%s, line %d: %s, in %.100q%s", file, number, strings.TrimPrefix(err.Error(), "toml: "), line, hint)
}
