// Package plan works out what a daemon would take on a host, which need not exist. It asks the
// cards' own planner where the keys go, the daemon how it divides memory, and the engine what it
// holds. It needs no key files.
package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/backend/gpu"
	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/circuits"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/snark/keys"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/memlimit"
)

// planVersion changes when a JSON field is removed or changes its meaning.
const planVersion = 1

// A Host is what to plan for. Sizes are in bytes. Without cards it proves on the CPU.
type Host struct {
	Cards int   `json:"cards"`
	VRAM  int64 `json:"vram_bytes"` // of each card, as a VRAM limit counts it
	RAM   int64 `json:"ram_bytes,omitempty"`
	// Link goes to each card, and Disk holds the keys. Zero is UsualLink or UsualDisk.
	Link Link `json:"link_bytes_per_second"`
	Disk Disk `json:"disk_bytes_per_second"`
	// InFlight is the proofs of each circuit that are under way at once.
	InFlight  int  `json:"in_flight"`
	PlainKeys bool `json:"plain_keys"`
	// Card, if set, is a real one that stands for each, in place of VRAM.
	Card gpu.Forecaster `json:"-"`
}

// A Plan holds for a host on which all the keys are loaded, from files, on every card.
type Plan struct {
	Version int     `json:"version"`
	Host    Host    `json:"host"`
	Proofs  []Proof `json:"proofs"`
	RAM     RAM     `json:"ram"`
	// DiskBytes is the size of the key files, and PageCacheBytes that of the points which are read
	// from them again and again.
	DiskBytes      int64 `json:"disk_bytes"`
	PageCacheBytes int64 `json:"page_cache_bytes"`
	// KeyCacheBytes is the part of those points that is pinned, and so needs no page cache. It is not counted
	// in RAM. An automatic cache is taken to be empty if Host.RAM is not given.
	KeyCacheBytes int64 `json:"key_cache_bytes"`
	// PageCacheLeftBytes is what the daemon leaves of Host.RAM to the page cache and the key cache together.
	// If that is not given, the page cache is taken to hold everything.
	PageCacheLeftBytes *int64 `json:"page_cache_left_bytes,omitempty"`
	// Budget is how the daemon divides Host.RAM, if that is given and is enough to start. The next two
	// say whether that holds all of RAM and every request, and PageCacheBytes beside them.
	Budget            *config.MemoryPlan `json:"-"`
	RAMSuffices       *bool              `json:"ram_suffices,omitempty"`
	PageCacheSuffices *bool              `json:"page_cache_suffices,omitempty"`
}

// A Proof describes one circuit while its key is the one that is running. A WindowPoSt counts as
// one full partition.
type Proof struct {
	Circuit    string `json:"circuit"`
	Partitions int    `json:"partitions"`
	// VRAMBytes is what kiln then holds on a card, without the CUDA context.
	VRAMBytes     int64 `json:"vram_bytes"`
	PointBytes    int64 `json:"point_bytes"`
	ResidentBytes int64 `json:"resident_bytes"`
	WholeH        bool  `json:"h_resident"`
	WitnessOnCard bool  `json:"witness_on_card"`
	// RAMBytes is this circuit's witnesses, compiled form and inputs, and on the CPU its points.
	RAMBytes int64 `json:"ram_bytes"`
	// InFlight is that of the host, or as many as the daemon's queue holds. The others wait.
	InFlight int `json:"in_flight"`
	// Refusal is why the daemon could make no such proof at all in Host.RAM.
	Refusal   string `json:"refusal,omitempty"`
	DiskBytes int64  `json:"disk_bytes"`
	Transfers
	// Limit is empty on the CPU, unless RAM is short. Relief comes with LimitVRAM.
	Limit  Limit   `json:"limit,omitempty"`
	Relief *Relief `json:"vram_relief,omitempty"`
}

// A Key is a compiled circuit, and the form of its key.
type Key struct {
	Circuit fil.Circuit
	System  *r1cs.System
	Form    snark.Form
}

// Compile returns a circuit's key in the plain form.
func Compile(c fil.Circuit) (Key, error) {
	compiled, err := circuits.Compile(c)
	if err != nil {
		return Key{}, err
	}
	return Key{c, (*r1cs.Handle)(compiled).System(), snark.Plain}, nil
}

// Make plans for a daemon with those settings. If the keys do not fit a card together, the error
// wraps device.ErrNoRoom.
func Make(h Host, settings config.Config, keys ...Key) (*Plan, error) {
	h.Link, h.Disk = cmp.Or(h.Link, UsualLink), cmp.Or(h.Disk, UsualDisk)
	p, engine := &Plan{Version: planVersion, Host: h}, settings.Prover(nil).Engine
	var budgetErr error
	if h.RAM > 0 {
		var budget config.MemoryPlan
		if budget, budgetErr = settings.PlanMemory(memlimit.Limit{Bytes: h.RAM}); budgetErr == nil {
			p.Budget, engine.MemoryBudget = &budget, budget.Engine
		}
	}
	placements, err := h.place(keys, engine.WorkersPerDevice)
	if err != nil {
		return nil, err
	}
	for i, placed := range placements {
		k, proof := keys[i], h.proof(keys[i], placed.Forecast)
		witness, in, refusal := int64(k.System.WitnessBytes()), inputOf(k.Circuit), budgetErr
		if p.Budget != nil {
			proof.InFlight, refusal = admitted(p.Budget, k.Circuit.Kind, in.request, h.InFlight)
			refusal = cmp.Or(refusal, engine.CheckMemory(placed.hostBytes, witness))
		}
		if refusal != nil {
			proof.Refusal = refusal.Error()
		}
		witnesses := min(proof.InFlight*proof.Partitions, engine.WitnessBuffers(max(1, h.Cards), witness, placed.Group))
		proof.RAMBytes = p.RAM.add(h.Cards, k.System, placed, int64(witnesses)*witness, in, proof.InFlight)
		p.Proofs, p.DiskBytes = append(p.Proofs, proof), p.DiskBytes+proof.DiskBytes
		p.PageCacheBytes += placed.PointBytes - placed.ResidentBytes
	}
	if h.RAM > 0 {
		refused := slices.ContainsFunc(p.Proofs, func(proof Proof) bool { return proof.Refusal != "" })
		enough := !refused && engine.CheckMemory(p.RAM.Points, p.RAM.Witnesses) == nil && p.RAM.Most <= p.Budget.Total
		p.RAMSuffices, p.PageCacheSuffices = &enough, new(enough && p.RAM.Most+p.PageCacheBytes <= p.Budget.Total)
		p.PageCacheLeftBytes = new(max(0, h.RAM-p.RAM.Most))
	}
	p.KeyCacheBytes = min(p.PageCacheBytes, p.keyCacheLimit(settings.KeyCache))
	for i, placed := range placements {
		p.Proofs[i].Transfers = p.transfers(&p.Proofs[i], placed.Forecast)
		p.findLimit(keys, i, placed.Forecast, engine.WorkersPerDevice)
	}
	return p, nil
}

// A placement is a key's on a card, or else the RAM that its points take on the CPU.
type placement struct {
	gpu.Forecast
	hostBytes int64
}

func (h Host) place(keys []Key, slots int) ([]placement, error) {
	requests, placements := make([]backend.KeyRequest, len(keys)), make([]placement, len(keys))
	for i, k := range keys {
		requests[i] = backend.KeyRequest{Key: backend.CircuitSpec(k.System, k.Form, nil), Slots: slots}
		if h.Cards == 0 {
			onCPU, err := cpu.Open().PlanKey(requests[i])
			if placements[i].hostBytes = onCPU.HostBytes; err != nil {
				return nil, err
			}
		}
	}
	if h.Cards == 0 {
		return placements, nil
	}
	forecasts, err := cmp.Or[gpu.Forecaster](h.Card, gpu.PaperCard(h.VRAM)).Forecast(requests)
	for i, f := range forecasts {
		placements[i].Forecast = f
	}
	return placements, err
}

// admitted returns how many of so many requests the daemon takes in at once.
func admitted(budget *config.MemoryPlan, kind fil.Kind, requestBytes int64, requests int) (int, error) {
	queue := map[fil.Kind]int64{fil.WindowPoSt: budget.Queued, fil.WinningPoSt: budget.QueuedWinning}[kind]
	queue = cmp.Or(queue, budget.QueuedSealing)
	if most := min(queue, budget.Message); requestBytes > most {
		return 0, fmt.Errorf("a request has %s, and the daemon takes %s", bytesize.Format(requestBytes), bytesize.Format(most))
	}
	return min(requests, int(queue/requestBytes)), nil
}

func partitions(c fil.Circuit) int { return c.Usual().Partitions(1) }

func (h Host) proof(k Key, f gpu.Forecast) Proof {
	proving, verifying, derived := keys.FileSizes(k.System)
	if k.Form == snark.Plain {
		derived = 0
	}
	return Proof{
		Circuit: k.Circuit.ID(), Partitions: partitions(k.Circuit), InFlight: h.InFlight, VRAMBytes: f.VRAM, PointBytes: f.PointBytes, ResidentBytes: f.ResidentBytes,
		WholeH: f.WholeH, WitnessOnCard: f.WitnessOnCard, DiskBytes: proving + verifying + derived,
	}
}
