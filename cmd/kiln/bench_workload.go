package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/bench"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/simulate"
)

// cuzk-bench's defaults.
const (
	defaultMinerID      = 1000
	defaultSectorNumber = 1
)

// simulationFlags steer simulated sectors.
type simulationFlags struct {
	sectors positive
	seed    uint64
}

func (f *simulationFlags) register(cmd *cobra.Command) {
	cmd.Flags().Var(&f.sectors, "sectors", "sectors in a simulated WindowPoSt (default a full partition)")
	cmd.Flags().Uint64Var(&f.seed, "seed", 0, "`number` that picks the simulated data and challenges")
}

// simulatedProof returns the proof that the flags name. The default is a 32 GiB PoRep.
func simulatedProof(cmd *cobra.Command, c fil.Circuit, number *int64) (proof fil.Registered, err error) {
	kind := cmp.Or(c.Kind, fil.PoRep)
	proof = fil.Circuit{Kind: kind, Size: cmp.Or(c.Size, fil.Size32GiB)}.Usual()
	if number != nil {
		if proof, err = fil.Lookup(kind, *number); err != nil {
			return proof, usagef("--registered-proof: %w", err)
		}
		if c.Size != 0 && c.Size != proof.Size {
			return proof, usagef("--registered-proof %d is for %v sectors, but --sector-size is %v", *number, proof.Size, c.Size)
		}
	}
	if kind != fil.WindowPoSt {
		err = refuseFlags(cmd, "is for a window-post", "sectors")
	}
	return proof, err
}

// workloadFlags say what to prove: a file, or else simulated sectors.
type workloadFlags struct {
	inputFlags
	simulationFlags
}

func (f *workloadFlags) register(cmd *cobra.Command) {
	f.inputFlags.register(cmd)
	f.simulationFlags.register(cmd)
	cmd.Flags().Lookup("type").Usage += " (default porep, or the file's)"
	cmd.Flags().Lookup("sector-size").Usage += " (default 32GiB, or the file's)"
}

// workload returns the input file, or else simulated sectors.
func (f *workloadFlags) workload(cmd *cobra.Command) (bench.Workload, error) {
	if f.path() != "" {
		if err := refuseFlags(cmd, "is for simulated sectors, not for a file", "sectors", "seed"); err != nil {
			return bench.Workload{}, err
		}
		req, err := f.request(cmd)
		return bench.Workload{Input: &req}, err
	}
	const needsFile = "describes an input file; give --vanilla too, or leave it out"
	if f.given.Partition != nil {
		return bench.Workload{}, usagef("--partition " + needsFile)
	}
	proof, err := simulatedProof(cmd, f.Circuit, f.given.RegisteredProof)
	return bench.Workload{Spec: simulate.Spec{
		Proof: proof, Sectors: int(f.sectors), Seed: f.seed,
		MinerID:      *cmp.Or(f.given.MinerID, new(uint64(defaultMinerID))),
		SectorNumber: *cmp.Or(f.given.SectorNumber, new(uint64(defaultSectorNumber))),
	}}, cmp.Or(err, refuseFlags(cmd, needsFile, "randomness", "comm-r-old", "comm-r-new", "comm-d-new"))
}

// blame puts the input file's path before an ErrBadInput.
func (f *workloadFlags) blame(err error) error {
	if f.path() != "" && errors.Is(err, engine.ErrBadInput) {
		return fmt.Errorf("%s: %w", inputName(f.path()), err)
	}
	return err
}
