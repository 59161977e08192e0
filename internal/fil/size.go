package fil

import (
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

// NodeBytes is the size of a sector's node, and of a serialised field element.
const NodeBytes = 32

// A SectorSize is a sector's size in bytes.
type SectorSize uint64

// The sector sizes that have published keys.
const (
	Size2KiB   SectorSize = 2 << 10
	Size8MiB   SectorSize = 8 << 20
	Size512MiB SectorSize = 512 << 20
	Size32GiB  SectorSize = 32 << 30
	Size64GiB  SectorSize = 64 << 30
)

// SectorSizes returns the sizes in the order in which registered proofs count them.
func SectorSizes() []SectorSize {
	return []SectorSize{Size2KiB, Size8MiB, Size512MiB, Size32GiB, Size64GiB}
}

// Valid reports whether s is one of SectorSizes.
func (s SectorSize) Valid() bool { return slices.Contains(SectorSizes(), s) }

// String returns a size such as "32GiB".
func (s SectorSize) String() string {
	switch {
	case !s.Valid():
		return fmt.Sprintf("%d bytes", uint64(s))
	case s >= 1<<30:
		return fmt.Sprintf("%dGiB", s>>30)
	case s >= 1<<20:
		return fmt.Sprintf("%dMiB", s>>20)
	}
	return fmt.Sprintf("%dKiB", s>>10)
}

// ParseSectorSize reads "32GiB", "32 gib", "32G" or a number of bytes. "32GB" is
// the same size, since no sector has a decimal one.
func ParseSectorSize(text string) (SectorSize, error) {
	spelling := strings.ToLower(strings.Join(strings.Fields(text), ""))
	for _, s := range SectorSizes() {
		short, bytes := s.shortName(), strconv.FormatUint(uint64(s), 10)
		if slices.Contains([]string{short, short + "i", short + "ib", short + "b", bytes, bytes + "b"}, spelling) {
			return s, nil
		}
	}
	return 0, fmt.Errorf("unknown sector size %q: use 2KiB, 8MiB, 512MiB, 32GiB or 64GiB", text)
}

// shortName returns a size such as "32g".
func (s SectorSize) shortName() string {
	return strings.ToLower(strings.TrimSuffix(s.String(), "iB"))
}

// Nodes returns the number of nodes in a sector.
func (s SectorSize) Nodes() uint64 { return uint64(s) / NodeBytes }

// NodeBits returns the number of bits in a node's index.
func (s SectorSize) NodeBits() int { return bits.TrailingZeros64(s.Nodes()) }

// A Tree is the shape of a Merkle tree.
type Tree struct {
	// Arities holds the arity of each level, from the leaves up.
	Arities []int
	// Upper is the number of last levels that the reference keeps in trees of their
	// own: 0, 1 (sub) or 2 (sub and top). It shows only in names and encodings.
	Upper int
}

// TreeD returns the shape of the SHA-256 tree over a sector's data.
func (s SectorSize) TreeD() Tree { return Tree{Arities: slices.Repeat([]int{2}, s.NodeBits())} }

// TreeR returns the shape of the Poseidon trees over a sector's replica and over
// its columns.
func (s SectorSize) TreeR() Tree {
	t := Tree{Arities: slices.Repeat([]int{8}, s.NodeBits()/3)}
	switch s {
	case Size32GiB, 16 << 10: // the small ones are the reference's test sizes
		t.Upper = 1
	case Size64GiB, 32 << 10:
		t.Arities, t.Upper = append(t.Arities, 2), 2
	}
	return t
}

// String returns the base, sub and top arities, such as "8-8-0".
func (t Tree) String() string {
	parts := [3]int{t.Arities[0]}
	copy(parts[1:], t.Arities[len(t.Arities)-t.Upper:])
	return fmt.Sprintf("%d-%d-%d", parts[0], parts[1], parts[2])
}
