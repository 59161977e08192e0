package task

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
)

// File returns the payloads as the file that --c1 or --vanilla reads.
func (r Request) File() []byte {
	if r.Kind == fil.PoRep {
		return r.Payloads[0]
	}
	return vanilla.JoinList(r.Payloads)
}

// WithList returns r with the payloads of a --vanilla file, and with what else that
// says. An error matches snark.ErrBadInput.
func (r Request) WithList(file []byte) (Request, error) {
	payloads, claims, err := vanilla.ReadList(file)
	r.Payloads = payloads
	err = cmp.Or(err,
		merge("registered proof", &r.RegisteredProof, claims.RegisteredProof),
		merge("miner", &r.MinerID, claims.MinerID),
		merge("sector", &r.SectorNumber, claims.SectorNumber),
		mergeCommitment("comm_r_old", &r.CommROld, claims.CommROld),
		mergeCommitment("comm_r_new", &r.CommRNew, claims.CommRNew),
		mergeCommitment("comm_d_new", &r.CommDNew, claims.CommDNew),
	)
	if err != nil {
		return r, BadInput(err)
	}
	return r, nil
}

// merge sets a value that the request lacks to the wrapper's, and otherwise compares them.
func merge[T int64 | uint64](name string, given **T, wrapped *T) error {
	if *given = cmp.Or(*given, wrapped); wrapped != nil && **given != *wrapped {
		return fmt.Errorf("the request is for %s %d, but the input's wrapper says %d", name, **given, *wrapped)
	}
	return nil
}

func mergeCommitment(name string, given *[]byte, wrapped []byte) error {
	if *given == nil {
		*given = wrapped
	} else if wrapped != nil && !bytes.Equal(*given, wrapped) {
		return fmt.Errorf("the request's %s is %x, but the input's wrapper says %x", name, *given, wrapped)
	}
	return nil
}
