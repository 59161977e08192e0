package gnark

import (
	"context"
	"fmt"
	"runtime"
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

// newLease shares the circuit that the engine holds under the name, if that has the same system and keys.
// If the engine holds none, it prepares c.
func newLease(e *engine.Engine, name string, c *circuit) (*lease, error) {
	if key := e.OpenedKey(name); key == nil {
		c.prepare()
	} else if held, ok := key.Data.(*circuit); ok && held.callerArgs == c.callerArgs {
		c = held
	} else {
		return nil, fmt.Errorf("%w: the engine holds another key named %s; choose another name, or call Engine.Evict first", engine.ErrBadInput, name)
	}
	l, delay := &lease{e, name, c}, evictionDelay
	c.leases.Add(1)
	runtime.AddCleanup(l, func(c *circuit) {
		if c.leases.Add(-1) == 0 {
			unleased := weak.Make(c)
			time.AfterFunc(delay, func() { evictUnleased(e, name, unleased.Value()) })
		}
	}, c)
	return l, nil
}

func evictUnleased(e *engine.Engine, name string, c *circuit) {
	if c != nil && c.leases.Load() == 0 && e.OpenedKey(name) == c.key {
		_, _, _ = e.Evict(context.Background(), name) // fails only if its context ends
	}
}
