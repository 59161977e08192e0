package cuzk

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/internal/fil/task"
)

func TestRequestsSurviveTheWire(t *testing.T) {
	for _, kind := range fil.Kinds() {
		for _, proof := range (fil.Circuit{Kind: kind, Size: fil.Size2KiB}).Versions() {
			spec := simulate.Spec{Proof: proof, MinerID: 1000}
			if kind == fil.WindowPoSt {
				spec.Partition = 3
			}
			req, err := simulate.Request(t.Context(), spec)
			require.NoError(t, err)
			want, err := task.Parse(t.Context(), req)
			require.NoError(t, err)

			sent := NewSubmitProofRequest("id", req)
			sent.SectorSize = uint64(fil.Size32GiB) // as cuzk-bench sends it
			wire, err := proto.Marshal(sent)
			require.NoError(t, err)
			var received pb.SubmitProofRequest
			require.NoError(t, proto.Unmarshal(wire, &received))
			got, err := task.Parse(t.Context(), Request(&received))
			require.NoError(t, err, proof)
			assert.Equal(t, want.Proof, got.Proof)
			assert.Equal(t, want.Inputs, got.Inputs)
		}
	}
}

func TestAnExactRequestKeepsItsZerosAndItsGaps(t *testing.T) {
	payloads, randomness := [][]byte{{1}}, make([]byte, 32)
	for _, want := range []task.Request{
		{Kind: fil.PoRep, Payloads: payloads, MinerID: new(uint64), SectorNumber: new(uint64), Aggregate: true},
		{Kind: fil.PoRep, Payloads: payloads, SectorNumber: new(uint64(7))},
		{Kind: fil.Snap, Payloads: payloads, RegisteredProof: new(int64), CommROld: []byte{2}, CommRNew: []byte{3}, CommDNew: []byte{4}},
		{Kind: fil.WindowPoSt, Payloads: payloads, Randomness: randomness, RegisteredProof: new(int64(-1))},
		{Kind: fil.WindowPoSt, Payloads: payloads, Randomness: randomness, Partition: new(0)},
		{Kind: fil.WindowPoSt, Payloads: payloads, Randomness: randomness, Partition: new(1 << 40)},
	} {
		wire, err := proto.Marshal(NewExactRequest("id", want))
		require.NoError(t, err)
		var received pb.SubmitProofRequest
		require.NoError(t, proto.Unmarshal(wire, &received))
		assert.Equal(t, want, Request(&received))
	}
}

func TestStatedValuesAreChecked(t *testing.T) {
	for name, c := range map[string]struct {
		kind   fil.Kind
		change func(*pb.SubmitProofRequest)
	}{
		"miner":      {fil.PoRep, func(x *pb.SubmitProofRequest) { x.MinerId++ }},
		"sector":     {fil.PoRep, func(x *pb.SubmitProofRequest) { x.SectorNumber++ }},
		"commitment": {fil.Snap, func(x *pb.SubmitProofRequest) { x.CommRNew = x.GetCommROld() }},
		"proof type": {fil.WinningPoSt, func(x *pb.SubmitProofRequest) { x.RegisteredProof = 3 }},
	} {
		req, err := simulate.Request(t.Context(), simulate.Spec{Proof: fil.Circuit{Kind: c.kind, Size: fil.Size2KiB}.Usual(), MinerID: 1000})
		require.NoError(t, err)
		message := NewSubmitProofRequest("", req)
		c.change(message)
		_, err = task.Parse(t.Context(), Request(message))
		assert.Error(t, err, name)
	}
}
