package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/bench"
	"github.com/kilnzk/kiln/internal/sys/atomicfile"
)

// benchOutputFlags say how to print a benchmark's report.
type benchOutputFlags struct {
	outputFlags
	jsonFile string
}

func (f *benchOutputFlags) register(cmd *cobra.Command) {
	f.outputFlags.register(cmd)
	cmd.Flags().StringVar(&f.jsonFile, "json-file", "", "also write the result as JSON to this `file`")
}

// run prints the report of a benchmark, also of one that ended early. The benchmark and
// its log write to p, which keeps their lines whole and ahead of the report.
func (f *benchOutputFlags) run(cmd *cobra.Command, benchmark func(p *progress) (bench.Report, error)) error {
	if err := checkWritable(f.jsonFile); err != nil {
		return err
	}
	p := newProgress(cmd)
	defer p.stop()
	report, err := benchmark(p)
	p.step("")
	if report == nil {
		return err
	}
	// The file comes first, since standard output's reader may have stalled.
	err = errors.Join(err, writeIfAsked(f.jsonFile, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(report)
	}))
	if f.json {
		return errors.Join(err, printJSON(cmd, report))
	}
	return errors.Join(err, report.WriteText(cmd.OutOrStdout()))
}

// checkWritable finds out ahead of a long run whether the paths that were given can be written.
func checkWritable(paths ...string) error {
	for _, path := range paths {
		if path == "" {
			continue
		}
		if err := atomicfile.CheckWritable(path); err != nil {
			return err
		}
	}
	return nil
}

// refuseOverwrite keeps a saved run, which may have been costly, from being replaced
// by its own report.
func refuseOverwrite(input string, outputs ...string) error {
	inputInfo, _ := os.Stat(input)
	for _, output := range outputs {
		if info, err := os.Stat(output); err == nil && os.SameFile(info, inputInfo) {
			return usagef("%s is the log itself; write to another file", output)
		}
	}
	return nil
}

func writeIfAsked(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var data bytes.Buffer
	if err := write(&data); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return atomicfile.WriteFile(path, data.Bytes())
}

// drawingFlags name the files to draw a timeline in.
type drawingFlags struct{ html, perfetto string }

func (f *drawingFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.html, "html", "", "write the waterfall to this `file`, as one self-contained page")
	cmd.Flags().StringVar(&f.perfetto, "perfetto", "", "write a Perfetto trace to this `file`")
}

func (f *drawingFlags) check() error { return checkWritable(f.html, f.perfetto) }

// analyse reads a log, writes the drawings that were asked for, and returns its report.
func (f *drawingFlags) analyse(name string, log io.Reader) (bench.Report, error) {
	report, err := bench.Timeline(log)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return report, errors.Join(writeIfAsked(f.html, report.WriteHTML), writeIfAsked(f.perfetto, report.WritePerfetto))
}
