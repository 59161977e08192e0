package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/internal/snark/snarkpack"
	"github.com/kilnzk/kiln/internal/sys/atomicfile"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/plain"
	"github.com/kilnzk/kiln/internal/trace/sensors"
)

type benchAggregateCommand struct {
	output           outputFlags
	registeredProof  int64
	sectors, repeats positive
	keep             string
}

func newBenchAggregateCommand() *cobra.Command {
	c := benchAggregateCommand{sectors: 819, repeats: 2}
	cmd := &cobra.Command{
		Use:   "aggregate",
		Short: "Time the aggregation of simulated seal proofs, on all cores",
		Long: `Time the aggregation of simulated seal proofs, on all cores.

The default is the chain's largest batch: 8,190 proofs of 32 GiB sectors. Each run
includes deriving the public inputs and verifying the result, and the first also
reading the SRS file.`,
		RunE: c.run,
	}
	c.output.register(cmd)
	cmd.Flags().Int64Var(&c.registeredProof, "registered-proof", 8, "the chain's `number` for the seal proof")
	cmd.Flags().Var(&c.sectors, "sectors", "sectors in the aggregate")
	cmd.Flags().Var(&c.repeats, "repeats", "runs to time")
	cmd.Flags().StringVar(&c.keep, "keep", "", "a new `folder` in which to leave the keys, sectors.json, proofs.bin and aggregate.bin")
	return cmd
}

type benchAggregateReport struct {
	circuitReport
	Sectors       int       `json:"sectors"`
	Proofs        int       `json:"proofs"`
	Cores         int       `json:"cores"`
	Seconds       []float64 `json:"seconds"`
	VerifySeconds float64   `json:"verify_seconds"`
	PeakMemory    int64     `json:"peak_memory_bytes"`
}

func (c *benchAggregateCommand) run(cmd *cobra.Command, _ []string) error {
	sealProof, err := fil.Lookup(fil.PoRep, c.registeredProof)
	if err != nil {
		return usagef("--registered-proof: %v", err)
	}
	if most := snarkpack.MaxProofs / sealProof.Partitions(1); int(c.sectors) > most {
		return usagef("--sectors: an aggregate of %v holds at most %d", sealProof, most)
	}
	dir := c.keep
	if dir == "" {
		dir, err = os.MkdirTemp("", "kiln-aggregate-")
		defer os.RemoveAll(dir)
	} else if params.IsProductionDir(dir) {
		err = fmt.Errorf("--keep: %s is a folder for production keys; name another", dir)
	} else if err = os.Mkdir(dir, 0o777); err != nil {
		err = fmt.Errorf("--keep must name a new folder: %w", err)
	}
	if err != nil {
		return err
	}
	p := newProgress(cmd)
	defer p.stop()
	r := benchAggregateReport{
		circuitReport: reportCircuit(sealProof.Circuit), Cores: runtime.GOMAXPROCS(0),
		Sectors: int(c.sectors), Proofs: int(c.sectors) * sealProof.Partitions(1),
	}
	p.step("Simulating the proofs and the SRS")
	batch, err := simulate.Batch(cmd.Context(), simulate.Spec{Proof: sealProof, MinerID: 1000, SectorNumber: 1, Sectors: r.Sectors})
	if err != nil {
		return err
	}
	if err := writeBatch(cmd.Context(), dir, sealProof, batch); err != nil {
		return err
	}
	p.step("Aggregating")
	peak := sensors.WatchPeak()
	err = c.measure(cmd.Context(), dir, batch, &r)
	r.PeakMemory = peak()
	if p.step(""); err != nil {
		return err
	}
	var runs []string
	for _, seconds := range r.Seconds {
		runs = append(runs, fmt.Sprintf("%.2f s", seconds))
	}
	return c.output.print(cmd, r, "%s of %v on %s: aggregated in %s, verified in %.2f s, peak memory %s.",
		plain.Count(r.Proofs, "proof"), sealProof, plain.Count(r.Cores, "core"), strings.Join(runs, ", then "), r.VerifySeconds, bytesize.Format(r.PeakMemory))
}

// writeBatch writes all that `kiln aggregate` would read.
func writeBatch(ctx context.Context, dir string, sealProof fil.Registered, batch *simulate.SealedBatch) error {
	srs, srsErr := snarkpack.DevelopmentFile(ctx, len(batch.Proofs)*sealProof.Partitions(1))
	sectors, err := json.Marshal(batch.Info)
	if err := errors.Join(srsErr, err); err != nil {
		return err
	}
	for name, data := range map[string][]byte{
		params.SRSFile: srs, sealProof.VerifyingKeyFile(): batch.Key.Bytes(),
		"sectors.json": sectors, "proofs.bin": slices.Concat(batch.Proofs...),
	} {
		if err := atomicfile.WriteNewFile(filepath.Join(dir, name), data); err != nil {
			return err
		}
	}
	return nil
}

func (c *benchAggregateCommand) measure(ctx context.Context, dir string, batch *simulate.SealedBatch, r *benchAggregateReport) error {
	quiet := engine.Config{Logger: slog.New(slog.DiscardHandler)} // the keys are insecure by design
	verifier, err := filecoin.NewVerifier(filecoin.Config{KeyDir: dir, AllowUnpublishedKeys: true, Engine: quiet})
	if err != nil {
		return err
	}
	info := batch.Info
	for range c.repeats {
		start := time.Now()
		if info.Proof, err = verifier.AggregateSealProofs(ctx, info, batch.Proofs); err != nil {
			return err
		}
		r.Seconds = append(r.Seconds, time.Since(start).Seconds())
	}
	start := time.Now()
	if valid, err := verifier.VerifyAggregateSeals(ctx, info); !valid {
		return cmp.Or(err, errors.New("the aggregate does not verify"))
	}
	r.VerifySeconds = time.Since(start).Seconds()
	return atomicfile.WriteNewFile(filepath.Join(dir, "aggregate.bin"), info.Proof)
}
