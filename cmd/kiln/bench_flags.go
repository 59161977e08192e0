package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

// positive is a flag's value: a whole number from 1 up to a million.
type positive int

func (p *positive) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > 1_000_000 {
		return errors.New("not a whole number from 1 to 1000000")
	}
	*p = positive(n)
	return nil
}

func (p *positive) String() string { return strconv.Itoa(int(*p)) }
func (*positive) Type() string     { return "number" }

// refuseFlags returns a usage error if any of the named flags was given.
func refuseFlags(cmd *cobra.Command, why string, names ...string) error {
	for _, name := range names {
		if cmd.Flags().Changed(name) {
			return usagef("--%s %s", name, why)
		}
	}
	return nil
}

// registerChoice adds a flag that narrows a list to some of its members.
func registerChoice[T ~string](cmd *cobra.Command, list *[]T, name, usage string) {
	var names []string
	for _, member := range *list {
		names = append(names, string(member))
	}
	usage = fmt.Sprintf("%s (default %s)", usage, strings.Join(names, ","))
	given := false
	cmd.Flags().Func(name, usage, func(text string) error {
		if !given {
			*list, given = nil, true
		}
		for item := range strings.SplitSeq(strings.ToLower(text), ",") {
			if item = strings.TrimSpace(item); !slices.Contains(names, item) {
				return fmt.Errorf("%q is none of %s", item, strings.Join(names, ", "))
			} else if !slices.Contains(*list, T(item)) {
				*list = append(*list, T(item))
			}
		}
		return nil
	})
}
