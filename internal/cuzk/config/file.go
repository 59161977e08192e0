package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/kilnzk/kiln/internal/cuzk/endpoint"
	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/sys/infile"
)

const (
	// maxFileBytes is forty times cuzk's fully commented example. It also bounds the
	// nesting that the parser can meet.
	maxFileBytes = 256 << 10
	// maxKeys is several times the number that exist. The decoder's time grows with its square.
	maxKeys = 256
)

// Load reads a file, unless path is empty, and then applies overrides, which map
// keys such as "daemon.listen" to values as a flag would give them. Its error
// lists every bad line.
func Load(path string, overrides map[string]string) (*Config, error) {
	text, err := Read(path)
	if err != nil {
		return nil, err
	}
	c, err := Parse(path, text, overrides)
	if err == nil && c.KeyDir == "" {
		c.KeyDir = params.DaemonDir()
	}
	return c, err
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

// Parse is Load for a file that has been read. path only names it in messages. It touches no
// disk, so a KeyDir that is not set stays empty.
func Parse(path string, text []byte, overrides map[string]string) (*Config, error) {
	entries, err := readEntries(path, text)
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(overrides)) {
		entries = append(entries, entry{path: []string{key}, value: overrides[key]})
	}
	c := Defaults()
	if err := cmp.Or(c.apply(entries), c.check()); err != nil {
		return nil, err
	}
	return c, nil
}

// ListenAddress returns a file's daemon.listen. If the file names one, its other lines may be wrong,
// since a daemon goes on through a bad edit.
func ListenAddress(path string) (endpoint.Address, error) {
	text, err := Read(path)
	if err != nil {
		return endpoint.Address{}, err
	}
	entries, err := readEntries(path, text)
	if err != nil {
		return endpoint.Address{}, err
	}
	if at := slices.IndexFunc(entries, func(e entry) bool { return strings.EqualFold(e.name(), "daemon.listen") }); at >= 0 {
		entries = entries[at : at+1]
	}
	c := Defaults()
	err = c.apply(entries)
	return c.Listen, err
}

// An entry is a key or a section's header, and where it was written.
type entry struct {
	path     []string // as it is spelled, from its section on
	value    any
	isHeader bool
	file     string // empty for an override
	line     int
}

func (e entry) name() string { return strings.Join(e.path, ".") }

func (e entry) String() string {
	name := e.name()
	if quoted := fmt.Sprintf("%.80q", name); quoted != `"`+name+`"` { // more than a bare key may hold
		name = quoted
	}
	if e.file == "" {
		return name
	}
	return fmt.Sprintf("%s, line %d: %s", e.file, e.line, name)
}

// apply stores the entries' values in order, and returns an error for each bad one.
func (c *Config) apply(entries []entry) error {
	settings := map[string]Setting{}
	for _, s := range c.Settings() {
		settings[s.Key] = s
	}
	known := slices.AppendSeq(slices.Collect(maps.Keys(settings)), maps.Keys(ignored))
	slices.Sort(known)
	var problems []error
	for i, e := range entries {
		key := strings.ToLower(e.name())
		whyIgnored := ignored[strings.ToLower(strings.Join(e.path[:min(2, len(e.path))], "."))]
		_, isTable := e.value.(map[string]any)
		earlier := slices.IndexFunc(entries[:i], func(other entry) bool { return slices.EqualFunc(other.path, e.path, strings.EqualFold) })
		var err error
		switch s, isSetting := settings[key]; {
		case slices.Contains(sections(known), key):
			if !isTable {
				err = errors.New("write a section's name in single brackets, as in [daemon], and its keys below")
			}
		case whyIgnored != "":
			c.Warnings = append(c.Warnings, fmt.Sprintf("%v has no meaning in kiln and is ignored: %s", e, whyIgnored))
		case e.isHeader:
			err = fmt.Errorf("unknown section; the sections are %s", strings.Join(sections(known), ", "))
		case !isSetting:
			err = unknownKey(key, known)
		case earlier >= 0 && e.file != "": // to TOML, keys that differ in case are two
			err = fmt.Errorf("it is also set on line %d: keep one", entries[earlier].line)
		default:
			err = s.set(e.value)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%v: %w", e, err))
		}
	}
	return errors.Join(problems...)
}

// readEntries returns a file's entries in the order of their lines. The decoder gives no lines, so
// the parser lists the keys, and the decoder their values.
func readEntries(file string, data []byte) (entries []entry, _ error) {
	switch {
	case len(data) > maxFileBytes:
		return nil, fmt.Errorf("%s is larger than the %d KiB that a config file may have", file, maxFileBytes>>10)
	case bytes.HasPrefix(data, []byte("\xff\xfe")), bytes.HasPrefix(data, []byte("\xfe\xff")):
		return nil, fmt.Errorf("%s is in UTF-16: save it as UTF-8", file)
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var parser unstable.Parser
	var list func(section []string, node *unstable.Node) []string
	list = func(section []string, node *unstable.Node) []string {
		e := entry{path: slices.Clone(section), isHeader: node.Kind != unstable.KeyValue, file: file}
		var offset uint32
		for parts := node.Key(); parts.Next(); {
			e.path, offset = append(e.path, string(parts.Node().Data)), parts.Node().Raw.Offset
		}
		e.line = 1 + bytes.Count(data[:offset], []byte("\n"))
		if entries = append(entries, e); !e.isHeader && len(e.path) == 1 && node.Value().Kind == unstable.InlineTable {
			for keys := node.Value().Children(); keys.Next() && len(entries) <= maxKeys; {
				list(e.path, keys.Node())
			}
		}
		return e.path
	}
	var section []string
	for parser.Reset(data); parser.NextExpression(); {
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			list(section, node)
		} else {
			section = list(nil, node)
		}
		if len(entries) > maxKeys {
			return nil, fmt.Errorf("%s has more than %d keys and sections: is this the daemon's config file?", file, maxKeys)
		}
	}

	var document map[string]any
	if err := toml.Unmarshal(data, &document); err != nil {
		return nil, syntaxError(file, data, err)
	}
	for i := range entries {
		var value any = document
		for _, part := range entries[i].path {
			table, _ := value.(map[string]any)
			value = table[part]
		}
		entries[i].value = value
	}
	return entries, nil
}

func syntaxError(file string, data []byte, err error) error {
	decoding, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return fmt.Errorf("%s: %w", file, err)
	}
	number, _ := decoding.Position()
	lines := strings.SplitN(string(data), "\n", number+1)
	line, hint := strings.TrimSpace(lines[min(max(number, 1), len(lines))-1]), ""
	if _, value, ok := strings.Cut(line, "="); ok && !strings.ContainsAny(value, `"'`) {
		hint = `; sizes, times and other text need straight quotes, as in "32GiB"`
	}
	return fmt.Errorf("%s, line %d: %s, in %.100q%s", file, number, strings.TrimPrefix(err.Error(), "toml: "), line, hint)
}
