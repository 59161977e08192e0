package task

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/filecoin-project/go-state-types/proof"
	"github.com/ipfs/go-cid"

	"github.com/kilnzk/kiln/internal/fil/statement"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
)

// ReadBatch is ParseBatch for the JSON that Go makes of its argument. A CID may also be a bare
// string. No field has a default, since a wrong one would pass for bad proofs.
func ReadBatch(data []byte) (*statement.Batch, error) {
	const form = "give the JSON of an AggregateSealVerifyProofAndInfos"
	var file struct {
		Miner, SealProof, AggregateProof, Infos json.RawMessage
		UpdateProof, UpdateProofType            any // of the like structures for SnapDeals
	}
	var sectors []json.RawMessage
	var info proof.AggregateSealVerifyProofAndInfos
	text, err := vanilla.JSON(data)
	if err == nil {
		err = readField("the file", text, &file)
	}
	if file.UpdateProof != nil || file.UpdateProofType != nil {
		return nil, BadInput(fmt.Errorf("%w: these are SnapDeals updates, whose aggregates the chain refuses: send each update's own proof", errors.ErrUnsupported))
	}
	err = cmp.Or(err, readField("Miner", file.Miner, &info.Miner), readField("SealProof", file.SealProof, &info.SealProof),
		readField("AggregateProof", file.AggregateProof, &info.AggregateProof), readField("Infos", file.Infos, &sectors))
	info.Infos = make([]proof.AggregateSealVerifyInfo, len(sectors))
	for i := 0; i < len(sectors) && err == nil; i++ {
		err = readSector(fmt.Sprintf("Infos[%d]", i), sectors[i], &info.Infos[i])
	}
	if err != nil {
		return nil, BadInput(fmt.Errorf("%w; %s", err, form))
	}
	return ParseBatch(info)
}

func readSector(name string, text json.RawMessage, info *proof.AggregateSealVerifyInfo) error {
	var sector struct{ Number, Randomness, InteractiveRandomness, SealedCID, UnsealedCID json.RawMessage }
	return cmp.Or(readField(name, text, &sector),
		readField(name+".Number", sector.Number, &info.Number),
		readField(name+".Randomness", sector.Randomness, &info.Randomness),
		readField(name+".InteractiveRandomness", sector.InteractiveRandomness, &info.InteractiveRandomness),
		readCID(name+".SealedCID", sector.SealedCID, &info.SealedCID),
		readCID(name+".UnsealedCID", sector.UnsealedCID, &info.UnsealedCID))
}

func readCID(name string, text json.RawMessage, dst *cid.Cid) error {
	if len(text) > 0 && text[0] == '"' {
		text = fmt.Appendf(nil, `{"/":%s}`, text)
	}
	return readField(name, text, dst)
}

// readField decodes a value that must be there, and names it in an error.
func readField(name string, text json.RawMessage, dst any) error {
	if len(text) == 0 || string(text) == "null" {
		return fmt.Errorf("there is no %s", name)
	}
	err := json.Unmarshal(text, dst)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok { // its own text is about Go's types
		return fmt.Errorf("%s cannot be a JSON %s", name, wrong.Value)
	}
	return in(name, err)
}
