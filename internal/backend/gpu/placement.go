package gpu

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// A key has a small part that stays on the card, its circuit. The rest is allocations, and these are
// a cache: the key that is running takes them from the others, and fills them as it streams.
//
// Locks are taken in this order: large.inUse, small.inUse, placementMu, a workspace's uploadMu.

// A placement is a choice of VRAM for one key.
type placement struct {
	grants  map[*allocation]int
	victims []ownedAllocation
	// partial says that some request was not granted whole.
	partial bool
}

type ownedAllocation struct {
	*allocation
	key *key
}

// evictable returns the allocations that k may take, least valuable first. A large key takes none of a
// small key's, and a small key takes those of large keys only with fromLarge. It needs placementMu.
func (d *cudaDevice) evictable(k *key, fromLarge bool) (allocations []ownedAllocation, holdings []holding) {
	for _, other := range d.keys {
		if other == k || other.loading || other.small != k.small && (other.small || !fromLarge) {
			continue
		}
		for _, b := range slices.Backward(other.allocations) {
			if b.held > 0 {
				allocations, holdings = append(allocations, ownedAllocation{b, other}), append(holdings, holding{b.held, b.costlyToRefill})
			}
		}
	}
	return allocations, holdings
}

// unusedReserve returns the free memory that k must leave to small keys. It needs placementMu.
func (d *cudaDevice) unusedReserve(k *key) int {
	if k.small {
		return 0
	}
	used := d.small.size.bytes()
	for _, other := range d.keys {
		if other.small {
			used += other.circuitBytes + other.heldBytes()
		}
	}
	return max(0, d.tuning.reserve-used)
}

// choose decides how much VRAM each of k's allocations gets, and what is evicted for that. k needs
// `essential` bytes beside them. No allocation's eviction policy goes beyond limit. It needs placementMu.
func (d *cudaDevice) choose(k *key, available, essential int, limit evictionPolicy, fromLarge bool) (p placement, fits bool) {
	evictable, holdings := d.evictable(k, fromLarge)
	spare, spareBytes := d.evictableCopies(k, fromLarge)
	available += spareBytes
	free, requests := available-d.unusedReserve(k), []request{{essential, essential, evictAny}}
	for _, b := range k.allocations {
		free, requests = free+b.held, append(requests, request{b.bytes, b.unit, min(b.policy, limit)})
	}
	grants, victims := grantRequests(free, requests, holdings)
	if grants[0] < essential { // The essential bytes may come out of the small keys' reserve.
		grants, victims = grantRequests(available, requests[:1], holdings)
		grants = append(grants, make([]int, len(k.allocations))...)
	}
	p.grants = make(map[*allocation]int)
	for i, b := range k.allocations {
		p.grants[b] = grants[i+1]
		p.partial = p.partial || grants[i+1] < b.bytes
	}
	// Other keys' copies of H are evicted first, if the grants need any of their memory.
	left := free - spareBytes
	for _, bytes := range grants {
		left -= bytes
	}
	if left < 0 {
		p.victims = spare
	}
	for _, i := range victims {
		p.victims = append(p.victims, evictable[i])
	}
	return p, grants[0] == essential
}

// place chooses where a key goes as it loads. A large key evicts from other keys only what it cannot load
// without, since one of them may be running. It needs placementMu.
func (d *cudaDevice) place(k *key, fromLarge bool) (placement, error) {
	available, err := d.memory.Available()
	if err != nil {
		return placement{}, d.classify(err)
	}
	essential, limit := k.circuitBytes+k.workspace.growth(k.needs)+uploaderBytes(k.needs), evictNothing
	if k.small {
		limit = evictAny
	}
	if _, computed := k.spec.Source.(backend.Computed); computed {
		essential += d.tuning.multiplierBytes()
	}
	p, fits := d.choose(k, available, essential, limit, fromLarge)
	if !fits {
		_, holdings := d.evictable(k, fromLarge)
		_, spareBytes := d.evictableCopies(k, fromLarge)
		available += spareBytes
		for _, h := range holdings {
			available += h.bytes
		}
		return p, fmt.Errorf("%w: the circuit needs %s of GPU %d, and %s is left; raise the VRAM limit, or free the card",
			device.ErrNoRoom, bytesize.Format(int64(essential)), d.info.Ordinal, bytesize.Format(int64(available)))
	}
	return p, nil
}

// whenRunning chooses the placement that a key has while it runs, given the available bytes. It needs placementMu.
func (d *cudaDevice) whenRunning(k *key, available int) placement {
	p, _ := d.choose(k, available, 0, evictAny, false)
	return p
}

// activate gives a key all the VRAM that it can use, by evicting other keys' points. It does nothing if
// the key is the active one already. The caller holds its workspace.
func (d *cudaDevice) activate(k *key) error {
	ws := k.workspace
	if ws.activeKey.Swap(k) == k {
		return nil
	}
	d.placementMu.Lock()
	defer d.placementMu.Unlock()
	k.copies.triedAlloc, k.copies.runs = false, 0
	d.keys = append(slices.DeleteFunc(d.keys, func(other *key) bool { return other == k }), k)
	if !slices.ContainsFunc(k.allocations, func(b *allocation) bool { return b.held < b.bytes }) {
		return nil
	}
	available, err := d.memory.Available()
	if err != nil {
		return err
	}
	p := d.whenRunning(k, available)
	p.evict()
	defer d.publish()
	return k.resize(p)
}

func (p placement) evict() {
	for _, victim := range p.victims {
		victim.key.drop(victim.allocation)
	}
}

// resize gives each allocation what it was granted. One that changes its size loses its points. If
// another process has just taken the memory, the allocation stays empty.
func (k *key) resize(p placement) error {
	for b, bytes := range p.grants {
		if b.held != bytes {
			k.drop(b)
		}
	}
	for _, b := range k.allocations {
		bytes := p.grants[b]
		if b.held > 0 || bytes == 0 {
			continue
		}
		scope := k.device.memory.NewScope()
		address := scope.Alloc(bytes)
		if err := scope.Err(); err != nil {
			if !errors.Is(err, device.ErrOutOfMemory) {
				return err
			}
			continue
		}
		// An interrupted transfer would resume into the ring buffer, and not fill the new allocation.
		k.workspace.forgetWorkOf(k)
		k.workspace.uploadMu.Lock()
		b.scope, b.address, b.held = scope, address, bytes
		k.workspace.uploadMu.Unlock()
	}
	return nil
}

// drop frees an allocation, and ends whatever work in its workspace might point into it.
func (k *key) drop(b *allocation) {
	if b.held == 0 {
		return
	}
	if b == &k.bases.allocation {
		k.bases.inUse.Lock()
		defer k.bases.inUse.Unlock()
	}
	if b == &k.copies.allocation {
		k.copies.set = nil
	}
	ws := k.workspace
	ws.forgetWorkOf(k)
	ws.uploadMu.Lock()
	defer ws.uploadMu.Unlock()
	if b.user != nil {
		_ = b.user.uploaded.Wait() // Only its end matters.
		b.user.slot = nil
	}
	b.scope.Free()
	b.scope, b.address, b.held, b.filled, b.user = nil, 0, 0, 0, nil
}

// publish renews what each key's Placement returns. It needs placementMu.
func (d *cudaDevice) publish() {
	available, _ := d.memory.Available() // A card that fails has none.
	for _, k := range d.keys {
		k.report.Store(new(k.describe(k.heldBytes()+k.growth, available)))
	}
}

// describe reports on a key that holds the given bytes beside its circuit. It needs placementMu.
func (k *key) describe(bytes, available int) backend.Placement {
	perPass, perRun := k.streamedBytes(k.device.whenRunning(k, available).grants)
	return backend.Placement{MaxGroupSize: k.maxGroupSize, DeviceBytes: int64(k.circuitBytes + bytes), StreamedBytes: int64(perPass + perRun)}
}

func (d *cudaDevice) PlanKey(req backend.KeyRequest) (backend.Placement, error) {
	k, err := d.fitKey(req)
	if err != nil {
		return backend.Placement{}, err
	}
	d.placementMu.Lock()
	defer d.placementMu.Unlock()
	p, err := d.place(k, true)
	if err != nil {
		return backend.Placement{}, err
	}
	available, err := d.memory.Available()
	growth, granted := k.workspace.growth(k.needs), 0
	for _, bytes := range p.grants {
		granted += bytes
	}
	return k.describe(granted+growth, available-growth-k.circuitBytes), d.classify(err)
}
