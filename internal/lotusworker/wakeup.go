package lotusworker

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"
)

// A wakeUp is a worker that exists only to be registered. A WindowPoSt that waits in Lotus for a
// worker is woken by a new one, and not by one that recovers. Lotus gives this one no work, for its
// lack of memory, and drops it at its first heartbeat, as its session is never the same.
type wakeUp struct {
	*role
	of *role // WindowPoSt's

	mu       sync.Mutex
	answered time.Time // the last heartbeat of that role, or zero if it was refused
	owed     bool
}

func newWakeUp(of *role, address string) *wakeUp {
	t := of.task
	t.name = "wake-up"
	r := newRole(t, address, 1)
	r.info.IgnoreResources = false
	table := r.info.Resources.Resources[t.taskType]
	for sealProof := range table {
		table[sealProof] = taskResources{MinMemory: r.info.Resources.MemPhysical + 1}
	}
	return &wakeUp{role: r, of: of}
}

// noteHeartbeat tells when Lotus has its worker back: after a heartbeat that was refused, or that
// never arrived.
func (u *wakeUp) noteHeartbeat(answered bool, longestGap time.Duration) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !answered {
		u.answered, u.owed = time.Time{}, false
		return
	}
	u.answered, u.owed = time.Now(), u.owed || time.Since(u.answered) > longestGap
}

// swapOwed returns whether a wake-up was owed.
func (u *wakeUp) swapOwed(owed bool) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	owed, u.owed = u.owed, owed
	return owed
}

// wakeWaiting registers the wakeUp if one is owed, once Lotus has enabled the role again.
func (w *worker) wakeWaiting(ctx context.Context) error {
	u := w.wakeUp
	if u == nil || !u.swapOwed(false) {
		return nil
	}
	session := u.of.session.Load()
	if session == nil {
		return nil
	}
	var listed map[uuid.UUID]workerStats
	err := w.miner.call(ctx, &listed, "WorkerStats")
	stats, known := listed[*session]
	if stats.Enabled {
		err = w.miner.call(ctx, nil, "WorkerConnect", u.url)
	}
	if err != nil || known && !stats.Enabled {
		u.swapOwed(true)
	}
	if err != nil {
		return fmt.Errorf("waking the WindowPoSts that wait: %w", err)
	}
	return nil
}
