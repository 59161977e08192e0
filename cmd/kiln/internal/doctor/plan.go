package doctor

import (
	"context"
	"fmt"

	"github.com/kilnzk/kiln/cmd/kiln/internal/plan"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/gpu"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/snark/keys"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/memlimit"
)

const (
	moreMemory = "Raise memory.total_budget or the process's memory limit."
	moreVRAM   = "Stop other programs on the card, raise gpus.vram_limit, or use a larger card."
)

// planMemory plans for each key as if it were the only one, since the daemon evicts those that are
// in the way. It takes the preloaded circuits, or else all that are usable.
func (e *examination) planMemory(ctx context.Context, limit memlimit.Limit, ordinals []int, usable []fil.Circuit) {
	e.topic = "Memory plan"
	warned := len(e.config.Warnings)
	budget, err := e.config.PlanMemory(limit)
	if err != nil {
		e.note(Problem, moreMemory, "%v", err)
		return
	}
	for _, warning := range e.config.Warnings[warned:] {
		e.note(Warning, `Set memory.total_budget to "auto".`, "%s", warning)
	}
	e.ok("a budget of %s", plan.DescribeBudget(&budget))

	cards, host := e.openCards(ordinals), plan.Host{Cards: len(ordinals), RAM: limit.Bytes, InFlight: 1}
	for _, c := range usable {
		if ctx.Err() != nil || !e.isPreloaded(c) {
			continue
		}
		key, ok := e.openKey(ctx, c, host.Cards > 0)
		if ok && host.Cards == 0 && e.mayUseCPU() {
			e.planKey(key, host, "the CPU")
		}
		for _, card := range cards {
			if host.Card = card.(gpu.Forecaster); ok {
				e.planKey(key, host, fmt.Sprint("card ", card.Info().Ordinal))
			}
		}
	}
	for _, card := range cards {
		_ = card.Close() // it holds nothing
	}
}

func (e *examination) openCards(ordinals []int) (cards []backend.Device) {
	if e.besideDaemon && len(ordinals) > 0 { // opening a card takes VRAM, and runs kernels
		e.ok("the running daemon holds the cards' memory, so no key is placed on them here; `kiln status` shows its keys, and `kiln plan` needs no card")
		return nil
	}
	for _, ordinal := range ordinals {
		card, err := e.openCard(ordinal, gpu.Options{MemoryLimit: e.config.VRAMLimit, Kernels: e.config.KernelSet})
		if err != nil {
			e.note(Problem, "See what nvidia-smi says of the card, or leave it out of gpus.devices.", "card %d: %v", ordinal, err)
			continue
		}
		e.ok("kiln may use %s of card %d", bytesize.Format(card.Info().MemoryLimit), ordinal)
		if kernels := card.Info().Kernels; kernels != "" {
			e.ok("card %d picked its kernels: %s", ordinal, kernels)
		}
		cards = append(cards, card)
	}
	return cards
}

// openKey checks a key's files against its circuit, and finds the form in which it would be used.
func (e *examination) openKey(ctx context.Context, c fil.Circuit, onCards bool) (key plan.Key, ok bool) {
	e.step("compiling the " + c.String() + " circuit")
	key, err := plan.Compile(c)
	if err != nil {
		e.note(Problem, "Report this as a bug in kiln.", "%s: %v", c.ID(), err)
		return key, false
	}
	file, err := keys.Open(e.keyPath(c), key.System)
	if err != nil {
		e.note(Problem, e.mendRemedy(c), "%s: %v", c.ID(), err)
	} else if onCards {
		key.Form = e.checkDerived(ctx, c, file).Form()
	}
	return key, err == nil
}

func (e *examination) planKey(key plan.Key, host plan.Host, device string) {
	where := key.Circuit.ID() + " on " + device
	p, err := plan.Make(host, *e.config, key)
	if err != nil {
		e.note(Problem, moreVRAM, "%s: %v", where, err)
		return
	}
	proof := p.Proofs[0]
	fact := fmt.Sprintf("%s: %s of RAM", where, bytesize.Format(proof.RAMBytes))
	if host.Cards > 0 {
		fact += fmt.Sprintf(", %s of VRAM, and %s over the link for each proof", bytesize.Format(proof.VRAMBytes), bytesize.Format(proof.TrafficBytes))
	}
	switch {
	case proof.Refusal != "":
		e.note(Problem, moreMemory, "%s: %s", where, proof.Refusal)
	case !*p.RAMSuffices:
		e.note(Warning, moreMemory, "%s; the budget is tight for that, so proofs may be slower", fact)
	case proof.Limit == plan.LimitVRAM:
		e.note(Warning, moreVRAM, "%s; %s", fact, p.Explain(proof))
	case proof.Limit == plan.LimitDisk:
		e.note(Warning, "Add RAM, or keep the keys on an NVMe drive; `kiln plan` takes your disk's rate.", "%s; %s", fact, p.Explain(proof))
	default:
		e.ok("%s", fact)
	}
}
