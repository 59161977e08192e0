// Package request turns the arguments of filecoin-ffi's calls into a task.Request, for a
// prover in this process and for the daemon's client alike. It reads no vanilla proof.
// Its errors match snark.ErrBadInput.
package request

import (
	"fmt"
	"math"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/ipfs/go-cid"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/statement"
	"github.com/kilnzk/kiln/internal/fil/task"
)

// Seal asks for the proof of a miner's sector, as the chain takes it.
func Seal(phase1Output []byte, sector abi.SectorNumber, miner abi.ActorID) task.Request {
	req := SealOfAnyMiner(phase1Output, sector)
	req.MinerID, req.Aggregate = new(uint64(miner)), true
	return req
}

// SealOfAnyMiner asks for circuit proofs, for the replica id in phase1Output.
func SealOfAnyMiner(phase1Output []byte, sector abi.SectorNumber) task.Request {
	return task.Request{Kind: fil.PoRep, Payloads: [][]byte{phase1Output}, SectorNumber: new(uint64(sector))}
}

// Update asks for the proof of a SnapDeals update.
func Update(proofType abi.RegisteredUpdateProof, oldSealed, newSealed, unsealed cid.Cid, vanillaProofs [][]byte) (task.Request, error) {
	_, err := UpdateStatement(proofType, oldSealed, newSealed, unsealed)
	return task.Request{
		Kind: fil.Snap, RegisteredProof: new(int64(proofType)), Payloads: vanillaProofs,
		CommROld: oldSealed.Bytes(), CommRNew: newSealed.Bytes(), CommDNew: unsealed.Bytes(),
	}, err
}

// UpdateStatement returns what the proof of an update must show.
func UpdateStatement(proofType abi.RegisteredUpdateProof, oldSealed, newSealed, unsealed cid.Cid) (*statement.Update, error) {
	proof, proofErr := fil.Lookup(fil.Snap, int64(proofType))
	commROld, oldErr := fil.Sealed().FromCID(oldSealed)
	commRNew, newErr := fil.Sealed().FromCID(newSealed)
	commDNew, dataErr := fil.Unsealed().FromCID(unsealed)
	for i, err := range []error{proofErr, oldErr, newErr, dataErr} {
		if err != nil {
			names := []string{"the proof type", "the old sealed CID", "the new sealed CID", "the unsealed CID"}
			return nil, task.BadInput(fmt.Errorf("%s: %w", names[i], err))
		}
	}
	return &statement.Update{Size: proof.Size, CommROld: commROld, CommRNew: commRNew, CommDNew: commDNew}, nil
}

// PoSt asks for a WinningPoSt, or for a WindowPoSt of as many partitions as it takes.
func PoSt(kind fil.Kind, proofType abi.RegisteredPoStProof, randomness abi.PoStRandomness, vanillaProofs [][]byte) (task.Request, error) {
	if _, err := statement.Randomness(randomness); err != nil { // a request would take nil for zeros
		return task.Request{}, task.BadInput(err)
	}
	return task.Request{Kind: kind, RegisteredProof: new(int64(proofType)), Randomness: randomness, Payloads: vanillaProofs}, nil
}

// Partition asks for one partition of a WindowPoSt.
func Partition(proofType abi.RegisteredPoStProof, randomness abi.PoStRandomness, vanillaProofs [][]byte, index uint) (task.Request, error) {
	if index > math.MaxInt {
		return task.Request{}, task.BadInput(fmt.Errorf("the partition index %d is out of range", index))
	}
	req, err := PoSt(fil.WindowPoSt, proofType, randomness, vanillaProofs)
	req.Partition = new(int(index))
	return req, err
}
