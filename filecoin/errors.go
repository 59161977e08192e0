package filecoin

import (
	"fmt"

	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/fil/task"
)

// ErrUnpublishedKey means that a key or the SRS is not the one that Filecoin published,
// and that [Config.AllowUnpublishedKeys] is off. The error also matches [engine.ErrBadKey].
var ErrUnpublishedKey = params.ErrNotPublished

// A SectorsError lists every sector whose vanilla proof keeps a PoSt from being made, or
// whose seal proof an aggregate. Skip those sectors and prove the rest. Its fields are
//
//	Bad   []BadSector // in the order of the proofs
//	Total int         // proofs given
//
// It matches [engine.ErrBadInput]. A wrong randomness, proof type or partition index is no
// sector's fault, and gives a plain ErrBadInput.
type SectorsError = task.SectorsError

// A BadSector is one entry of a [SectorsError]. Its fields are
//
//	Index  int              // of its proof
//	Number abi.SectorNumber // or UnknownSector
//	Err    error
type BadSector = task.BadSector

// UnknownSector is the Number of a [BadSector] whose vanilla proof is empty, or does not
// start like one. It is above the chain's numbers; find the sector by Index.
const UnknownSector = task.UnknownSector

// badArgument names the argument that err is about. It passes nil through.
func badArgument(name string, err error) error {
	if err == nil {
		return nil
	}
	return task.BadInput(fmt.Errorf("%s: %w", name, err))
}
