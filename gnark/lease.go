package gnark

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"
	"weak"

	"github.com/kilnzk/kiln/engine"
)

// A lease is the reference to a circuit that a Prover and its views share. The engine would keep the
// circuit's key, and with it the system, indefinitely. So the key is evicted evictionDelay after the last
// lease has been garbage collected.
type lease struct {
	engine  *engine.Engine
	name    string
	circuit *circuit
}

// evictionDelay keeps a program that makes a Prover for each proof from loading its key each time.
var evictionDelay = time.Minute

// A leaseID is what the provers of one circuit have in common.
type leaseID struct {
	engine *engine.Engine
	name   string
	callerArgs
}

// leased has the circuits that have leases. Provers that are made before the engine opens their key
// find each other here.
var (
	leasesMu sync.Mutex
	leased   = map[leaseID]*circuit{}
)

// newLease shares the circuit that has the same name, system and keys, if the engine or a lease holds
// one. Otherwise it prepares c.
func newLease(e *engine.Engine, name string, c *circuit) (*lease, error) {
	id := leaseID{e, name, c.callerArgs}
	leasesMu.Lock()
	defer leasesMu.Unlock()
	shared := leased[id]
	if key := e.OpenedKey(name); key != nil {
		if shared, _ = key.Data.(*circuit); shared == nil || shared.callerArgs != c.callerArgs {
			return nil, fmt.Errorf("%w: the engine holds another key named %s; choose another name, or call Engine.Evict first", engine.ErrBadInput, name)
		}
	}
	if shared != nil {
		c = shared
	} else {
		c.prepare()
	}
	l, delay := &lease{e, name, c}, evictionDelay
	leased[id] = c
	c.leases.Add(1)
	c.leasesEver.Add(1)
	runtime.AddCleanup(l, func(c *circuit) { endLease(id, c, delay) }, c)
	return l, nil
}

// endLease starts the delay if the lease was the last. Any later lease voids that delay.
func endLease(id leaseID, c *circuit, delay time.Duration) {
	leasesMu.Lock()
	defer leasesMu.Unlock()
	if c.leases.Add(-1) > 0 {
		return
	}
	delete(leased, id)
	e, name, unleased, ever := id.engine, id.name, weak.Make(c), c.leasesEver.Load()
	time.AfterFunc(delay, func() {
		if c := unleased.Value(); c != nil && c.leasesEver.Load() == ever && e.OpenedKey(name) == c.key {
			_, _, _ = e.Evict(context.Background(), name) // fails only if its context ends
		}
	})
}
