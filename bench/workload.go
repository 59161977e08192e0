package bench

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/internal/fil/task"
)

// A Workload says what to prove: simulated sectors, different for each proof, or
// else one real input.
type Workload struct {
	// Circuit joins a proof type and a sector size, as in "porep-32g" or "window-post-2KiB".
	Circuit string
	// RegisteredProof picks a version of the circuit's proof. The default is the one
	// that mainnet uses most.
	RegisteredProof *int64
	// Sectors is the number in each WindowPoSt. The default is a full partition.
	Sectors int
	// SectorNumber is that of the first sector; the others follow it.
	MinerID, SectorNumber uint64
	// Seed picks the sectors' contents and the challenges.
	Seed uint64

	// Input, if set, is proved every time, and the other fields are ignored.
	Input *Input
}

// inputs are a workload's requests, in the form in which Curio sends them.
type inputs struct {
	description
	proof    fil.Registered
	requests []task.Request
}

// A description tells a report's reader what was proved.
type description struct {
	Circuit         string `json:"circuit"`
	RegisteredProof int64  `json:"registered_proof"`
	Sectors         int    `json:"sectors_per_proof"`
	Partitions      int    `json:"partitions_per_proof"`
	Simulated       bool   `json:"simulated"`
	// Distinct is the number of different inputs, which are proved in turn.
	Distinct int `json:"distinct_inputs"`

	name string
}

func describe(proof fil.Registered, sectors, partitions int) description {
	d := description{Circuit: proof.ID(), RegisteredProof: proof.Number, Sectors: sectors, Partitions: partitions, Distinct: 1}
	if d.name = proof.Circuit.String(); proof.Kind == fil.WindowPoSt {
		d.name += " of " + counted(sectors, "sector")
	}
	return d
}

// request returns the input of the i-th proof.
func (in *inputs) request(i int) task.Request { return in.requests[i%len(in.requests)] }

// prepare makes the inputs of as many proofs as wanted returns, given the number of
// partitions in each.
func (w Workload) prepare(ctx context.Context, say *narrator, wanted func(partitions int) int) (*inputs, error) {
	if w.Input != nil {
		return w.Input.prepare(ctx)
	}
	proof, err := w.proof()
	if err != nil {
		return nil, err
	}
	sectors := 1
	if proof.Kind == fil.WindowPoSt {
		sectors = cmp.Or(w.Sectors, proof.PoSt().Sectors)
	}
	in := &inputs{description: describe(proof, sectors, proof.Partitions(sectors)), proof: proof}
	in.Simulated, in.Distinct = true, wanted(in.Partitions)
	in.requests = make([]task.Request, in.Distinct)

	start := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range in.requests {
		group.Go(func() (err error) {
			in.requests[i], err = simulate.Request(ctx, simulate.Spec{
				Proof: proof, Sectors: sectors, MinerID: w.MinerID,
				SectorNumber: w.SectorNumber + uint64(i*sectors), Seed: w.Seed + uint64(i),
			})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("simulating a %s: %w", in.name, err)
	}
	say.sayf("simulated %s for %s in %s", counted(in.Distinct, "input"), in.name, seconds(time.Since(start).Seconds()))
	return in, nil
}

// proofs is an argument for prepare.
func proofs(n int) func(int) int { return func(int) int { return n } }

func (w Workload) proof() (fil.Registered, error) {
	circuit, err := fil.ParseCircuit(w.Circuit)
	switch {
	case err != nil:
		return fil.Registered{}, err
	case w.Sectors < 0:
		return fil.Registered{}, fmt.Errorf("a proof cannot have %d sectors", w.Sectors)
	case w.RegisteredProof == nil:
		return circuit.Usual(), nil
	}
	proof := fil.Registered{Circuit: circuit, Number: *w.RegisteredProof}
	if !slices.Contains(circuit.Versions(), proof) {
		return fil.Registered{}, fmt.Errorf("registered proof %d is not a %v", proof.Number, circuit)
	}
	return proof, nil
}
