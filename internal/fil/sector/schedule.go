package sector

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// storeSectors are read at once from one store, and maxSectors from all. More would make
	// each wait longer for a slow disk, and so run into its time limit.
	storeSectors, maxSectors = 32, 256
	// A sector whose read takes longer than stallTime lets another start. So a hung store is
	// passed at storeSectors a second, which is also slower than any disk that works.
	stallTime = time.Second
	// loneReads are made at once for a sector that is read alone, as a WinningPoSt's is.
	loneReads = 16
)

// A store is the folders that hold sealed files and cache folders. That stands for a mount,
// which cannot be asked while it hangs. It only orders reads: links may lead anywhere, so no
// sector is blamed for its neighbours.
type store struct{ sealed, cache string }

// A scheduler shares disks and cores among the sectors of one call.
type scheduler struct {
	Reader
	stores     map[store]*semaphore.Weighted
	all, cores *semaphore.Weighted
	reads      int // that one sector makes at once
}

func (r Reader) newScheduler(sectors int) *scheduler {
	r.Timeout = cmp.Or(r.Timeout, DefaultTimeout)
	if r.open == nil {
		r.open = openFile
	}
	return &scheduler{
		Reader: r, stores: map[store]*semaphore.Weighted{}, reads: max(loneReads/max(sectors, 1), 1),
		all: semaphore.NewWeighted(maxSectors), cores: semaphore.NewWeighted(int64(runtime.GOMAXPROCS(0))),
	}
}

// A turn is one sector's use of a scheduler.
type turn struct {
	*scheduler
	store
	places *semaphore.Weighted // the store's
	placed bool
	left   time.Duration // of the time limit
	ctx    context.Context
	fail   context.CancelCauseFunc
}

// newTurn is not safe for concurrent use.
func (s *scheduler) newTurn(f *Files) *turn {
	t := &turn{scheduler: s, store: store{filepath.Dir(f.Sealed), filepath.Dir(filepath.Clean(f.Cache))}, left: s.Timeout}
	if s.stores[t.store] == nil {
		s.stores[t.store] = semaphore.NewWeighted(storeSectors)
	}
	t.places = s.stores[t.store]
	return t
}

// prove reads and checks a sector. A system call cannot be cancelled, so at the time limit, or
// at the end of ctx, it leaves a goroutine behind until that call returns.
func (t *turn) prove(ctx context.Context, req *Request) (*opened, error) {
	t.ctx, t.fail = context.WithCancelCause(ctx)
	defer t.fail(nil)
	done := make(chan *opened, 1)
	go func() {
		defer func() {
			if t.placed {
				t.leave()
			}
		}()
		if result, err := t.readAndHash(req); err != nil {
			t.fail(err)
		} else {
			done <- result
		}
	}()
	select {
	case result := <-done:
		return result, nil
	case <-t.ctx.Done():
		return nil, context.Cause(t.ctx)
	}
}

func (t *turn) enter() error {
	if t.placed {
		return t.ctx.Err()
	}
	if err := t.places.Acquire(t.ctx, 1); err != nil {
		return err
	}
	if err := t.all.Acquire(t.ctx, 1); err != nil {
		t.places.Release(1)
		return err
	}
	t.placed = true
	return nil
}

func (t *turn) leave() {
	t.all.Release(1)
	t.places.Release(1)
}

// wait runs call, which may block that many threads on a file in one of the store's folders.
func (t *turn) wait(folder, path string, threads int, call func() error) error {
	if err := t.enter(); err != nil {
		return err
	}
	if !blocked.add(folder, threads) {
		return fmt.Errorf("%s was not tried, since thousands of earlier reads have not returned: mend or remove the mount that hangs", path)
	}
	defer blocked.add(folder, -threads)
	start := time.Now()
	stalled := time.AfterFunc(min(stallTime, t.Timeout/8), t.leave)
	late := time.AfterFunc(t.left, func() {
		t.fail(fmt.Errorf("gave up on %s after the sector had waited %v for its files: see to its disk or mount", path, t.Timeout))
	})
	err := call()
	late.Stop()
	t.placed, t.left = stalled.Stop(), t.left-time.Since(start)
	return err
}

// blocked counts this process's threads that wait for sectors' files. Those on a hung mount
// stay, from call to call, and the Go runtime ends a process that has 10,000.
var blocked = threadCount{limit: 8000, byFolder: map[string]int{}}

type threadCount struct {
	mu           sync.Mutex
	limit, total int
	byFolder     map[string]int
}

// add counts n more threads, unless the folder would then have more than are left free. So
// folders that hang leave room for those that do not.
func (c *threadCount) add(folder string, n int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	own := c.byFolder[folder] + n
	if n > 0 && own > c.limit-(c.total+n) {
		return false
	}
	c.total += n
	if c.byFolder[folder] = own; own == 0 {
		delete(c.byFolder, folder)
	}
	return true
}
