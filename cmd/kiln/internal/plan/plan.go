// Package plan works out what proving would take on a host that need not exist. It compiles the
// circuits and runs the cards' own planner, and needs neither keys nor a card.
package plan

import (
	"context"
	"fmt"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/gpu"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/circuits"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/snark/keys"
	"github.com/kilnzk/kiln/internal/sys/memlimit"
)

// planVersion changes when a JSON field is removed or changes its meaning.
const planVersion = 1

// workers is the default of engine.Config.WorkersPerDevice.
const workers = 2

// A Host is what to plan for. Sizes are in bytes. All but RAM must be positive.
type Host struct {
	Cards int   `json:"cards"`
	VRAM  int64 `json:"vram_bytes"` // of each card, as a VRAM limit counts it
	RAM   int64 `json:"ram_bytes,omitempty"`
	Link  Link  `json:"link_bytes_per_second"` // to each card
	// InFlight is the proofs of each circuit that are under way at once.
	InFlight  int  `json:"in_flight"`
	PlainKeys bool `json:"plain_keys"`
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
	// These say whether Host.RAM, if given, holds RAM.Most, and PageCacheBytes beside it.
	RAMSuffices       *bool `json:"ram_suffices,omitempty"`
	PageCacheSuffices *bool `json:"page_cache_suffices,omitempty"`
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
	// RAMBytes is this circuit's witnesses, compiled form and inputs.
	RAMBytes  int64 `json:"ram_bytes"`
	DiskBytes int64 `json:"disk_bytes"`
	// TrafficBytes goes to the cards for one proof, and FileBytes of that comes from key files.
	TrafficBytes int64 `json:"traffic_bytes"`
	FileBytes    int64 `json:"file_bytes"`
	// LinkSeconds is the least time between proofs with every card's link busy.
	LinkSeconds float64 `json:"link_seconds"`
}

// Make plans for the circuits. step is told of each that it compiles. If their keys do not fit a
// card together, the error wraps device.ErrNoRoom.
func Make(ctx context.Context, host Host, chosen []fil.Circuit, step func(name string)) (*Plan, error) {
	var systems []*r1cs.System
	for _, c := range chosen {
		step("Compiling the " + c.String() + " circuit")
		compiled, err := circuits.Compile(c)
		if err != nil {
			return nil, err
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		systems = append(systems, (*r1cs.Handle)(compiled).System())
	}
	return host.plan(chosen, systems)
}

func (h Host) plan(chosen []fil.Circuit, systems []*r1cs.System) (*Plan, error) {
	form := snark.Derived
	if h.PlainKeys {
		form = snark.Plain
	}
	var requests []backend.KeyRequest
	for _, sys := range systems {
		requests = append(requests, backend.KeyRequest{Key: backend.CircuitSpec(sys, form, nil), Slots: workers})
	}
	forecasts, err := gpu.Predict(h.VRAM, requests)
	if err != nil {
		return nil, fmt.Errorf("%w; choose fewer types or a larger card", err)
	}
	p := &Plan{Version: planVersion, Host: h}
	for i, f := range forecasts {
		proof := h.proof(chosen[i], systems[i], f)
		proof.RAMBytes = p.RAM.add(h, chosen[i], systems[i], f)
		p.Proofs, p.DiskBytes = append(p.Proofs, proof), p.DiskBytes+proof.DiskBytes
		p.PageCacheBytes += f.PointBytes - f.ResidentBytes
	}
	if h.RAM > 0 {
		spare := memlimit.Limit{Bytes: h.RAM}.Budget() - p.RAM.Most
		p.RAMSuffices, p.PageCacheSuffices = new(spare >= 0), new(spare >= p.PageCacheBytes)
	}
	return p, nil
}

func partitions(c fil.Circuit) int { return c.Usual().Partitions(1) }

func (h Host) proof(c fil.Circuit, sys *r1cs.System, f gpu.Forecast) Proof {
	proving, verifying, derived := keys.FileSizes(sys)
	if h.PlainKeys {
		derived = 0
	}
	n := partitions(c)
	fromFiles := int64(n)*f.PerRun + int64(h.passes(n, f.Group))*f.PerPass
	traffic := fromFiles + int64(n)*f.WitnessTraffic
	return Proof{
		Circuit: c.ID(), Partitions: n, VRAMBytes: f.VRAM, PointBytes: f.PointBytes, ResidentBytes: f.ResidentBytes,
		WholeH: f.WholeH, WitnessOnCard: f.WitnessOnCard, DiskBytes: proving + verifying + derived,
		TrafficBytes: traffic, FileBytes: fromFiles, LinkSeconds: float64(traffic) / float64(h.Link) / float64(h.Cards),
	}
}

// passes returns how often a proof reads the points of bits. With fewer proofs than cards, each
// spreads over several, and makes a pass on each.
func (h Host) passes(partitions, group int) int {
	cards := min(partitions, ceilDiv(h.Cards, h.InFlight))
	return max(cards, ceilDiv(partitions, max(1, group)))
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
