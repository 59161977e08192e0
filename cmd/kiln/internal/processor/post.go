package processor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/proof"

	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/task"
)

// A postTask is a window_post or a winning_post task.
type postTask struct {
	Miner     abi.ActorID `json:"miner_id"`
	ProofType string      `json:"proof_type"`
	Seed      []byte      `json:"seed"`
	Replicas  []struct {
		Sector *abi.SectorNumber `json:"sector_id"`
		CommR  []byte            `json:"comm_r"`
		Cache  string            `json:"cache_dir"`
		Sealed string            `json:"sealed_file"`
	} `json:"replicas"`
}

func readPoStTask(line []byte) (*postTask, []filecoin.PrivateSectorInfo, error) {
	var request struct {
		Task postTask `json:"task"`
	}
	if err := json.Unmarshal(line, &request); err != nil {
		return nil, nil, task.BadInput(fmt.Errorf("the request: %w", err))
	}
	registered, err := fil.PoStByName(request.Task.ProofType)
	if err != nil {
		return nil, nil, task.BadInput(fmt.Errorf("proof_type: %w", err))
	}
	var sectors []filecoin.PrivateSectorInfo
	for i, replica := range request.Task.Replicas {
		sealed, err := commitment("comm_r", fil.Sealed(), replica.CommR)
		if replica.Sector == nil {
			err = cmp.Or(err, errors.New("the task has no sector_id"))
		}
		if err != nil {
			return nil, nil, task.BadInput(fmt.Errorf("replicas[%d]: %w", i, err))
		}
		sectors = append(sectors, filecoin.PrivateSectorInfo{
			SectorInfo:    proof.SectorInfo{SectorNumber: *replica.Sector, SealedCID: sealed},
			PoStProofType: abi.RegisteredPoStProof(registered.Number), SealedSectorPath: replica.Sealed, CacheDirPath: replica.Cache,
		})
	}
	return &request.Task, sectors, nil
}

// proveWindow answers faulty sectors with their numbers, and not with an error: damocles then
// asks again without them. Only the log has the reasons.
func proveWindow(ctx context.Context, j job) (any, error) {
	t, sectors, err := readPoStTask(j.line)
	if err != nil {
		return nil, err
	}
	proofs, faulty, err := j.GenerateWindowPoSt(ctx, t.Miner, sectors, t.Seed)
	if bad, ok := errors.AsType[*filecoin.SectorsError](err); ok && faulty != nil {
		for _, s := range bad.Bad {
			j.log.Error("faulty sector", "miner", uint64(t.Miner), "sector", uint64(s.Number), "error", s.Err)
		}
		err = nil
	}
	return map[string]any{"proofs": proofNumbers(proofs), "faults": append([]abi.SectorNumber{}, faulty...)}, err
}

func proveWinning(ctx context.Context, j job) (any, error) {
	t, sectors, err := readPoStTask(j.line)
	if err != nil {
		return nil, err
	}
	proofs, err := j.GenerateWinningPoSt(ctx, t.Miner, sectors, t.Seed)
	return map[string]any{"proofs": proofNumbers(proofs)}, err
}

// proofNumbers never returns nil, since serde does not take null for a list.
func proofNumbers(proofs []proof.PoStProof) [][]uint16 {
	lists := [][]uint16{}
	for _, p := range proofs {
		lists = append(lists, numbers(p.ProofBytes))
	}
	return lists
}
