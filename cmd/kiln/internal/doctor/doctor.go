// Package doctor finds out whether the daemon could prove on this machine, and
// says what to do where it could not.
package doctor

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/sys/plain"
)

// reportVersion changes when a JSON field is removed or changes its meaning.
const reportVersion = 1

// A Level says how much a finding matters.
type Level string

// The levels. A warning costs speed or safety, and a problem costs proofs.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Problem Level = "problem"
)

// A Finding is one fact. All but those that are OK have a remedy.
type Finding struct {
	Topic  string `json:"topic"`
	Level  Level  `json:"level"`
	Fact   string `json:"fact"`
	Remedy string `json:"remedy,omitempty"`
}

// A Report holds the findings, those of one topic together.
type Report struct {
	Version  int       `json:"version"`
	Findings []Finding `json:"findings"`
}

// Problems counts the findings of that level.
func (r *Report) Problems() (n int) {
	for _, f := range r.Findings {
		if f.Level == Problem {
			n++
		}
	}
	return n
}

// WriteText prints the report for people.
func (r *Report) WriteText(w io.Writer) error {
	const indent = "\n           "
	var text strings.Builder
	for i, f := range r.Findings {
		if i == 0 || f.Topic != r.Findings[i-1].Topic {
			fmt.Fprintln(&text, f.Topic)
		}
		fmt.Fprintf(&text, "  %-8s %s", f.Level, strings.ReplaceAll(f.Fact, "\n", indent))
		if f.Remedy != "" {
			fmt.Fprintf(&text, "%s-> %s", indent, f.Remedy)
		}
		fmt.Fprintln(&text)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// Options say what to examine.
type Options struct {
	// Build is the program's version.
	Build string
	// ConfigFile and Settings are as for config.Load.
	ConfigFile string
	Settings   map[string]string
	// Step is told of each step that may take seconds.
	Step func(name string)
}

// Examine looks at the machine. It changes nothing, and fails only if ctx ends.
func Examine(ctx context.Context, opts Options) (*Report, error) {
	return examine(ctx, opts, thisMachine())
}

// An examination is the state of one call of Examine.
type examination struct {
	Report
	machine
	topic  string
	config *config.Config
	step   func(name string)
	// besideDaemon is set if a running daemon holds the addresses, and so the cards.
	besideDaemon bool
	// forStrangers is set if the report must not show what the operator has written or named.
	forStrangers bool
}

func examine(ctx context.Context, opts Options, m machine) (*Report, error) {
	e := &examination{Report: Report{Version: reportVersion}, machine: m, step: opts.Step}
	e.topic = "Build"
	e.ok("kiln %s", opts.Build)
	if e.readConfig(opts) {
		e.checkAddresses(ctx)
		ordinals := e.checkCards()
		limit, known := e.checkLimits()
		found := e.findKeys(ctx)
		if known {
			e.planMemory(ctx, limit, ordinals, found)
		}
	}
	return &e.Report, ctx.Err()
}

func (e *examination) ok(format string, args ...any) { e.note(OK, "", format, args...) }

func (e *examination) note(level Level, remedy, format string, args ...any) {
	e.Findings = append(e.Findings, Finding{plain.Text(e.topic), level, plain.Sprintf(format, args...), plain.Text(remedy)})
}

func (e *examination) readConfig(opts Options) (ok bool) {
	e.topic = "Configuration"
	var err error
	if e.config, err = config.Load(opts.ConfigFile, opts.Settings); err != nil {
		e.note(Problem, "Correct the file and run this again; docs/daemon.md lists the keys.", "%s", e.unlessForStrangers(err, badConfig(err)))
		return false
	}
	source := opts.ConfigFile
	if source == "" {
		source = "no file, so the daemon's defaults apply"
	}
	e.ok("%s", source)
	for _, warning := range e.config.Warnings {
		e.note(Warning, "Remove the line.", "%s", warning)
	}
	return true
}
