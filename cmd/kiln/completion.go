package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kilnzk/kiln/cmd/kiln/internal/plan"
	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/fil"
)

// flagValues lists what a shell offers for each flag of that name, in any command.
func flagValues() map[string][]string {
	values := map[string][]string{
		"type":        names(fil.Kinds(), fil.Kind.String),
		"sector-size": names(fil.SectorSizes(), fil.SectorSize.String),
		"circuit-id":  circuitIDs(),
		"preload":     circuitIDs(),
		"link":        plan.LinkNames(),
	}
	for _, s := range new(config.Config).Settings() {
		if s.Choices != nil {
			values[s.Flag] = s.Choices
		}
	}
	return values
}

func circuitIDs() []string { return names(fil.Circuits(), fil.Circuit.ID) }

func names[T any](values []T, name func(T) string) (all []string) {
	for _, value := range values {
		all = append(all, name(value))
	}
	return all
}

// completeFlags gives the flags of cmd and its subcommands their completions. One without a
// list of values completes to what its help calls it: a folder, a file, or nothing.
func completeFlags(cmd *cobra.Command) {
	values := flagValues()
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		complete := cobra.NoFileCompletions
		switch placeholder, _ := pflag.UnquoteUsage(flag); {
		case values[flag.Name] != nil:
			complete = completeList(values[flag.Name])
		case placeholder == "folder":
			complete = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
		case placeholder == "file" || placeholder == "string":
			return
		}
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, complete) // it fails only for a flag that has one
	})
	for _, sub := range cmd.Commands() {
		completeFlags(sub)
	}
}

// completeList completes the last item of a list with commas between.
func completeList(values []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) (offers []string, _ cobra.ShellCompDirective) {
		before := typed[:strings.LastIndexByte(typed, ',')+1]
		for _, value := range values {
			if strings.HasPrefix(before+value, typed) && !slices.Contains(strings.Split(before, ","), value) {
				offers = append(offers, before+value)
			}
		}
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}

// completeOne completes a command's only argument.
func completeOne(values []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return completeList(values)(cmd, args, typed)
	}
}
