// Package drivers opens the handles of packages cuda, msm and ntt for the prover.
package drivers

import (
	"github.com/kilnzk/kiln/cuda"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/msm"
	"github.com/kilnzk/kiln/ntt"
)

// Public returns a card as users see it.
func Public(card device.Card) *cuda.Device { return (*cuda.Device)(device.NewHandle(card)) }

// MSM returns the planner of a card's MSMs.
func MSM(card device.Card) device.MSMPlanner {
	return (*device.Handle[device.MSMPlanner])(msm.On(Public(card), 0)).Inner()
}

// NTT returns the planner of a card's transforms.
func NTT(card device.Card) device.NTTPlanner {
	return (*device.Handle[device.NTTPlanner])(ntt.On(Public(card), 0)).Inner()
}
