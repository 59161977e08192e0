package config

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// A place is where a key first appears, and how it is spelled there.
type place struct {
	line     int
	spelling string
}

// maxKeys is several times the number that exist. It bounds the decoder's time, which
// is the file's length for each unknown key: 100 s for 256 KiB of them.
const maxKeys = 256

// A keyIndex maps each "section.key", in lower case, to its place.
type keyIndex struct {
	data   []byte
	places map[string]place
	count  int // of keys and headers
}

// findKeys locates the keys up to the first syntax error, since the decoder gives lines
// only for those that it refuses. The decoder also matches keys in any case and keeps
// the last value, so two that differ only in case are refused here.
func findKeys(data []byte) (map[string]place, error) {
	index := keyIndex{data: data, places: map[string]place{}}
	var parser unstable.Parser
	parser.Reset(data)
	var table []string
	for parser.NextExpression() {
		var err error
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			_, err = index.add(table, node)
		} else {
			table, err = index.add(nil, node)
		}
		if err != nil {
			return nil, err
		}
	}
	return index.places, nil
}

// add records a header, or a key within table, and returns at most two parts of its path.
func (x *keyIndex) add(table []string, node *unstable.Node) ([]string, error) {
	if x.count++; x.count > maxKeys {
		return nil, fmt.Errorf("more than %d keys and sections: is this the daemon's config file?", maxKeys)
	}
	path := slices.Clone(table)
	for parts := node.Key(); parts.Next() && len(path) < 2; {
		if path = append(path, string(parts.Node().Data)); len(path) < 2 {
			continue
		}
		here := place{1 + bytes.Count(x.data[:parts.Node().Raw.Offset], []byte("\n")), strings.Join(path, ".")}
		key := strings.ToLower(here.spelling)
		if first, ok := x.places[key]; !ok {
			x.places[key] = here
		} else if first.spelling != here.spelling {
			return nil, fmt.Errorf("line %d: %s is also set on line %d: keep one", here.line, printable(here.spelling), first.line)
		}
	}
	if len(path) == 1 && node.Kind == unstable.KeyValue && node.Value().Kind == unstable.InlineTable {
		for keys := node.Value().Children(); keys.Next(); {
			if _, err := x.add(path, keys.Node()); err != nil {
				return nil, err
			}
		}
	}
	return path, nil
}
