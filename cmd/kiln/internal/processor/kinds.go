package processor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/ipfs/go-cid"

	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
)

// A Kind is a kind of task.
type Kind struct {
	Name    string // damocles' own
	Summary string
	Proof   filecoin.Kind
	// prove returns the reply's output.
	prove func(context.Context, job) (any, error)
}

// A job is a request, and what proves it.
type job struct {
	filecoin.SectorReader
	line []byte
	log  *slog.Logger
}

// Kinds returns those that kiln serves.
func Kinds() []Kind {
	return []Kind{
		{"c2", "Make seal proofs", filecoin.Seal, proveSeal},
		{"snap_prove", "Make SnapDeals proofs", filecoin.Update, proveUpdate},
		{"window_post", "Make WindowPoSts from sectors' files", filecoin.WindowPoSt, proveWindow},
		{"winning_post", "Make WinningPoSts from sectors' files", filecoin.WinningPoSt, proveWinning},
	}
}

func proveSeal(ctx context.Context, j job) (any, error) {
	miner, sector, err := vanilla.TaskSector(j.line)
	if err != nil {
		return nil, task.BadInput(fmt.Errorf("the request: %w", err))
	}
	if sector == nil || miner == nil {
		return nil, task.BadInput(errors.New("the task lacks sector_id or miner_id, so it is not a c2 task"))
	}
	// The line is one of a C1 output's wrappers, whose reader also compares prover_id with miner_id.
	proof, err := j.Prover.SealCommitPhase2(ctx, j.line, abi.SectorNumber(*sector), abi.ActorID(*miner))
	return map[string]any{"proof": numbers(proof)}, err
}

func proveUpdate(ctx context.Context, j job) (any, error) {
	proofs, claims, err := vanilla.ReadList(j.line)
	if err != nil {
		return nil, task.BadInput(err)
	}
	if claims.RegisteredProof == nil {
		return nil, task.BadInput(errors.New("the request is not a whole snap_prove task, with registered_proof and vannilla_proofs"))
	}
	oldSealed, oldErr := commitment("comm_r_old", fil.Sealed(), claims.CommROld)
	newSealed, newErr := commitment("comm_r_new", fil.Sealed(), claims.CommRNew)
	unsealed, dataErr := commitment("comm_d_new", fil.Unsealed(), claims.CommDNew)
	if err := cmp.Or(oldErr, newErr, dataErr); err != nil {
		return nil, task.BadInput(err)
	}
	proof, err := j.Prover.GenerateUpdateProofWithVanilla(ctx, abi.RegisteredUpdateProof(*claims.RegisteredProof), oldSealed, newSealed, unsealed, proofs)
	return numbers(proof), err
}

func commitment(name string, kind fil.CommitmentKind, given []byte) (cid.Cid, error) {
	if given == nil {
		return cid.Undef, fmt.Errorf("the task has no %s", name)
	}
	value, err := kind.FromBytes(given)
	if err != nil {
		return cid.Undef, fmt.Errorf("%s: %w", name, err)
	}
	return kind.CID(value), nil
}

// numbers makes bytes encode as serde wants them: a list of numbers, not base64.
func numbers(data []byte) []uint16 {
	list := make([]uint16, len(data))
	for i, b := range data {
		list[i] = uint16(b)
	}
	return list
}
