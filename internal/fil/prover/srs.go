package prover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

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

// openSRS opens the SRS, and decides whether it may be used. c is the circuit that needs it.
func (s *keyStore) openSRS(ctx context.Context, c fil.Circuit) (*referenceString, error) {
	if s.development {
		srs, err := snarkpack.Development()
		return &referenceString{srs, KeyInfo{Insecure: true}}, err
	}
	path := filepath.Join(s.dir, params.SRSFile)
	if isMissing(path) {
		return nil, fmt.Errorf("%w: no SRS to aggregate with: %w: %w; name the folder that has it, fetch it with `%s`, or make a test SRS with `kiln setup srs`",
			snark.ErrBadSRS, cmp.Or(params.CheckLink(path), errors.New(path)), fs.ErrNotExist, params.FetchCommand(s.dir, c.Size))
	}
	srs, err := snarkpack.Open(path)
	if err != nil {
		return nil, err
	}
	info := KeyInfo{Insecure: srs.Insecure()}
	if info.Insecure {
		err = snark.BlameKey(path, fmt.Errorf("%w: it is an insecure development SRS", params.ErrNotPublished))
	} else {
		err = params.CheckPublishedSRS(ctx, path, false, nil)
	}
	if err != nil && (s.publishedOnly || !errors.Is(err, params.ErrNotPublished)) {
		return nil, err
	}
	if info.Published = err == nil; !info.Published {
		s.log.Warn("the network rejects aggregates made with this SRS", "reason", err)
		s.log.Settle()
	}
	return &referenceString{srs, info}, nil
}
