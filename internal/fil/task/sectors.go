package task

import (
	"fmt"
	"strings"
)

// A BadSector is a sector whose vanilla proof cannot go into a PoSt.
type BadSector struct {
	Index  int    // of its proof in the request
	Number uint64 // 0 if the proof is too short to have one
	Err    error
}

// A SectorsError lists every bad sector of a PoSt, in the request's order.
type SectorsError struct {
	Bad   []BadSector
	Total int // proofs in the request
}

// Error gives the reasons for the first few sectors, and the numbers of the rest.
func (e *SectorsError) Error() string {
	const explained = 5
	var text strings.Builder
	fmt.Fprintf(&text, "bad vanilla proofs for %d of %d sectors", len(e.Bad), e.Total)
	for i, sector := range e.Bad {
		switch {
		case i < explained:
			fmt.Fprintf(&text, "; sector %d (proof %d): %v", sector.Number, sector.Index, sector.Err)
		case i == explained:
			fmt.Fprintf(&text, "; also sectors %d", sector.Number)
		default:
			fmt.Fprintf(&text, ", %d", sector.Number)
		}
	}
	return text.String()
}
