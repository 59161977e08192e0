// Package cuzk converts between the requests of the cuzk.v1 service and kiln's own. Its
// subpackages hold the generated stubs, the client, the config file and the addresses.
package cuzk

import (
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
)

// Request returns what the message asks for, sharing its bytes.
//
// proto3 cannot tell zero from absent, so a registered proof or a miner of zero
// counts as not given, and the payload decides. The sector size, and a PoRep's
// registered proof, are left out: cuzk ignores them, and its clients send values
// that do not match. None of that applies to a message with Exact.
func Request(x *pb.SubmitProofRequest) task.Request {
	req := task.Request{Kind: fil.Kind(x.GetProofKind()), Payloads: x.GetVanillaProofs()}
	if len(x.GetVanillaProof()) > 0 && (req.Kind == fil.PoRep || len(req.Payloads) == 0) {
		req.Payloads = [][]byte{x.GetVanillaProof()}
	}
	if x.GetRegisteredProof() != 0 && req.Kind != fil.PoRep {
		req.RegisteredProof = new(int64(x.GetRegisteredProof()))
	}
	switch req.Kind {
	case fil.PoRep:
		req.Aggregate = true
		if x.GetMinerId() != 0 {
			req.MinerID, req.SectorNumber = new(x.GetMinerId()), new(x.GetSectorNumber())
		}
	case fil.Snap:
		req.CommROld, req.CommRNew, req.CommDNew = x.GetCommROld(), x.GetCommRNew(), x.GetCommDNew()
	case fil.WindowPoSt:
		req.Partition = new(int(x.GetPartitionIndex()))
		fallthrough
	case fil.WinningPoSt:
		req.Randomness = append([]byte{}, x.GetRandomness()...) // nil would stand for zeros
	}
	if exact := x.GetExact(); exact != nil {
		req.RegisteredProof, req.MinerID, req.SectorNumber, req.Partition = exact.RegisteredProof, exact.MinerId, exact.SectorNumber, nil
		if exact.PartitionIndex != nil {
			req.Partition = new(int(exact.GetPartitionIndex()))
		}
		if req.Kind == fil.PoRep {
			req.Payloads, req.Aggregate = [][]byte{x.GetVanillaProof()}, !exact.GetCircuitProofs()
		}
	}
	return req
}

// NewSubmitProofRequest returns the message that Curio would send for req, which
// must have a payload.
func NewSubmitProofRequest(id string, req task.Request) *pb.SubmitProofRequest {
	kind := req.Kind
	if kind == 0 {
		kind = vanilla.KindOf(req.Payloads[0])
	}
	x := &pb.SubmitProofRequest{
		RequestId: id, ProofKind: pb.ProofKind(kind), SectorSize: uint64(req.SectorSize),
		RegisteredProof: uint64(orZero(req.RegisteredProof)), PartitionIndex: uint32(orZero(req.Partition)),
		MinerId: orZero(req.MinerID), SectorNumber: orZero(req.SectorNumber), Randomness: req.Randomness,
		CommROld: req.CommROld, CommRNew: req.CommRNew, CommDNew: req.CommDNew,
	}
	if kind == fil.PoRep {
		x.VanillaProof = req.Payloads[0]
	} else {
		x.VanillaProofs = req.Payloads
	}
	if kind.IsPoSt() && x.Randomness == nil {
		x.Randomness = make([]byte, fil.NodeBytes)
	}
	return x
}

// NewExactRequest returns a message from which Request gives back req, which must have a kind.
func NewExactRequest(id string, req task.Request) *pb.SubmitProofRequest {
	x := NewSubmitProofRequest(id, req)
	x.Exact = &pb.Exact{RegisteredProof: req.RegisteredProof, MinerId: req.MinerID, SectorNumber: req.SectorNumber}
	x.Exact.CircuitProofs = req.Kind == fil.PoRep && !req.Aggregate
	if req.Partition != nil {
		x.Exact.PartitionIndex = new(int64(*req.Partition))
	}
	return x
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
