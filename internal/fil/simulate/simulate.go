// Package simulate makes valid vanilla proofs for sectors that do not exist, in
// seconds at any size. Only the nodes that a proof opens are true, which is all that
// a verifier sees. The data is of no use on a real chain, where the commitments come
// before the challenges.
package simulate

import (
	"context"
	"fmt"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
)

// A Spec describes what to simulate. Equal specs give equal bytes.
type Spec struct {
	Proof fil.Registered
	// Seed chooses the data, the ticket and the challenges. Sectors that differ in
	// miner or number differ in their data too.
	Seed                  uint64
	MinerID, SectorNumber uint64

	// Sectors is the number of a WindowPoSt's sectors, which are numbered from
	// SectorNumber up. The default is one full partition.
	Sectors int
	// Partition is the index of a WindowPoSt's one partition. With more sectors than
	// one holds, it must be 0.
	Partition int
	// Randomness is a PoSt's. The default follows from Seed.
	Randomness []byte
}

// Request returns a complete request, in the form in which Curio sends it.
func Request(ctx context.Context, spec Spec) (task.Request, error) {
	if known, err := fil.Lookup(spec.Proof.Kind, spec.Proof.Number); err != nil || known != spec.Proof {
		return task.Request{}, fmt.Errorf("cannot simulate %v: there is no such proof", spec.Proof)
	}
	req := task.Request{
		Kind:            spec.Proof.Kind,
		RegisteredProof: &spec.Proof.Number,
		SectorSize:      spec.Proof.Size,
		MinerID:         &spec.MinerID,
		SectorNumber:    &spec.SectorNumber,
	}
	var err error
	switch spec.Proof.Kind {
	case fil.PoRep:
		var seal *vanilla.Seal
		if seal, err = Seal(ctx, spec); err == nil {
			req.Payloads = [][]byte{vanilla.Wrap(seal.JSON(spec.Proof), spec.SectorNumber, seal.Size)}
		}
	case fil.Snap:
		err = addUpdate(ctx, &req, spec)
	default:
		err = addPoSt(ctx, &req, spec)
	}
	return req, err
}

// Task returns the spec's request, parsed and validated.
func Task(ctx context.Context, spec Spec) (*task.Task, error) {
	req, err := Request(ctx, spec)
	if err != nil {
		return nil, err
	}
	return task.Parse(ctx, req)
}

// source returns the random values of one sector.
func (s *Spec) source(sector uint64) source {
	return source{}.sub(fmt.Sprintf("%v, seed %d, miner %d, sector %d", s.Proof.Circuit, s.Seed, s.MinerID, sector))
}
