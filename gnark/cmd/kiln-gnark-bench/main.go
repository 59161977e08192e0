// Command kiln-gnark-bench times kiln beside gnark's CPU prover and, if it is built with the icicle
// tag, gnark's ICICLE backend. It verifies every proof. See docs/performance.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/kilnzk/kiln/engine"
)

type options struct {
	circuit, curve string
	logSize        int
	keys           string
	provers        []string
	runs           int
	sustain        time.Duration
	engine         engine.Config
	timeline       string
	cold           bool
}

// folder is where -keys keeps the workload.
func (o *options) folder() string {
	return filepath.Join(o.keys, fmt.Sprintf("%s-%s-%d-insecure", o.circuit, o.curve, o.logSize))
}

func main() {
	err := run(context.Background(), os.Args[1:], os.Stdout, os.Stderr)
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "kiln-gnark-bench:", err)
		os.Exit(1)
	}
}

func parse(args []string, stderr io.Writer) (*options, error) {
	o, flags := new(options), flag.NewFlagSet("kiln-gnark-bench", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&o.circuit, "circuit", "merkle", "one of "+strings.Join(slices.Sorted(maps.Keys(families)), ", "))
	flags.StringVar(&o.curve, "curve", "bls12-381", "bls12-381 or bn254")
	flags.IntVar(&o.logSize, "log-size", 21, "make the circuit as large as fits 2^`N` constraints")
	flags.StringVar(&o.keys, "keys", "", "keep the circuit and its insecure keys in this `folder`, for later runs")
	provers := flags.String("provers", "kiln,cpu", "any of kiln, icicle and cpu, in order; with none, only the keys are made")
	flags.BoolVar(&o.cold, "cold", false, "time only one proof from the files in -keys, with the start of one of kiln and cpu")
	flags.IntVar(&o.runs, "runs", 3, "lone proofs to time, after one that warms up")
	flags.DurationVar(&o.sustain, "sustain", 15*time.Second, "how long to go on starting concurrent proofs; 0 omits that")
	flags.StringVar((*string)(&o.engine.Backend), "backend", string(engine.DefaultBackend), "kiln's: auto, cuda or cpu")
	flags.Func("vram-limit", "kiln's, as a `size` such as 11GiB", func(text string) error {
		bytes, err := humanize.ParseBytes(text)
		o.engine.VRAMLimit = int64(bytes)
		return err
	})
	flags.IntVar(&o.engine.SynthesisWorkers, "solvers", 0, "witnesses that kiln solves at once (default: by the cores)")
	flags.IntVar(&o.engine.SynthesisThreads, "threads", 0, "kiln's SynthesisThreads (default: by the cores)")
	flags.StringVar(&o.timeline, "timeline", "", "write kiln's timeline to this new `file`, for kiln bench timeline")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	o.provers = strings.FieldsFunc(*provers, func(r rune) bool { return r == ',' })
	switch {
	case families[o.circuit] == nil || curves[o.curve] == 0:
		return nil, fmt.Errorf("there is no circuit %q on curve %q; see -help", o.circuit, o.curve)
	case o.cold && (o.keys == "" || *provers != "kiln" && *provers != "cpu"):
		return nil, errors.New("-cold needs -keys that an earlier run has filled, and -provers kiln or -provers cpu")
	case flags.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q; see -help", flags.Arg(0))
	case o.runs < 1:
		return nil, errors.New("-runs must be at least 1")
	case o.logSize < 1 || o.logSize > 28:
		return nil, errors.New("-log-size must be from 1 to 28")
	}
	for _, name := range o.provers {
		if contenders[name] == nil {
			return nil, fmt.Errorf("this build has no prover %q; use kiln or cpu, or icicle after building with -tags icicle", name)
		}
	}
	return o, nil
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o, err := parse(args, stderr)
	if err != nil {
		return err
	}
	times, start := captureGnarkLog(), time.Now()
	if o.cold {
		return proveCold(ctx, o, stdout)
	}
	w, err := newWorkload(o)
	if err != nil {
		return err
	}
	fmt.Fprintf(stdout, "%s on %s: %d constraints, %d threads; circuit and keys ready in %s\n",
		o.circuit, o.curve, w.ccs.GetNbConstraints(), runtime.GOMAXPROCS(0), seconds(time.Since(start)))

	// Each row is written at once, since a peer that fails may end the process.
	const row = "%-6v  %11v  %9v  %8v  %8v  %9v  %8v  %9v  %9v  %v\n"
	for i, name := range o.provers {
		r, err := measure(ctx, o, w, contenders[name], times)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if i == 0 {
			fmt.Fprintf(stdout, row, "prover", "first proof", "one proof", "solver", "proving", "sustained", "verified", "peak RAM", "peak VRAM", "")
		}
		fmt.Fprintf(stdout, row, name, seconds(r.first), seconds(r.lone), seconds(r.solver),
			seconds(r.proving), seconds(r.sustained), r.verified, size(r.ram), size(r.vram), r.note)
	}
	return nil
}

func seconds(d time.Duration) string {
	if d == 0 {
		return "-"
	}
	return fmt.Sprintf("%.4f s", d.Seconds())
}

func size(bytes int64) string {
	if bytes == 0 {
		return "-"
	}
	return fmt.Sprintf("%.2f GiB", float64(bytes)/humanize.GiByte)
}
