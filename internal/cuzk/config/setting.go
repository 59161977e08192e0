package config

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/pflag"
)

// A Setting is one key of the file, and its flag if it has one.
type Setting struct {
	Key         string // section.name
	Flag, Short string
	Scope       Scope
	// Default is the text of the value that Defaults gives it, if any. shown replaces it in the
	// manual, where it depends on the build or the host.
	Default, shown string
	Meaning        string // in Markdown
	field
}

// A Scope says which commands have a setting's flag. Each also has those of the later scopes.
type Scope int

// The scopes.
const (
	Daemon  Scope = iota // those that take the daemon's file
	Engine               // those that prove in their own process
	Devices              // those that open a card
)

// A field is a field of a Config, and the syntax of its values.
type field struct {
	form
	set func(value any) error
}

func bind[T any](to *T, values syntax[T]) field {
	return field{values.form, func(value any) (err error) {
		*to, err = values.parse(value)
		return err
	}}
}

// Defaults returns the settings of an empty file, but for KeyDir, which takes a look at the disk.
func Defaults() *Config {
	c := new(Config)
	for _, s := range c.Settings() {
		if s.Default == "" {
			continue
		}
		if err := s.set(s.Default); err != nil {
			panic(fmt.Sprintf("the default of %s: %v", s.Key, err))
		}
	}
	return c
}

var markdown = regexp.MustCompile("[`[]|\\]\\(.*?\\)")

// AddFlags adds the flags of a scope, which set c's fields. A flag's value prints as it was given,
// so it can serve Load as an override.
func (c *Config) AddFlags(flags *pflag.FlagSet, scope Scope) {
	for _, s := range c.Settings() {
		if s.Flag == "" || s.Scope < scope {
			continue
		}
		usage := markdown.ReplaceAllString(s.Meaning, "")
		if s.Choices != nil {
			usage = alternatives(s.Choices) + ": " + usage
		}
		if scope == Daemon {
			usage += " (" + s.Key + ")"
		}
		flag := flags.VarPF(&flagValue{field: s.field}, s.Flag, s.Short, usage)
		if s.name == boolean.name {
			flag.NoOptDefVal = "true"
		} else {
			flag.DefValue = s.Default
		}
	}
}

// A flagValue is a pflag.Value. A list's flag may be repeated.
type flagValue struct {
	field
	given []string
}

func (v *flagValue) Set(text string) error {
	if !v.isList {
		v.given = nil
	}
	v.given = append(v.given, text)
	return v.set(v.String())
}

func (v *flagValue) String() string { return strings.Join(v.given, ",") }
func (v *flagValue) Type() string   { return v.name }
