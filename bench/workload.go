package bench

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/sys/plain"
)

// A Workload says what to prove: simulated sectors, different for each proof, or
// else one real input.
type Workload struct {
	// Spec is that of the first proof. The later ones have the sectors that follow.
	simulate.Spec
	// Input, if set, is proved every time instead.
	Input *task.Request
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
		d.name += " of " + plain.Count(sectors, "sector")
	}
	return d
}

// request returns the input of the i-th proof.
func (in *inputs) request(i int) task.Request { return in.requests[i%len(in.requests)] }

// prepare makes the inputs of as many proofs as wanted returns, given the number of
// partitions in each.
func (w Workload) prepare(ctx context.Context, progress *progressLog, wanted func(partitions int) int) (*inputs, error) {
	if w.Input != nil {
		t, err := task.Parse(ctx, *w.Input)
		if err != nil {
			return nil, err
		}
		return &inputs{describe(t.Proof, len(t.Sectors), len(t.Inputs)), t.Proof, []task.Request{*w.Input}}, nil
	}
	proof, sectors := w.Proof, 1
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
	progress.printf("simulated %s for %s in %s", plain.Count(in.Distinct, "input"), in.name, seconds(time.Since(start).Seconds()))
	return in, nil
}

// proofs is an argument for prepare.
func proofs(n int) func(int) int { return func(int) int { return n } }
