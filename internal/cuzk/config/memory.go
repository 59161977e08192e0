package config

import (
	"cmp"
	"fmt"

	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/memlimit"
)

// WaitingCallBytes is the most that the daemon takes of a call that waits for room in its
// queue. The rest stays with the caller.
const WaitingCallBytes = 256 << 10

const (
	minBudget      = 256 << 20
	usualRuntime   = 2 << 30
	usualQueued    = 1 << 30   // twenty 32 GiB C1 outputs, or seventeen full WindowPoSt partitions
	cuzkMessage    = 128 << 20 // cuzk's limit
	winningDivisor = 16        // a WinningPoSt request is under 200 KiB
	// largestC1 is above a wrapped non-interactive C1 of 64 GiB. The sealing queue has room
	// for one in a budget of largestC1Budget or more.
	largestC1, largestC1Budget = 704 << 20, 12 << 30
	// requestFactor is the memory that a byte of queued requests may cost: once in the front,
	// which keeps it to send again, and twice in the prover's heap, which Go's collector lets
	// grow to twice what is live.
	requestFactor = 3
	queues        = 3
	mostWaiting   = 512 // Curio sends ten calls at a time
)

// A MemoryPlan divides the host's memory budget, in bytes.
type MemoryPlan struct {
	// Total is the budget, and the sum of the next three.
	Total int64
	// Requests is set aside for queued requests and waiting calls, and Runtime for
	// decoding them, compiled circuits and the program itself. Engine is what is
	// left for witnesses, the key cache and other key points that are not on a card.
	Requests, Runtime, Engine int64
	// Sealing requests may hold QueuedSealing, WindowPoSt requests Queued, WinningPoSt
	// requests QueuedWinning, and one request Message.
	QueuedSealing, Queued, QueuedWinning, Message int64
	// Waiting is the number of calls that may wait for room in each queue.
	Waiting int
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
	c.planRequests(&plan)
	plan.Runtime = min(usualRuntime, plan.Total/8)
	plan.Engine = plan.Total - plan.Requests - plan.Runtime
	if c.KeyCache >= plan.Engine {
		return MemoryPlan{}, fmt.Errorf("memory.key_cache must be under %s, which is what a budget of %s leaves for it and the witnesses",
			bytesize.Format(plan.Engine), bytesize.Format(plan.Total))
	}
	return plan, nil
}

// planRequests fills in the queues' share of plan.Total. A queue need only hold enough to keep
// the cards busy, since further calls wait.
func (c *Config) planRequests(plan *MemoryPlan) {
	usual := min(usualQueued, max(plan.Total/48, min(cuzkMessage, plan.Total/32)))
	plan.Queued = cmp.Or(c.MaxQueuedBytes, max(c.MaxMessageSize, usual))
	if most := plan.Total / (queues * requestFactor); plan.Queued > most {
		plan.Queued = most
		c.Warnings = append(c.Warnings, fmt.Sprintf("limits.max_queued_bytes and limits.max_message_size may be at most %s under a budget of %s, and are cut to that",
			bytesize.Format(most), bytesize.Format(plan.Total)))
	}
	plan.QueuedSealing = plan.Queued
	if c.MaxQueuedBytes == 0 && c.MaxMessageSize == 0 && plan.Total >= largestC1Budget {
		plan.QueuedSealing = max(plan.Queued, largestC1)
	}
	plan.QueuedWinning = max(plan.Queued/winningDivisor, 1<<20)
	plan.Message = min(cmp.Or(c.MaxMessageSize, largestC1), plan.QueuedSealing)
	plan.Waiting = int(min(mostWaiting, plan.Total/64/(queues*WaitingCallBytes)))
	plan.Requests = requestFactor*(plan.QueuedSealing+plan.Queued+plan.QueuedWinning) + queues*WaitingCallBytes*int64(plan.Waiting)
}
