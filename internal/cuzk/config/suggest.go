package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

func unknownKey(key string, known []string) error {
	if section, name, ok := strings.Cut(nearest(key, known), "."); ok {
		return fmt.Errorf("unknown key; did you mean %s under [%s]?", name, section)
	}
	return errors.New("unknown key")
}

// sections returns the sections of the sorted keys.
func sections(keys []string) []string {
	var names []string
	for _, key := range keys {
		name, _, _ := strings.Cut(key, ".")
		names = append(names, name)
	}
	return slices.Compact(names)
}

// nearest returns the known key that a mistyped or misplaced one most likely
// means, or "".
func nearest(key string, known []string) string {
	name := func(key string) string { return key[strings.LastIndexByte(key, '.')+1:] }
	typed := strings.ToLower(name(key))
	best, least := "", min(3, len(typed)/2)
	for _, candidate := range known {
		if d := editDistance(typed, name(candidate)); d < least {
			best, least = candidate, d
		}
	}
	return best
}

// editDistance is the Levenshtein distance. go-toml suggests no keys, and fifteen
// lines do not justify a dependency.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
