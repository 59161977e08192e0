package gnark

import (
	"context"
	"fmt"
	"runtime"
	"time"
	"weak"

	"github.com/kilnzk/kiln/engine"
)

// A lease is what a Prover and its views share. The engine holds a circuit's key for as long as it likes,
// and with it the system; so the key is evicted when the last lease has been garbage for a while.
type lease struct {
	engine  *engine.Engine
	name    string
	circuit *circuit
}

// unleasedTime spares a program that makes a Prover for each proof the loading of its key.
var unleasedTime = time.Minute

// newLease takes the circuit that the engine holds under the name, if that was given the same, or else readies c.
func newLease(e *engine.Engine, name string, c *circuit) (*lease, error) {
	if key := e.OpenedKey(name); key == nil {
		c.ready()
	} else if held, ok := key.Data.(*circuit); ok && held.given == c.given {
		c = held
	} else {
		return nil, fmt.Errorf("%w: the engine holds another key named %s; choose another name, or call Engine.Evict first", engine.ErrBadInput, name)
	}
	l, patience := &lease{e, name, c}, unleasedTime
	c.leases.Add(1)
	runtime.AddCleanup(l, func(c *circuit) {
		if c.leases.Add(-1) == 0 {
			unleased := weak.Make(c)
			time.AfterFunc(patience, func() { evictUnleased(e, name, unleased.Value()) })
		}
	}, c)
	return l, nil
}

func evictUnleased(e *engine.Engine, name string, c *circuit) {
	if c != nil && c.leases.Load() == 0 && e.OpenedKey(name) == c.key {
		_, _, _ = e.Evict(context.Background(), name) // fails only if its context ends
	}
}
