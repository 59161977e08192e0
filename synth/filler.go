package synth

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/r1cs"
)

// A filler is the state of a builder that writes part of a witness.
//
// Parts need not end on a word of the bitmap. A word is stored, whole, by the one builder that reaches
// its end, so nothing is read from a dirty buffer and no two goroutines write one word. Bits left pending
// by an iteration are merged afterwards.
type filler struct {
	ctx     context.Context
	wide    []fr.Element  // all of Witness.Wide
	bitmap  r1cs.Bitmap   // all of Witness.Bits
	inputs  int           // the index in wide of the first wide aux variable
	at      r1cs.Position // its Row means nothing
	end     r1cs.Position // of this builder's part
	pending uint64        // the word that holds the next aux variable
	queue   hashQueue

	workers int
	repeats [][]r1cs.Position // the outermost repetitions still to come
}

func fill(ctx context.Context, system *r1cs.System, w *r1cs.Witness, workers int, define Definition) error {
	b := &Builder{filler: filler{
		ctx: ctx, wide: w.Wide, bitmap: w.Bits, inputs: system.Inputs,
		at:      origin(),
		end:     r1cs.Position{Input: system.Inputs, Aux: system.Aux, Wide: system.WideAux},
		workers: workers, repeats: system.Repeats,
	}}
	return catch(func() {
		b.stopIfCancelled()
		w.Wide[0].SetOne()
		define(b)
		b.runHashes()
		b.mustBeAt(b.end)
		if b.at.Aux%64 != 0 {
			b.bitmap[b.at.Aux/64] = b.pending
		}
	})
}

func failMismatch() {
	failf("the definition does not allocate the variables that it did when it was compiled; its calls must not depend on values")
}

func (b *Builder) mustBeAt(p r1cs.Position) {
	if b.at.Input != p.Input || b.at.Aux != p.Aux || b.at.Wide != p.Wide {
		failMismatch()
	}
}

func (b *Builder) stopIfCancelled() {
	if err := b.ctx.Err(); err != nil {
		b.Fail(err)
	}
}

// putBits assigns the next n aux variables, lowest bit first. n is at most 64, and
// bits has nothing above them.
func (b *Builder) putBits(bits uint64, n int) {
	used := uint(b.at.Aux) % 64
	b.pending |= bits << used
	b.at.Aux += n
	if used+uint(n) >= 64 {
		if b.at.Aux > b.end.Aux {
			failMismatch()
		}
		b.bitmap[uint(b.at.Aux)/64-1] = b.pending
		b.pending = bits >> (64 - used)
	}
}

// takeWide allocates n wide aux variables, and returns the first one's index in wide.
func (b *Builder) takeWide(n int) int {
	slot := b.inputs + b.at.Wide
	if b.at.Wide += n; b.at.Wide > b.end.Wide {
		failMismatch()
	}
	for ; n > 0; n -= 64 {
		b.putBits(0, min(n, 64))
	}
	return slot
}

// fillIterations runs the iterations of an outermost repetition on the workers.
func (b *Builder) fillIterations(n int, body func(*Builder, int)) {
	if len(b.repeats) == 0 || len(b.repeats[0]) != n+1 {
		failMismatch()
	}
	starts := b.repeats[0]
	b.repeats = b.repeats[1:]
	b.mustBeAt(starts[0])
	b.runHashes()

	// pending[i] holds the bits before starts[i] that have not been stored.
	pending := make([]uint64, n+1)
	pending[0] = b.pending
	// Iterations that only queue hashes are quick, so one worker could take nearly all. It therefore runs
	// its queued hashes each time it has taken a fair share.
	share := (n + b.workers - 1) / b.workers
	var next atomic.Int64
	var firstErr atomic.Pointer[error]
	var group sync.WaitGroup
	for range min(b.workers, n) {
		group.Go(func() {
			worker := &Builder{iteration: new(iteration), filler: b.filler}
			worker.queue = hashQueue{}
			err := catch(func() {
				done := 0
				for i := int(next.Add(1) - 1); i < n && firstErr.Load() == nil; i = int(next.Add(1) - 1) {
					worker.stopIfCancelled()
					worker.at, worker.end, worker.pending, worker.iteration.index = starts[i], starts[i+1], 0, i
					body(worker, i)
					worker.mustBeAt(worker.end)
					pending[i+1] = worker.pending
					if done++; done%share == 0 {
						worker.runHashes()
					}
				}
				worker.runHashes()
			})
			if err != nil {
				firstErr.CompareAndSwap(nil, &err)
			}
		})
	}
	group.Wait()
	if err := firstErr.Load(); err != nil {
		b.Fail(*err)
	}

	b.at, b.pending = starts[n], 0
	for i, bits := range pending {
		if word := starts[i].Aux / 64; word == b.at.Aux/64 {
			b.pending |= bits
		} else {
			b.bitmap[word] |= bits
		}
	}
}
