package bench

import (
	"context"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/task"
)

// An Input is the real input of one proof. Only Payloads is required. What else is
// set must agree with them, and the fields of other types of proof are ignored.
type Input struct {
	// Payloads holds one C1 output, or a vanilla proof for each PoSt sector or
	// SnapDeals partition. docs/inputs.md lists their forms.
	Payloads [][]byte

	// Type is "porep", "snap", "window-post" or "winning-post".
	Type            string
	SectorSize      uint64 // in bytes
	RegisteredProof *int64

	// With MinerID, a PoRep's replica id is checked, which takes the sector number
	// too. Without it, the proof is for the replica id that the C1 holds.
	MinerID, SectorNumber *uint64

	// Randomness is a PoSt's. Nil stands for zeros.
	Randomness []byte
	// Partition, if set, says that Payloads are that one partition of a WindowPoSt.
	Partition *int

	// The commitments of a SnapDeals update, as 32 bytes or as binary CIDs.
	CommROld, CommRNew, CommDNew []byte
}

// prepare validates the input, and returns it as that of every proof.
func (in *Input) prepare(ctx context.Context) (*inputs, error) {
	req := task.Request{
		Payloads: in.Payloads, SectorSize: fil.SectorSize(in.SectorSize), RegisteredProof: in.RegisteredProof,
		MinerID: in.MinerID, SectorNumber: in.SectorNumber, Randomness: in.Randomness, Partition: in.Partition,
		CommROld: in.CommROld, CommRNew: in.CommRNew, CommDNew: in.CommDNew,
	}
	if in.Type != "" {
		var err error
		if req.Kind, err = fil.ParseKind(in.Type); err != nil {
			return nil, task.BadInput(err)
		}
	}
	t, err := task.Parse(ctx, req)
	if err != nil {
		return nil, err
	}
	return &inputs{describe(t.Proof, len(t.Sectors), len(t.Inputs)), t.Proof, []task.Request{req}}, nil
}
