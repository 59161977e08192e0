package doctor

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/sys/plain"
)

// unlessForStrangers returns the message of an error that may quote anything that the operator has
// written, or a text that quotes nothing.
func (e *examination) unlessForStrangers(err error, public string) string {
	if e.forStrangers {
		return public + "; `kiln doctor` says more"
	}
	return plain.Error(err)
}

var lineNumber = regexp.MustCompile(`\bline \d+`)

func badConfig(err error) string {
	if line := lineNumber.FindString(err.Error()); line != "" {
		return "the config file has a mistake in " + line
	}
	return "the config file cannot be used"
}

// absolute returns a path in the form that it has in every message. A bare name could not be told
// from the words of a sentence.
func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil && path != "" {
		return abs
	}
	return path
}

// minerID matches one in any other name that the operator chose.
var minerID = regexp.MustCompile(`(?i)[ft]0\d{3,}([^0-9a-f]|$)`)

// anonymise replaces the paths that the operator chose, in which miners are often named.
func (e *examination) anonymise(keyDir, configFile string) {
	names := map[string]string{absolute(params.DefaultDir()): "NODE_KEYS", keyDir: "KEYS", configFile: "CONFIG"}
	var pairs []string
	// One path may start with another, and the first that matches is taken.
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(names))) {
		if len(path) > 1 {
			pairs = append(pairs, plain.Text(plain.ShellWord(path)), names[path], plain.Text(path), names[path])
		}
	}
	paths := strings.NewReplacer(pairs...)
	for i := range e.Findings {
		for _, text := range []*string{&e.Findings[i].Topic, &e.Findings[i].Fact, &e.Findings[i].Remedy} {
			*text = minerID.ReplaceAllString(paths.Replace(*text), "MINER$1")
		}
	}
}
