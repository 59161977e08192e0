package synth

import (
	"cmp"
	"math"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/r1cs/poseidon"
)

// A hashQueue defers the Poseidon hashes of an assignment until a value is needed, so that those which do
// not depend on each other, such as one level of many Merkle paths, fill the lanes of the vector code.
//
// Meanwhile the result of a hash, and each variable that [Builder.Select] copies from it, holds
// a placeholder in the witness. All slots are indexes into Witness.Wide.
type hashQueue struct {
	hashes []queuedHash
	copies []int                                         // the slots to which a placeholder was copied
	inputs [poseidon.Lanes][poseidon.MaxArity]fr.Element // of the batch that runs
}

// maxQueuedHashes is enough for a hundred paths of a 32 GiB sector.
const maxQueuedHashes = 1024

type queuedHash struct {
	hashBatch
	in    [poseidon.MaxArity]int32
	trace int // its first slot
}

// Hashes of one hashBatch can run together, after those of less depth.
type hashBatch struct {
	depth  uint64 // the longest chain of queued hashes that ends with this one
	params *poseidon.Params
	tag    uint64
}

// A placeholder has a top word that no field element has.
func placeholder(result int, depth uint64) fr.Element {
	return fr.Element{uint64(result), depth, 0, math.MaxUint64}
}

func isPlaceholder(x *fr.Element) bool { return x[3] == math.MaxUint64 }

// resolve returns the value of a slot whose hash, if it has one, has been run.
func (b *Builder) resolve(slot int) fr.Element {
	if x := &b.wide[slot]; isPlaceholder(x) {
		slot = int(x[0])
	}
	return b.wide[slot]
}

// queueHash allocates a hash's variables, and returns the slot of its result.
func (b *Builder) queueHash(params *poseidon.Params, tag uint64, in []Num) int {
	if len(b.queue.hashes) == maxQueuedHashes {
		b.runHashes()
	}
	h := queuedHash{hashBatch: hashBatch{1, params, tag}, trace: b.takeWide(params.TraceLen())}
	for i, x := range in {
		h.in[i] = int32(x.ref.Index())
		if value := &b.wide[h.in[i]]; isPlaceholder(value) {
			h.depth = max(h.depth, value[1]+1)
		}
	}
	b.queue.hashes = append(b.queue.hashes, h)
	result := h.trace + params.TraceLen() - 1
	b.wide[result] = placeholder(result, h.depth)
	return result
}

// runHashes empties the queue, and leaves no placeholder.
func (b *Builder) runHashes() {
	hashes := b.queue.hashes
	slices.SortFunc(hashes, func(x, y queuedHash) int {
		return cmp.Or(cmp.Compare(x.depth, y.depth), x.params.Width-y.params.Width, cmp.Compare(x.tag, y.tag), x.trace-y.trace)
	})
	var jobs [poseidon.Lanes]poseidon.Job
	for len(hashes) > 0 {
		b.stopIfCancelled()
		batch, n := hashes[0].hashBatch, 0
		for ; n < min(len(jobs), len(hashes)) && hashes[n].hashBatch == batch; n++ {
			in := b.queue.inputs[n][:batch.params.Width-1]
			for i := range in {
				in[i] = b.resolve(int(hashes[n].in[i]))
			}
			jobs[n] = poseidon.Job{In: in, Out: b.wide[hashes[n].trace:][:batch.params.TraceLen()]}
		}
		batch.params.RunAll(batch.tag, jobs[:n])
		hashes = hashes[n:]
	}
	for _, slot := range b.queue.copies {
		b.wide[slot] = b.resolve(slot)
	}
	b.queue.hashes, b.queue.copies = b.queue.hashes[:0], b.queue.copies[:0]
}

// copyOf allocates a variable with the value of x, without waiting for that.
func (b *Builder) copyOf(x Num) Num {
	if b.rec != nil {
		return b.Num(fr.Element{})
	}
	value := &b.wide[x.ref.Index()]
	result := b.Num(*value)
	if isPlaceholder(value) {
		b.queue.copies = append(b.queue.copies, result.ref.Index())
	}
	return result
}
