package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/kilnzk/kiln/internal/testhook"
)

// setSwitches is testhook.Hooks.SetSwitches. It takes the mutex, and calls the
// devices under it, which is what keeps the engine idle meanwhile.
func (e *Engine) setSwitches(ctx context.Context, s testhook.Switches) error {
	var err error
	waitErr := e.await(ctx, func() bool {
		if len(e.jobs) > 0 || e.tasks > 0 {
			return false
		}
		if s.NoPinning != e.switches.NoPinning {
			err = e.setPinned(!s.NoPinning)
		}
		e.switches = s
		return true
	})
	return errors.Join(waitErr, err)
}

// setPinned pins or unpins the streamed points. Buffers are unpinned at once, and
// pinned when they are next used.
func (e *Engine) setPinned(pinned bool) (errs error) {
	for _, b := range e.memory.buffers {
		if !b.isIdle() {
			continue
		}
		if b.pinnedBy != nil {
			errs = errors.Join(errs, b.pinnedBy.device.Unpin(b.bytes))
		}
		b.pinnedBy, b.refusedOn = nil, nil
	}
	for _, kc := range e.copies {
		if !kc.isReady() {
			continue
		}
		if err := kc.loaded.SetPinned(pinned); err != nil {
			errs = errors.Join(errs, fmt.Errorf("key %s on %v: %w", kc.key.name, kc.card, err))
		}
		kc.placement = kc.loaded.Placement()
	}
	return errs
}
