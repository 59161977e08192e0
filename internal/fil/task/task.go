// Package task turns a request for a proof of any kind into checked work: it reads
// the vanilla proofs, validates them natively against what the chain will ask, and
// lays them out as partitions. It needs no key.
package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/synth"
)

// A Request is the input of a proof as it arrives. Only Payloads is required. What
// else is set must agree with them, and fields of other kinds are ignored.
type Request struct {
	Kind            fil.Kind
	RegisteredProof *int64
	SectorSize      fil.SectorSize
	// Payloads holds one C1 output in any of its forms, or a vanilla proof for each
	// PoSt sector or SnapDeals partition.
	Payloads [][]byte

	// With MinerID, a PoRep's replica id is checked, which takes the sector number
	// too. Without it, the proof is for the replica id that the C1 holds.
	MinerID, SectorNumber *uint64
	// Aggregate asks for a non-interactive PoRep as the chain takes it, and not as its
	// circuit proofs. It makes no difference to other proofs.
	Aggregate bool

	// Randomness is a PoSt's. Nil stands for zeros.
	Randomness []byte
	// Partition, if set, says that Payloads are that one partition of a WindowPoSt.
	Partition *int

	// The commitments of a SnapDeals update, as 32 bytes or as binary CIDs.
	CommROld, CommRNew, CommDNew []byte
}

// A Task is a valid request. It is immutable, and keeps none of the request's bytes.
type Task struct {
	Proof fil.Registered
	// Sectors are the sectors' numbers, in proof order, where the request has them.
	Sectors []uint64
	// Inputs holds each partition's public inputs as the chain derives them, without
	// the constant one, and Definitions its assignment of the circuit.
	Inputs      [][]fr.Element
	Definitions []synth.Definition
	// Aggregate says that the result is the aggregate of the partitions' proofs. Binding is
	// a PoRep's statement.Binding.
	Aggregate bool
	Binding   [32]byte
}

// Parse reads and validates a request, on all cores. An error that is not the
// context's matches snark.ErrBadInput; for a PoSt it may be a *SectorsError.
func Parse(ctx context.Context, req Request) (*Task, error) {
	t, err := parse(ctx, &req)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, BadInput(err)
	}
	return t, nil
}

// BadInput makes an error match snark.ErrBadInput.
func BadInput(err error) error {
	if errors.Is(err, snark.ErrBadInput) {
		return err
	}
	return fmt.Errorf("%w: %w", snark.ErrBadInput, err)
}

func parse(ctx context.Context, req *Request) (*Task, error) {
	if len(req.Payloads) == 0 {
		return nil, errors.New("there is no vanilla proof")
	}
	if len(req.Payloads) > vanilla.MaxProofs {
		return nil, fmt.Errorf("there are %d vanilla proofs, and the limit is %d", len(req.Payloads), vanilla.MaxProofs)
	}
	if err := req.settleKind(); err != nil {
		return nil, err
	}
	if req.Partition != nil && *req.Partition != 0 && req.Kind != fil.WindowPoSt {
		return nil, fmt.Errorf("a partition index applies only to window-post, not to %v", req.Kind)
	}
	switch req.Kind {
	case fil.PoRep:
		return parseSeal(ctx, req)
	case fil.Snap:
		return parseUpdate(ctx, req)
	case fil.WindowPoSt, fil.WinningPoSt:
		return parsePoSt(ctx, req)
	}
	return nil, fmt.Errorf("unknown %v", req.Kind)
}

// settleKind detects the kind if the request has none, and reports a wrong one more
// clearly than the payload's decoder would.
func (r *Request) settleKind() error {
	apparent := vanilla.KindOf(r.Payloads[0])
	if r.Kind == 0 {
		if r.Kind = cmp.Or(listKind(r.Payloads), apparent); r.Kind == 0 {
			return errors.New("the input does not look like a vanilla proof of any type")
		}
	}
	if apparent != r.Kind && readsAs(apparent, r.Payloads[0]) && (len(r.Payloads) == 1 || !r.Kind.IsPoSt()) {
		return fmt.Errorf("the input is a %v vanilla proof, but the type is %v", apparent, r.Kind)
	}
	return nil
}

// listKind returns the kind of the first payload that starts like a PoSt's or an update's,
// or 0. So a failed read at the head of a list does not decide.
func listKind(payloads [][]byte) fil.Kind {
	for _, payload := range payloads {
		if kind := vanilla.KindOf(payload); kind != 0 && kind != fil.PoRep {
			return kind
		}
	}
	return 0
}

func readsAs(kind fil.Kind, payload []byte) bool {
	var err error
	switch kind {
	case fil.PoRep:
		_, err = vanilla.ReadC1(payload)
	case fil.Snap:
		_, _, err = vanilla.ReadSnapProof(payload)
	default:
		_, _, err = vanilla.ReadPoStSector(payload)
	}
	return err == nil
}

// size returns the sector size that the request states, or 0.
func (r *Request) size() (fil.SectorSize, error) {
	if r.RegisteredProof == nil {
		return r.SectorSize, nil
	}
	proof, err := fil.Lookup(r.Kind, *r.RegisteredProof)
	if err == nil && r.SectorSize != 0 && r.SectorSize != proof.Size {
		err = fmt.Errorf("the sector size is %v, but the proof is %v", r.SectorSize, proof)
	}
	return proof.Size, err
}

// candidates returns the registered proofs that the request leaves open for payloads
// of that size, the likeliest first.
func (r *Request) candidates(size fil.SectorSize) ([]fil.Registered, error) {
	stated, err := r.size()
	if err != nil {
		return nil, err
	}
	if stated != 0 && stated != size {
		return nil, fmt.Errorf("the vanilla proof is of a %v sector, but the request is for %v: check the registered proof or sector size", size, stated)
	}
	circuit := fil.Circuit{Kind: r.Kind, Size: size}
	if r.RegisteredProof != nil {
		return []fil.Registered{{Circuit: circuit, Number: *r.RegisteredProof}}, nil
	}
	others := slices.DeleteFunc(circuit.Versions(), func(p fil.Registered) bool { return p == circuit.Usual() })
	return append([]fil.Registered{circuit.Usual()}, others...), nil
}

// bestFit returns the first candidate of those with the highest score. It serves
// encodings that do not name their registered proof, which can be told from the nodes
// that they open.
func bestFit(candidates []fil.Registered, score func(fil.Registered) int) fil.Registered {
	best, bestScore := candidates[0], -1
	if len(candidates) == 1 {
		return best
	}
	for _, proof := range candidates {
		if s := score(proof); s > bestScore {
			best, bestScore = proof, s
		}
	}
	return best
}
