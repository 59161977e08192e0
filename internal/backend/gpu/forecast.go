package gpu

import (
	"fmt"
	"math"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// A Forecast is what a key would take on a card while it is the one that is running.
type Forecast struct {
	// VRAM is what kiln would then hold for all its keys, without the CUDA context.
	VRAM int64
	// PointBytes is the size of the points that a proof reads, and ResidentBytes that of
	// those on the card. WholeH and WitnessOnCard say whether those two fit.
	PointBytes, ResidentBytes int64
	WholeH, WitnessOnCard     bool
	// Each partition moves PerRun bytes of points over the link, and each pass PerPass. A pass
	// serves up to Group partitions, which is at least 1.
	PerRun, PerPass int64
	Group           int
}

// A paperCard has a large card's sizes and no end of memory, and runs nothing.
type paperCard struct{ device.Card }

func (paperCard) Properties() device.Properties {
	return device.Properties{Multiprocessors: 128, Tuning: device.Tuning{SharedBytes: device.ConsumerSharedBytes}.Consumer()}
}

func (paperCard) FreeMemory() (int64, error) { return math.MaxInt64, nil }

// MSMScratchBytes is an estimate: an entry takes 8 bytes and a 32nd of a tile's sum, and a
// bucket 24 bytes.
func (paperCard) MSMScratchBytes(group device.Group, b device.Batch) (int, error) {
	return b.Count*b.Windows*(8+group.SumBytes()/32) + 24*b.Buckets(), nil
}

// Predict runs the planner for keys that are all loaded from files on a card of so much VRAM.
// It needs no card, and of each request only System, Form and Slots. If the keys do not fit
// together, the error wraps device.ErrNoRoom.
func Predict(vram int64, requests []backend.KeyRequest) ([]Forecast, error) {
	d := &cudaDevice{card: paperCard{}, tuning: defaultTuning}
	available, keys := int(vram)-contextBytes, []*key{}
	for _, req := range requests {
		k, err := d.newKey(req)
		if err != nil {
			return nil, err
		}
		available -= k.circuitBytes + k.workspace.growth(k.needs)
		k.workspace.size, k.loading = k.workspace.size.covering(k.needs), false
		if keys = append(keys, k); available < uploaderBytes(k.needs) {
			return nil, fmt.Errorf("%w: these keys need at least %s of VRAM", device.ErrNoRoom,
				bytesize.Format(vram-int64(available-uploaderBytes(k.needs))))
		}
	}
	d.keys = keys
	// Small keys keep their blocks, so they take them first.
	forecasts := make([]Forecast, len(keys))
	for _, small := range []bool{true, false} {
		for i, k := range keys {
			if k.small == small {
				p := d.whenRunning(k, available)
				available += p.pretend()
				forecasts[i] = k.forecast(p)
				forecasts[i].VRAM = vram - contextBytes - int64(available)
			}
		}
	}
	return forecasts, nil
}

// pretend applies a placement to the blocks' sizes alone, and returns the change in free memory.
func (p placement) pretend() (freed int) {
	for _, victim := range p.victims {
		freed, victim.held = freed+victim.held, 0
	}
	for b, bytes := range p.grants {
		freed, b.held = freed+b.held-bytes, bytes
	}
	return freed
}

func (k *key) forecast(p placement) Forecast {
	perPass, perRun := k.streamedBytes(p.grants)
	h := &k.wide[snark.H]
	f := Forecast{
		WholeH: h.held == h.bytes, WitnessOnCard: k.witnesses[0].held > 0,
		PerRun: int64(perRun), PerPass: int64(perPass), Group: max(1, k.group),
	}
	for a := range k.arrays() {
		if a.section != snark.B1 {
			f.PointBytes, f.ResidentBytes = f.PointBytes+int64(a.bytes), f.ResidentBytes+int64(a.held)
		}
	}
	return f
}
