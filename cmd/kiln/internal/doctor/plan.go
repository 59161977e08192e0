package doctor

import (
	"context"
	"fmt"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/backend/gpu"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/circuits"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark/keys"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/memlimit"
)

const moreMemory = "Raise memory.total_budget or the process's memory limit."

// planMemory divides the budget, and places each key as if it were the only one.
// It takes the preloaded circuits, or else all that are usable.
func (e *examination) planMemory(ctx context.Context, limit memlimit.Limit, ordinals []int, usable []fil.Circuit) {
	e.topic = "Memory plan"
	warned := len(e.config.Warnings)
	plan, err := e.config.PlanMemory(limit)
	if err != nil {
		e.note(Problem, moreMemory, "%v", err)
		return
	}
	for _, warning := range e.config.Warnings[warned:] {
		e.note(Warning, `Set memory.total_budget to "auto".`, "%s", warning)
	}
	e.ok("a budget of %s: %s for witnesses and keys, %s for requests, %s for the rest",
		bytesize.Format(plan.Total), bytesize.Format(plan.Engine), bytesize.Format(plan.Requests), bytesize.Format(plan.Runtime))

	devices := e.openDevices(ordinals)
	for _, c := range usable {
		if ctx.Err() == nil && e.isPreloaded(c) {
			e.planCircuit(ctx, c, len(ordinals) > 0, devices, plan.Engine)
		}
	}
	for _, device := range devices {
		_ = device.Close() // it holds nothing
	}
}

func (e *examination) openDevices(ordinals []int) (devices []backend.Device) {
	if len(ordinals) == 0 && e.mayUseCPU() {
		return []backend.Device{cpu.Open()}
	}
	if e.besideDaemon && len(ordinals) > 0 { // opening a card takes VRAM, and runs kernels
		e.ok("the running daemon holds the cards' memory, so no key is placed on them here; `kiln status` shows its keys, and `kiln plan` needs no card")
		return nil
	}
	for _, ordinal := range ordinals {
		device, err := e.openCard(ordinal, gpu.Options{MemoryLimit: e.config.VRAMLimit, Kernels: e.config.KernelSet})
		if err != nil {
			e.note(Problem, "See what nvidia-smi says of the card, or leave it out of gpus.devices.", "card %d: %v", ordinal, err)
			continue
		}
		e.ok("kiln may use %s of card %d", bytesize.Format(device.Info().MemoryLimit), ordinal)
		if kernels := device.Info().Kernels; kernels != "" {
			e.ok("card %d picked its kernels: %s", ordinal, kernels)
		}
		devices = append(devices, device)
	}
	return devices
}

func (e *examination) planCircuit(ctx context.Context, c fil.Circuit, onCards bool, devices []backend.Device, budget int64) {
	e.step("compiling the " + c.String() + " circuit")
	circuit, err := circuits.Compile(c)
	if err != nil {
		e.note(Problem, "Report this as a bug in kiln.", "%s: %v", c.ID(), err)
		return
	}
	system := (*r1cs.Handle)(circuit).System()
	key, err := keys.Open(e.keyPath(c), system)
	if err != nil {
		e.note(Problem, e.mendRemedy(c), "%s: %v", c.ID(), err)
		return
	}
	if onCards {
		key = e.checkDerived(ctx, c, key)
	}
	for _, device := range devices {
		e.place(c, key, int64(circuit.WitnessBytes()), device, budget)
	}
}

func (e *examination) place(c fil.Circuit, key *keys.ProvingKey, witness int64, device backend.Device, budget int64) {
	where := c.ID() + " on the CPU"
	if info := device.Info(); info.GPU {
		where = fmt.Sprintf("%s on card %d", c.ID(), info.Ordinal)
	}
	p, err := device.PlanKey(backend.KeyRequest{Key: key.Spec(), Slots: e.config.WorkersPerDevice})
	if err != nil {
		e.note(Problem, "Stop other programs on the card, raise gpus.vram_limit, or use a larger card.", "%s: %v", where, err)
		return
	}
	fact := fmt.Sprintf("%s: %s of host memory, and %s for each witness", where, bytesize.Format(p.HostBytes), bytesize.Format(witness))
	if device.Info().GPU {
		fact += fmt.Sprintf("; %s of VRAM; %s streamed for a lone partition", bytesize.Format(p.DeviceBytes), bytesize.Format(p.StreamedBytes))
	}
	if p.HostBytes+witness+e.config.KeyCache > budget {
		e.note(Problem, moreMemory, "%s: above the budget", fact)
	} else {
		e.ok("%s", fact)
	}
}
