// Package fil names Filecoin's proofs: their kinds, sector sizes, circuit shapes,
// registered numbers and key files. It holds the network's constants and nothing
// that computes.
package fil

import (
	"fmt"
	"slices"
	"strings"

	"github.com/filecoin-project/go-state-types/abi"
)

// A Kind is one of the four things that a storage provider proves. The values are
// those of cuzk's ProofKind; zero is none of them.
type Kind int

// The kinds of proof.
const (
	PoRep Kind = iota + 1
	Snap
	WindowPoSt
	WinningPoSt
)

// Kinds returns every kind.
func Kinds() []Kind { return []Kind{PoRep, Snap, WindowPoSt, WinningPoSt} }

// names returns the kind's own name, then its aliases.
func (k Kind) names() []string {
	switch k {
	case PoRep:
		return []string{"porep", "porep-c2", "seal-commit"}
	case Snap:
		return []string{"snap", "snap-deals", "snap-update", "snapdeals", "update"}
	case WindowPoSt:
		return []string{"window-post", "wpost", "windowpost"}
	case WinningPoSt:
		return []string{"winning-post", "winning", "winningpost"}
	}
	return []string{fmt.Sprintf("proof kind %d", int(k))}
}

// String returns the name that the command line uses, such as "window-post".
func (k Kind) String() string { return k.names()[0] }

// IsPoSt reports whether k is WindowPoSt or WinningPoSt.
func (k Kind) IsPoSt() bool { return k == WindowPoSt || k == WinningPoSt }

// KeyName returns the name of the kind's key for a sector size, such as "porep-32g",
// or "" if there is no such key.
func (k Kind) KeyName(size abi.SectorSize) string {
	if circuit := (Circuit{Kind: k, Size: SectorSize(size)}); circuit.Valid() {
		return circuit.ID()
	}
	return ""
}

// ParseKind reads a kind's name or one of cuzk's aliases, in any case.
func ParseKind(text string) (Kind, error) {
	name := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(text)), "_", "-")
	for _, k := range Kinds() {
		if slices.Contains(k.names(), name) {
			return k, nil
		}
	}
	return 0, fmt.Errorf("unknown proof type %q: use porep, snap, window-post or winning-post", text)
}
