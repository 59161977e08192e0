package fil

import (
	"fmt"
	"slices"
)

// A Registered is a proof type as the chain numbers it. Seals, updates and PoSts are
// numbered separately, so a number means nothing without its kind. Each version has a
// run of five consecutive numbers, one for each sector size.
type Registered struct {
	Circuit
	Number int64
}

// The runs of seal proofs.
const (
	sealV1 = iota
	sealV1p1
	sealSynthetic
	sealNonInteractive
)

// The runs of PoSt proofs.
const (
	winningV1 = iota
	windowV1
	windowV1p1
)

const runLength = 5

// runs returns the kind's first and last run, and the one that mainnet uses most.
func (k Kind) runs() (first, last, usual int64) {
	switch k {
	case PoRep:
		return sealV1, sealNonInteractive, sealV1p1
	case WindowPoSt:
		return windowV1, windowV1p1, windowV1p1
	case WinningPoSt:
		return winningV1, winningV1, winningV1
	}
	return 0, 0, 0
}

// Lookup returns the registered proof of a kind that has the given number.
func Lookup(kind Kind, number int64) (Registered, error) {
	if !slices.Contains(Kinds(), kind) {
		return Registered{}, fmt.Errorf("unknown %v", kind)
	}
	first, last, _ := kind.runs()
	if low, high := first*runLength, (last+1)*runLength-1; number < low || number > high {
		return Registered{}, fmt.Errorf("registered proof %d is not a %v proof: those are %d to %d", number, kind, low, high)
	}
	return Registered{Circuit{kind, SectorSizes()[number%runLength]}, number}, nil
}

// Usual returns the circuit's registered proof that mainnet uses most: seal proofs
// 5 to 9 and WindowPoSt proofs 10 to 14.
func (c Circuit) Usual() Registered {
	_, _, usual := c.Kind.runs()
	return c.inRun(usual)
}

// Versions returns the registered proofs that share the circuit, ascending.
func (c Circuit) Versions() []Registered {
	var all []Registered
	for run, last, _ := c.Kind.runs(); run <= last; run++ {
		all = append(all, c.inRun(run))
	}
	return all
}

func (c Circuit) inRun(run int64) Registered {
	return Registered{c, run*runLength + int64(slices.Index(SectorSizes(), c.Size))}
}

func (r Registered) is(kind Kind, run int64) bool { return r.Kind == kind && r.Number/runLength == run }

// String returns a name for messages, such as "32GiB porep (registered proof 8)".
func (r Registered) String() string {
	return fmt.Sprintf("%v (registered proof %d)", r.Circuit, r.Number)
}

// LegacyGraph reports whether a seal proof uses the graph of API version 1.0.
func (r Registered) LegacyGraph() bool { return r.is(PoRep, sealV1) }

// Synthetic reports whether a seal proof draws its challenges from a set that was
// fixed before the seed.
func (r Registered) Synthetic() bool { return r.is(PoRep, sealSynthetic) }

// NonInteractive reports whether a seal proof takes its challenges from comm_r.
func (r Registered) NonInteractive() bool { return r.is(PoRep, sealNonInteractive) }

// ChallengesBySlot reports whether a PoSt's challenges depend on a sector's
// position in the whole proof, and not only on its number.
func (r Registered) ChallengesBySlot() bool { return !r.is(WindowPoSt, windowV1p1) }

// Partitions returns the number of partitions in a proof of that many sectors. Only
// a WindowPoSt has more than one sector.
func (r Registered) Partitions(sectors int) int {
	switch full := r.Size >= Size32GiB; {
	case r.Kind == Snap:
		return r.Size.Snap().Partitions
	case r.Kind == WindowPoSt:
		return (sectors + r.PoSt().Sectors - 1) / r.PoSt().Sectors
	case r.NonInteractive() && full:
		return 126
	case r.NonInteractive():
		return 13
	case r.Kind == PoRep && full:
		return 10
	}
	return 1
}

// SealName returns the name of a seal proof in a C1 output, such as
// "StackedDrg32GiBV1_1".
func (r Registered) SealName() string {
	version := [...]string{
		sealV1:             "V1",
		sealV1p1:           "V1_1",
		sealSynthetic:      "V1_1_Feat_SyntheticPoRep",
		sealNonInteractive: "V1_2_Feat_NonInteractivePoRep",
	}[r.Number/runLength]
	return "StackedDrg" + r.Size.String() + version
}

// SealByName is the inverse of SealName. It also takes go-state-types' spelling of
// the non-interactive proofs.
func SealByName(name string) (Registered, error) {
	for _, size := range SectorSizes() {
		for _, r := range (Circuit{PoRep, size}).Versions() {
			if name == r.SealName() || r.NonInteractive() && name == "StackedDrg"+size.String()+"V1_2_Feat_NiPoRep" {
				return r, nil
			}
		}
	}
	return Registered{}, fmt.Errorf("unknown seal proof %.80q: expected a name such as StackedDrg32GiBV1_1", name)
}

// PoStByName finds a PoSt proof by the reference's name, such as "StackedDrgWindow32GiBV1_2". The
// chain calls that version V1_1, which is taken too.
func PoStByName(name string) (Registered, error) {
	for _, size := range SectorSizes() {
		winning, window := Circuit{WinningPoSt, size}, Circuit{WindowPoSt, size}
		switch name {
		case "StackedDrgWinning" + size.String() + "V1":
			return winning.inRun(winningV1), nil
		case "StackedDrgWindow" + size.String() + "V1":
			return window.inRun(windowV1), nil
		case "StackedDrgWindow" + size.String() + "V1_1", "StackedDrgWindow" + size.String() + "V1_2":
			return window.inRun(windowV1p1), nil
		}
	}
	return Registered{}, fmt.Errorf("unknown PoSt proof %.80q: expected a name such as StackedDrgWindow32GiBV1_2", name)
}
