package fil

import "math/bits"

// The stacked graph of a PoRep.
const (
	DRGParents      = 6  // in the node's own layer
	ExpanderParents = 8  // in the layer before
	LabelParents    = 37 // labels hashed into a label: the parents', repeated
)

// A PoRepShape fixes the PoRep circuit of one sector size.
type PoRepShape struct {
	Layers     int
	Challenges int // in a partition
}

// PoRep returns the shape of the size's PoRep circuit.
func (s SectorSize) PoRep() PoRepShape {
	if s >= Size32GiB {
		return PoRepShape{Layers: 11, Challenges: 18}
	}
	return PoRepShape{Layers: 2, Challenges: 2}
}

// A PoStShape fixes a PoSt circuit. WinningPoSt's one sector with 66 paths is laid
// out as 66 sectors with one path each.
type PoStShape struct {
	Sectors    int // in a partition
	Challenges int // for each of them
}

// PoSt returns the shape of a WindowPoSt or WinningPoSt circuit.
func (c Circuit) PoSt() PoStShape {
	switch {
	case c.Kind == WinningPoSt:
		return PoStShape{Sectors: 66, Challenges: 1}
	case c.Size == Size32GiB:
		return PoStShape{Sectors: 2349, Challenges: 10}
	case c.Size == Size64GiB:
		return PoStShape{Sectors: 2300, Challenges: 10}
	}
	return PoStShape{Sectors: 2, Challenges: 10}
}

// SectorPaths returns the number of paths in one sector's vanilla proof of a PoSt.
func (c Circuit) SectorPaths() int {
	if c.Kind == WinningPoSt {
		return c.PoSt().Sectors
	}
	return c.PoSt().Challenges
}

// A SnapShape fixes the SnapDeals circuit of one sector size.
type SnapShape struct {
	Partitions int
	Challenges int // in a partition
	ApexLeaves int // in a partition
	// Hs are the choices that the circuit offers for h, the number of a node's high
	// bits that select its ρ. The chain uses Hs[HIndex].
	Hs     [6]int
	HIndex int
}

// Snap returns the shape of the size's SnapDeals circuit.
func (s SectorSize) Snap() SnapShape {
	hs := [6]int{7, 8, 9, 10, 11, 12}
	switch s {
	case Size2KiB:
		return SnapShape{Partitions: 1, Challenges: 10, ApexLeaves: 8, Hs: [6]int{1, 1, 1, 1, 1, 1}}
	case Size8MiB:
		return SnapShape{Partitions: 4, Challenges: 10, ApexLeaves: 128, Hs: hs, HIndex: 3}
	}
	return SnapShape{Partitions: 16, Challenges: 86, ApexLeaves: 128, Hs: hs, HIndex: 3}
}

// PartitionBits returns the number of a node's high bits that name its partition.
func (s SnapShape) PartitionBits() int { return bits.TrailingZeros(uint(s.Partitions)) }

// ApexBits returns the number of bits below those that name its apex leaf.
func (s SnapShape) ApexBits() int { return bits.TrailingZeros(uint(s.ApexLeaves)) }

// Selector returns the first public input of a partition: its index, and above
// that a one-hot choice among Hs.
func (s SnapShape) Selector(partition int) uint64 {
	return uint64(partition) | 1<<(s.HIndex+s.PartitionBits())
}
