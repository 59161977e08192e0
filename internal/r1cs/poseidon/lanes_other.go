//go:build !amd64 || purego

package poseidon

type laneConstants struct{}

func newLaneConstants([]step) laneConstants { return laneConstants{} }

func (*Params) runLanes(uint64, []Job) bool { return false }
