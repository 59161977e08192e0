package gpu

import (
	"fmt"
	"math"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// A Forecast is what a key would take on a card while it is the one that is running.
type Forecast struct {
	// VRAM is what kiln would then hold for all its keys, without the CUDA context.
	VRAM int64
	// PointBytes is the size of the points that a proof reads, and ResidentBytes that of
	// those on the card. WholeH, WholeSparse and WitnessOnCard say whether H, the sparse arrays and the
	// witness fit.
	PointBytes, ResidentBytes          int64
	WholeH, WholeSparse, WitnessOnCard bool
	// Each partition moves PerRun bytes of points over the link, and each pass PerPass. A pass
	// serves up to Group partitions; 0 means that each makes its own. A partition also moves
	// WitnessTraffic, which is an estimate if the witness is not on the card.
	PerRun, PerPass, WitnessTraffic int64
	Group                           int
	// Selections is the bytes that the host keeps on Go's heap for each card. Ring is the most pinned
	// memory that one card's reads of the key take.
	Selections, Ring int64
}

// A paperCard is a model of a card, for planning alone. It has a large consumer card's sizes and
// unlimited memory, and runs nothing.
type paperCard struct{ device.Card }

func (paperCard) Properties() device.Properties {
	return device.Properties{Multiprocessors: 128, Tuning: device.Tuning{SharedBytes: device.ConsumerSharedBytes}.Consumer()}
}

func (paperCard) FreeMemory() (int64, error) { return math.MaxInt64, nil }

// MSMScratchBytes is an estimate: an entry takes 8 bytes and a quarter, and a bucket 8.
func (paperCard) MSMScratchBytes(_ device.Group, b device.Batch) (int, error) {
	return b.Count*b.Windows*33/4 + 8*b.Buckets(), nil
}

// A Forecaster runs the planner for keys that are all loaded on one card, and reads no points. If they do
// not fit together, the error wraps device.ErrNoRoom. A device from Open is a Forecaster while it holds
// no key.
type Forecaster interface {
	Forecast(requests []backend.KeyRequest) ([]Forecast, error)
}

// A PaperCard forecasts for a consumer card, which need not exist. Its value is the card's VRAM in bytes.
type PaperCard int64

// Forecast implements Forecaster.
func (vram PaperCard) Forecast(requests []backend.KeyRequest) ([]Forecast, error) {
	return predict(paperCard{}, defaultTuning.within(int(vram)-contextBytes), int64(vram), requests)
}

func (d *cudaDevice) Forecast(requests []backend.KeyRequest) ([]Forecast, error) {
	available, err := d.memory.Available()
	if err != nil {
		return nil, d.classify(err)
	}
	return predict(d.card, d.tuning, int64(contextBytes+available), requests)
}

func predict(card device.Card, t tuning, vram int64, requests []backend.KeyRequest) ([]Forecast, error) {
	d := &cudaDevice{card: card, tuning: t}
	available, forLoading, keys := int(vram)-contextBytes, 0, []*key{}
	for _, req := range requests {
		k, err := d.newKey(req)
		if err != nil {
			return nil, err
		}
		available -= k.circuitBytes + k.workspace.growth(k.needs)
		k.workspace.size, k.loading = k.workspace.size.covering(k.needs), false
		keys, forLoading = append(keys, k), max(forLoading, uploaderBytes(k.needs))
	}
	if available < forLoading {
		return nil, fmt.Errorf("%w: these keys need at least %s of VRAM", device.ErrNoRoom, bytesize.Format(vram-int64(available-forLoading)))
	}
	d.keys = keys
	// Small keys keep their allocations, so they take them first.
	forecasts := make([]Forecast, len(keys))
	for _, small := range []bool{true, false} {
		for i, k := range keys {
			if k.small == small {
				available += d.whenRunning(k, available).simulate()
				forecasts[i] = k.forecast()
				forecasts[i].VRAM = vram - contextBytes - int64(available)
			}
		}
	}
	for i, k := range keys {
		if k.small { // It runs beside the last large key.
			forecasts[i].VRAM = vram - contextBytes - int64(available)
		}
	}
	return forecasts, nil
}

// simulate applies a placement to the allocations' sizes alone, and returns the change in free memory.
func (p placement) simulate() (freed int) {
	for _, victim := range p.victims {
		freed, victim.held = freed+victim.held, 0
	}
	for b, bytes := range p.grants {
		freed, b.held = freed+b.held-bytes, bytes
	}
	return freed
}

func (k *key) forecast() Forecast {
	h := &k.wide[hQuery]
	f := Forecast{
		WholeH: h.held == h.bytes, WholeSparse: true, WitnessOnCard: k.witnesses[0].held > 0,
		Group: k.maxGroupSize, Selections: int64(k.selectionBytes), WitnessTraffic: int64(k.witnessBytes),
	}
	witnessReads := k.matrixReads()
	for a := range k.arrays() {
		if a.unused || a.count == 0 {
			continue
		}
		if a.isBits {
			f.WitnessTraffic += int64(k.bitCount / 8)
		} else if a.query != hQuery {
			witnessReads++
		}
		if a.costlyToRefill && a.held < a.bytes {
			f.WholeSparse = false
		}
		f.PointBytes, f.ResidentBytes = f.PointBytes+int64(a.bytes), f.ResidentBytes+int64(a.held)
		// An array's points cross the link together with the others that lie among them.
		moved := int64((a.bytes-a.held)/k.pointSize(a.query)) * int64(k.points(a.query)) / int64(a.count) * int64(k.pointSize(a.query))
		if a.isBits {
			f.PerPass += moved
		} else {
			f.PerRun += moved
		}
	}
	if !f.WitnessOnCard { // Each of those reads crosses the link.
		f.WitnessTraffic += int64((witnessReads - 1) * k.witnessBytes)
	}
	transfers := 1 // the load's
	if f.PerRun > 0 && f.PerPass > 0 {
		transfers = 2
	}
	f.Ring = int64(min(transfers*(k.device.tuning.reads+k.needs.uploads)*k.needs.piece, k.pointBytes()) + 2*k.needs.bitmaps)
	return f
}
