// Package sector makes PoSt vanilla proofs from the files of sealed sectors, and checks them
// against the chain's comm_r as it does.
package sector

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/filecoin-project/go-state-types/abi"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

// Files names a sector's files, and what the chain knows of it.
type Files struct {
	Number uint64
	Size   fil.SectorSize
	CommR  fr.Element
	// Sealed is the replica, and Cache the folder with p_aux and the files of tree R. After a
	// SnapDeals update they are the update's.
	Sealed, Cache string
}

// A Request asks for the vanilla proof that opens some of a sector's nodes.
type Request struct {
	Files
	Challenges []uint64
}

// DefaultTimeout leaves a WindowPoSt with a hung mount most of its 30 minutes, and a sector
// on a busy disk several times what it needs.
const DefaultTimeout = 2 * time.Minute

// A Reader reads sectors. The zero value works.
type Reader struct {
	// Timeout is how long a sector may wait for its files, in all. Waiting for its turn does
	// not count. The default is DefaultTimeout.
	Timeout time.Duration

	open func(path string) (file, int64, error) // in place of the file system, for tests
}

// VanillaProofs reads the sectors in parallel, and returns their proofs in bincode. If some
// cannot be proved it returns the others, and a *task.SectorsError.
func (r Reader) VanillaProofs(ctx context.Context, requests []Request) ([][]byte, error) {
	for _, req := range requests {
		if err := req.check(); err != nil {
			return nil, task.BadInput(fmt.Errorf("sector %d: %w", req.Number, err))
		}
	}
	proofs, results := make([][]byte, len(requests)), make([]error, len(requests))
	s := r.newScheduler(len(requests))
	var wg sync.WaitGroup
	for i := range requests {
		t := s.newTurn(&requests[i].Files)
		wg.Go(func() {
			opened, err := t.prove(ctx, &requests[i])
			if results[i] = err; err == nil {
				proofs[i] = opened.Bincode(requests[i].Size)
			}
		})
	}
	wg.Wait()
	faulty := &task.SectorsError{Total: len(requests)}
	for i, err := range results {
		if err == nil {
			continue
		}
		if err := notTheSectors(ctx, err); err != nil {
			return nil, err
		}
		faulty.Bad = append(faulty.Bad, task.BadSector{Index: i, Number: abi.SectorNumber(requests[i].Number), Err: err})
	}
	if faulty.Bad != nil {
		return proofs, faulty
	}
	return proofs, nil
}

func (req *Request) check() error {
	if req.Sealed == "" || req.Cache == "" {
		return errors.New("the path of its sealed file or of its cache folder is empty")
	}
	if len(req.Challenges) == 0 {
		return errors.New("there is no challenge")
	}
	for _, node := range req.Challenges {
		if node >= req.Size.Nodes() {
			return fmt.Errorf("the challenge %d is not among the %d nodes of a %v sector", node, req.Size.Nodes(), req.Size)
		}
	}
	return nil
}

// notTheSectors returns why a read failed, if that is no reason to skip its sector.
func notTheSectors(ctx context.Context, err error) error {
	if hostmem.IsShortage(err) {
		return hostmem.Shortage{Cause: err}
	}
	return ctx.Err()
}
