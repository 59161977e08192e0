package jobs

import "github.com/kilnzk/kiln/internal/fil"

// A Class is a group of proof kinds that share a queue. Each has limits of its
// own, so that no amount of work in one turns away work in another.
type Class int

// The classes, least urgent first.
const (
	Sealing Class = iota
	WindowPoSt
	WinningPoSt
	Classes // their number
)

// ClassOf returns a kind's class. An unknown kind counts as sealing.
func ClassOf(kind fil.Kind) Class {
	switch kind {
	case fil.WindowPoSt:
		return WindowPoSt
	case fil.WinningPoSt:
		return WinningPoSt
	default:
		return Sealing
	}
}

func (c Class) String() string { return [...]string{"sealing", "WindowPoSt", "WinningPoSt"}[c] }
