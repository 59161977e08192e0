//go:build peer

// Peer times sppark and supraseal-c2 beside kiln, on one card and the same inputs.
// `make bench-peer` builds and runs it, and README.md explains the table.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/gpu"
	"github.com/kilnzk/kiln/internal/backend/gpu/timing"
)

type options struct {
	only               string
	msmSizes, nttSizes []int
	circuit, params    string
	repeats, batch     int
	derived, wait      bool
}

func main() {
	var opts options
	pflag.StringVar(&opts.only, "only", "", "time only the `part` named: kernels or partition")
	pflag.IntSliceVar(&opts.msmSizes, "msm", []int{20, 21, 22, 23, 24, 25, 26, 27}, "sizes of the MSM, as exponents of two")
	pflag.IntSliceVar(&opts.nttSizes, "ntt", []int{20, 24, 27}, "sizes of the NTT, as exponents of two")
	pflag.IntVar(&opts.repeats, "repeats", 2, "counted runs of each kernel")
	pflag.StringVar(&opts.circuit, "circuit", "porep-32g", "the circuit whose partition is proved")
	pflag.StringVar(&opts.params, "params", "", "the `folder` that holds its key, such as from kiln setup")
	pflag.BoolVar(&opts.derived, "derived", false, "kiln proves with the key's derived form")
	pflag.IntVar(&opts.batch, "batch", 10, "partitions in the peer's batched call")
	pflag.BoolVar(&opts.wait, "wait", false, `load, print "ready", and run no kernel before a line arrives on standard input`)
	pflag.Parse()

	log.SetFlags(log.Ltime)
	if err := run(context.Background(), opts); err != nil {
		fmt.Fprintln(os.Stderr, "peer:", err)
		os.Exit(1)
	}
}

func (o options) validate() error {
	switch {
	case pflag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; see --help", pflag.Arg(0))
	case !slices.Contains([]string{"", "kernels", "partition"}, o.only):
		return fmt.Errorf("--only takes kernels or partition, not %q", o.only)
	case o.repeats < 1 || o.batch < 1:
		return errors.New("--repeats and --batch must be at least 1")
	case o.only != "kernels" && o.params == "":
		return errors.New("a partition needs --params, a folder with the circuit's key; `kiln setup` writes one. Or pass --only kernels")
	}
	for _, size := range slices.Concat(o.msmSizes, o.nttSizes) {
		if size < 10 || size > 27 {
			return fmt.Errorf("the size 2^%d is out of range: --msm and --ntt take 10 to 27", size)
		}
	}
	return nil
}

func run(ctx context.Context, opts options) error {
	if err := opts.validate(); err != nil {
		return err
	}
	// Given several, the peer would spread a batch over them all.
	if cards, err := gpu.Devices(); err != nil {
		return err
	} else if len(cards) > 1 {
		return fmt.Errorf("%d cards are visible: choose one with CUDA_VISIBLE_DEVICES", len(cards))
	}
	dev, err := gpu.Open(0, gpu.Options{})
	if err != nil {
		return err
	}
	defer dev.Close()

	var part *partition
	if opts.only != "kernels" {
		if part, err = loadPartition(ctx, dev, opts); err != nil {
			return err
		}
	}
	if opts.wait {
		log.Print("ready")
		if _, err := bufio.NewReader(os.Stdin).ReadString('\n'); err != nil {
			return fmt.Errorf("waiting for a line on standard input: %w", err)
		}
	}

	start := time.Now()
	results := newTable(os.Stdout, dev.Info().Name)
	if opts.only != "partition" {
		err = compareKernels(ctx, dev, opts, results)
	}
	if err == nil && part != nil {
		err = part.compare(ctx, dev, opts.batch, results)
	}
	log.Printf("used the card for %.1f s", time.Since(start).Seconds())
	return err
}

func compareKernels(ctx context.Context, dev backend.Device, opts options, results table) error {
	b := timing.Bench{Card: gpu.CardOf(dev), NewMultiplier: dev.NewMultiplier, Repeats: opts.repeats, Peer: sppark{}}
	kernels := []struct {
		name    string
		sizes   []int
		compare func(context.Context, int) (timing.Times, error)
	}{
		{"G1 MSM", opts.msmSizes, b.G1},
		{"NTT", opts.nttSizes, b.NTT},
	}
	for _, kernel := range kernels {
		for _, size := range kernel.sizes {
			work := fmt.Sprintf("%s, 2^%d", kernel.name, size)
			times, err := kernel.compare(ctx, size)
			if err := errors.Join(err, trimPeer()); err != nil {
				return fmt.Errorf("%s: %w", work, err)
			}
			results.add(work, slices.Min(times.Ours), slices.Min(times.Peer))
		}
	}
	return nil
}
