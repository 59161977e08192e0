package config

import (
	"cmp"
	"fmt"

	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/memlimit"
)

const (
	minBudget      = 256 << 20
	usualRuntime   = 2 << 30
	usualQueued    = 1 << 30   // twenty 32 GiB C1 outputs, or seventeen full WindowPoSt partitions
	usualMessage   = 128 << 20 // cuzk's limit
	winningDivisor = 16        // a WinningPoSt request is under 200 KiB
	// heapFactor is the memory that a byte of waiting requests may cost, since Go's
	// collector lets the heap grow to twice what is live.
	heapFactor = 2
)

// A MemoryPlan divides the host's memory budget, in bytes.
type MemoryPlan struct {
	// Total is the budget, and the sum of the next three.
	Total int64
	// Requests is set aside for the payloads of waiting requests, and Runtime for
	// decoding them, compiled circuits and the program itself. Engine is what is
	// left for witnesses, the key cache and other key points that are not on a card.
	Requests, Runtime, Engine int64
	// Sealing and WindowPoSt requests may each hold Queued, WinningPoSt requests
	// QueuedWinning, and one request Message.
	Queued, QueuedWinning, Message int64
}

// PlanMemory divides the budget. One that is above the host's limit is cut to fit,
// and that is added to the warnings.
func (c *Config) PlanMemory(host memlimit.Limit) (MemoryPlan, error) {
	var plan MemoryPlan
	limit, margin := host.Bytes, host.Bytes-host.Budget()
	if c.SafetyMargin != nil {
		margin = *c.SafetyMargin
	}
	plan.Total = cmp.Or(c.TotalBudget, limit-margin)
	if c.TotalBudget > limit {
		plan.Total = limit - margin
		c.Warnings = append(c.Warnings, fmt.Sprintf("memory.total_budget is %s, but this process may use only %s; the budget is %s",
			bytesize.Format(c.TotalBudget), bytesize.Format(limit), bytesize.Format(max(plan.Total, 0))))
	}
	if plan.Total < minBudget {
		return MemoryPlan{}, fmt.Errorf("this process may use %s, and memory.safety_margin takes %s of it: lower the margin or set memory.total_budget",
			bytesize.Format(limit), bytesize.Format(margin))
	}
	plan.Queued = cmp.Or(c.MaxQueuedBytes, max(c.MaxMessageSize, min(usualQueued, plan.Total/32)))
	plan.QueuedWinning = max(plan.Queued/winningDivisor, 1<<20)
	plan.Message = cmp.Or(c.MaxMessageSize, min(usualMessage, plan.Queued))
	if plan.Queued > plan.Total/(3*heapFactor) {
		return MemoryPlan{}, fmt.Errorf("limits.max_queued_bytes and limits.max_message_size may be at most %s under a budget of %s",
			bytesize.Format(plan.Total/(3*heapFactor)), bytesize.Format(plan.Total))
	}
	plan.Requests = heapFactor * (2*plan.Queued + plan.QueuedWinning)
	plan.Runtime = min(usualRuntime, plan.Total/8)
	plan.Engine = plan.Total - plan.Requests - plan.Runtime
	if c.KeyCache >= plan.Engine {
		return MemoryPlan{}, fmt.Errorf("memory.key_cache must be under %s, which is what a budget of %s leaves for it and the witnesses",
			bytesize.Format(plan.Engine), bytesize.Format(plan.Total))
	}
	return plan, nil
}
