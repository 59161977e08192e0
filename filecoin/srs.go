package filecoin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/snark/snarkpack"
)

// everyCircuit is the SRS's place in its memo.
var everyCircuit fil.Circuit

type referenceString struct {
	*snarkpack.SRS
	info KeyInfo
}

// aggregationKeys are all that making or verifying an aggregate needs.
type aggregationKeys struct {
	store   *keyStore
	of      fil.Circuit
	circuit *snark.VerifyingKey
	srs     *snarkpack.SRS
	info    KeyInfo
}

func (s *keyStore) aggregationKeys(ctx context.Context, c fil.Circuit) (*aggregationKeys, error) {
	path := filepath.Join(s.dir, params.SRSFile)
	srs, err := s.srs.get(ctx, everyCircuit, func() (*referenceString, error) { return s.openSRS(ctx, c, path) }, s.files(path)...)
	if err != nil {
		return nil, s.explainKeyError(markShortage(err), c, params.SRSFile)
	}
	key, err := s.verifyingKey(ctx, c)
	if err != nil {
		return nil, err
	}
	return &aggregationKeys{s, c, (*snark.VerifyingKey)(key.VerifyingKey), srs.SRS, key.info.and(srs.info)}, nil
}

func (k *aggregationKeys) aggregate(ctx context.Context, inputs [][]fr.Element, binding [32]byte, joined []byte) ([]byte, error) {
	var proofs []snark.Proof
	for proof := range slices.Chunk(joined, snark.ProofSize) {
		proofs = append(proofs, snark.Proof(proof))
	}
	aggregate, err := snarkpack.Aggregate(ctx, k.srs, &snarkpack.Statement{Key: k.circuit, Inputs: inputs, Binding: binding}, proofs)
	if errors.Is(err, snark.ErrBadSRS) { // the file's times do not show a bad read, so memo would keep it
		k.store.srs.forget(everyCircuit)
		err = k.store.explainKeyError(err, k.of, params.SRSFile)
	}
	return aggregate, err
}

func (k *aggregationKeys) verify(ctx context.Context, inputs [][]fr.Element, binding [32]byte, aggregate []byte) error {
	return snarkpack.Verify(ctx, k.srs, &snarkpack.Statement{Key: k.circuit, Inputs: inputs, Binding: binding}, aggregate)
}

// openSRS opens the SRS, and decides whether it may be used. c is the circuit that needs it.
func (s *keyStore) openSRS(ctx context.Context, c fil.Circuit, path string) (*referenceString, error) {
	if s.development {
		srs, err := snarkpack.Development()
		return &referenceString{srs, KeyInfo{Insecure: true}}, err
	}
	if isMissing(path) {
		return nil, fmt.Errorf("%w: no SRS to aggregate with: %w: %w; name the folder that has it, fetch it with `%s`, or make a test SRS with `kiln setup srs`",
			snark.ErrBadSRS, cmp.Or(params.CheckLink(path), errors.New(path)), fs.ErrNotExist, params.FetchCommand(s.dir, c.Size))
	}
	srs, err := snarkpack.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := s.checkOrigin(ctx, c, path)
	return &referenceString{srs, info}, err
}
