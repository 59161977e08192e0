package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/sys/plain"
)

// reportVersion is in every JSON result of setup, check, prove, verify, circuit
// and params check. New fields do not change it.
const reportVersion = 1

// printJSON writes a command's result to standard output.
func printJSON(cmd *cobra.Command, result any) error { return writeJSON(cmd.OutOrStdout(), result) }

func writeJSON(w io.Writer, result any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(result)
}

// outputFlags choose between a result for people and one for programs.
type outputFlags struct{ json bool }

func (f *outputFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.json, "json", false, "print the result as JSON")
}

// print writes result as JSON, or else as text with args escaped.
func (f *outputFlags) print(cmd *cobra.Command, result any, format string, args ...any) error {
	if f.json {
		return printJSON(cmd, result)
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), plain.Sprintf(format, args...))
	return err
}

// write is print for a result that has a text of its own.
func (f *outputFlags) write(cmd *cobra.Command, result interface{ WriteText(io.Writer) error }) error {
	if f.json {
		return printJSON(cmd, result)
	}
	return result.WriteText(cmd.OutOrStdout())
}

// errorText returns an error's message, escaped. Before a command has started, the error
// may be cobra's, which lists suggestions on lines of their own.
func errorText(err error, started bool) string {
	if started {
		return plain.Error(err)
	}
	message, names, found := strings.Cut(err.Error(), suggestions)
	if !found {
		return plain.Text(message)
	}
	return plain.Text(message) + suggestions + strings.ReplaceAll(plain.Text(names), `\n`, "\n")
}

const suggestions = "\n\nDid you mean this?\n"

// A circuitReport starts the result of a command about one circuit.
type circuitReport struct {
	Version    int    `json:"version"`
	Type       string `json:"type"`
	SectorSize string `json:"sector_size"`
}

func reportCircuit(c fil.Circuit) circuitReport {
	return circuitReport{reportVersion, c.Kind.String(), c.Size.String()}
}

// A taskReport starts the result of a command about a valid input.
type taskReport struct {
	circuitReport
	RegisteredProof int64    `json:"registered_proof"`
	Sectors         []uint64 `json:"sectors,omitempty"`
	Partitions      int      `json:"partitions"`
}

func reportTask(t *task.Task) taskReport {
	return taskReport{reportCircuit(t.Proof.Circuit), t.Proof.Number, t.Sectors, len(t.Inputs)}
}

// describeTask returns text such as "2KiB porep (registered proof 5), sector 3, 1 partition".
func describeTask(t *task.Task) string {
	text := t.Proof.String()
	if len(t.Sectors) == 1 {
		text += fmt.Sprintf(", sector %d", t.Sectors[0])
	} else if len(t.Sectors) > 1 {
		text += ", " + plain.Count(len(t.Sectors), "sector")
	}
	return text + ", " + plain.Count(len(t.Inputs), "partition")
}

// A keyReport says what the key that a command used is good for.
type keyReport struct {
	Insecure  bool `json:"insecure_key"`
	Published bool `json:"published_key"`
}

func describeKey(info filecoin.KeyInfo) string {
	switch {
	case info.Insecure:
		return "an INSECURE development key"
	case info.Published:
		return "Filecoin's published key"
	}
	return "a key that is not Filecoin's"
}
