package lotusworker

import (
	"encoding/json"
	"fmt"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/proof"
	"github.com/google/uuid"
	"github.com/ipfs/go-cid"
)

// This file restates the part of Lotus's API that a proving worker needs. Lotus encodes by
// reflection, so the fields have its names. The types are those of its package storiface.

// apiVersion is 1.7.0, of which Lotus compares the first two numbers.
const apiVersion = 1<<16 | 7<<8

const methodPrefix = "Filecoin."

type (
	rpcRequest struct {
		Version string            `json:"jsonrpc"`
		ID      json.RawMessage   `json:"id"`
		Method  string            `json:"method"`
		Params  []json.RawMessage `json:"params"`
	}
	rpcResponse struct {
		Version string          `json:"jsonrpc"`
		ID      json.RawMessage `json:"id"`
		Result  any             `json:"result,omitempty"`
		Error   *rpcError       `json:"error,omitempty"`
	}
	rpcError struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	}
)

func (e *rpcError) Error() string { return e.Message }

// decodeParams fills one pointer from each of the request's parameters.
func (r *rpcRequest) decodeParams(into ...any) error {
	if len(r.Params) != len(into) {
		return fmt.Errorf("%s takes %d parameters, not %d", r.Method, len(into), len(r.Params))
	}
	for i, raw := range r.Params {
		if err := json.Unmarshal(raw, into[i]); err != nil {
			return fmt.Errorf("parameter %d of %s: %w", i+1, r.Method, err)
		}
	}
	return nil
}

type (
	sectorRef struct {
		ID        abi.SectorID
		ProofType abi.RegisteredSealProof
	}
	callID struct {
		Sector abi.SectorID
		ID     uuid.UUID
	}
	callError struct {
		Code    int
		Message string
	}
	sectorChallenge struct {
		SealProof    abi.RegisteredSealProof
		SectorNumber abi.SectorNumber
		SealedCID    cid.Cid
		Challenge    []uint64
		Update       bool
	}
	windowPoStResult struct {
		PoStProofs proof.PoStProof
		Skipped    []abi.SectorID
	}
	vanillaRequest struct {
		Miner     abi.ActorID
		Sector    sectorChallenge
		ProofType abi.RegisteredPoStProof
	}
	// A sectorStore is a storage path that holds a sector, and the processes that serve it.
	sectorStore struct {
		ID       string
		BaseURLs []string
		Weight   uint64
	}
)

// Bits of a set of a sector's files.
const (
	fileSealed = 2 << iota
	fileCache
	fileUpdate
	fileUpdateCache
)

type (
	workerInfo struct {
		Hostname        string
		IgnoreResources bool
		Resources       workerResources
	}
	workerResources struct {
		MemPhysical uint64
		CPUs        int
		Resources   map[string]map[abi.RegisteredSealProof]taskResources // by task type
	}
	taskResources struct {
		MinMemory      uint64
		MaxParallelism int
		MaxConcurrent  int
	}
	workerStats struct {
		Info    workerInfo
		Enabled bool
	}
)
