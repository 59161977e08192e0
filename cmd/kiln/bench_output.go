package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"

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
	if err := checkOutputs(cmd); err != nil {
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
	err = errors.Join(err, writeIfAsked(f.jsonFile, func(w io.Writer) error { return writeJSON(w, report) }))
	return errors.Join(err, f.write(cmd, report))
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

// analyse reads a log, writes the drawings that were asked for, and returns its report.
func (f *drawingFlags) analyse(name string, log io.Reader) (bench.Report, error) {
	report, err := bench.Timeline(log)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return report, errors.Join(writeIfAsked(f.html, report.WriteHTML), writeIfAsked(f.perfetto, report.WritePerfetto))
}
