package filecoin

import (
	"errors"
	"fmt"

	"github.com/filecoin-project/go-state-types/abi"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/fil/task"
)

// A SectorsError lists every sector whose vanilla proof keeps a PoSt from being made, or
// whose seal proof an aggregate. Skip those sectors and prove the rest. A wrong randomness,
// proof type or partition index is no sector's fault, and gives a plain [engine.ErrBadInput].
type SectorsError struct {
	Bad   []BadSector // in the order of the proofs
	Total int         // proofs given
}

// UnknownSector is the Number of a [BadSector] whose vanilla proof is empty, or does not
// start like one. It is above [abi.MaxSectorNumber]; find the sector by Index.
const UnknownSector abi.SectorNumber = task.UnknownSector

// A BadSector is one entry of a [SectorsError].
type BadSector struct {
	Index  int              // of its proof
	Number abi.SectorNumber // or UnknownSector
	Err    error
}

// Error gives the reasons for the first few sectors, and the numbers of the rest.
func (e *SectorsError) Error() string {
	inner := &task.SectorsError{Total: e.Total}
	for _, s := range e.Bad {
		inner.Bad = append(inner.Bad, task.BadSector{Index: s.Index, Number: uint64(s.Number), Err: s.Err})
	}
	return task.BadInput(inner).Error()
}

// Unwrap returns [engine.ErrBadInput].
func (e *SectorsError) Unwrap() error { return engine.ErrBadInput }

// publicError replaces the internal list of bad sectors with the one that callers can
// name.
func publicError(err error) error {
	inner, ok := errors.AsType[*task.SectorsError](err)
	if !ok {
		return err
	}
	public := &SectorsError{Total: inner.Total}
	for _, s := range inner.Bad {
		public.Bad = append(public.Bad, BadSector{Index: s.Index, Number: abi.SectorNumber(s.Number), Err: s.Err})
	}
	return public
}

// badArgument names the argument that err is about. It passes nil through.
func badArgument(name string, err error) error {
	if err == nil {
		return nil
	}
	return task.BadInput(fmt.Errorf("%s: %w", name, err))
}
