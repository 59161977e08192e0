package task

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/filecoin-project/go-state-types/abi"

	"github.com/kilnzk/kiln/internal/snark"
)

// UnknownSector is the number of a BadSector whose payload does not start like a vanilla
// proof. No sector has it: the chain's numbers have 63 bits.
const UnknownSector abi.SectorNumber = math.MaxUint64

// A BadSector is a sector whose proof cannot go into a PoSt or an aggregate.
type BadSector struct {
	Index  int              // of its proof in the request
	Number abi.SectorNumber // or UnknownSector
	Err    error
}

// A SectorsError lists every bad sector of a PoSt or an aggregate, in the request's order.
type SectorsError struct {
	Bad   []BadSector
	Total int // proofs in the request
}

// Unwrap returns snark.ErrBadInput.
func (e *SectorsError) Unwrap() error { return snark.ErrBadInput }

// Error gives the reasons for the first few sectors, and the numbers of the rest.
func (e *SectorsError) Error() string {
	const explained = 5
	var text strings.Builder
	var sectors, proofs []string
	kind := "vanilla"
	if len(e.Bad) > 0 && errors.Is(e.Bad[0].Err, snark.ErrInvalidProof) {
		kind = "seal"
	}
	fmt.Fprintf(&text, "%v: bad %s proofs for %d of %d sectors", snark.ErrBadInput, kind, len(e.Bad), e.Total)
	for i, bad := range e.Bad {
		switch known := bad.Number != UnknownSector; {
		case i < explained && known:
			fmt.Fprintf(&text, "; sector %d (proof %d): %v", bad.Number, bad.Index, bad.Err)
		case i < explained:
			fmt.Fprintf(&text, "; proof %d: %v", bad.Index, bad.Err)
		case known:
			sectors = append(sectors, fmt.Sprint(bad.Number))
		default:
			proofs = append(proofs, fmt.Sprint(bad.Index))
		}
	}
	if sectors != nil {
		text.WriteString("; also sectors " + strings.Join(sectors, ", "))
	}
	if proofs != nil {
		text.WriteString("; also proofs " + strings.Join(proofs, ", "))
	}
	return text.String()
}
