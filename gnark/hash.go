package gnark

import (
	"bytes"
	"context"
	"hash"
	"math/big"
	"reflect"
	"sync"

	"github.com/consensys/gnark/constraint"
)

// A commitmentHash is the function that takes one call's commitments to the field.
type commitmentHash struct {
	curve  curve
	custom hash.Hash // nil for gnark's default

	inUse    sync.Mutex // held while this call uses custom
	released bool
}

// new returns an instance for one goroutine. Its digests mean nothing once ctx has ended.
func (h *commitmentHash) new(ctx context.Context) hash.Hash {
	if h.custom == nil {
		return h.curve.newHash(constraint.CommitmentDst)
	}
	return &borrowedHash{ctx: ctx, of: h}
}

// toField returns the digest's first 32 bytes at most, not yet reduced.
func (h *commitmentHash) toField(ctx context.Context, message []byte) *big.Int {
	instance := h.new(ctx)
	instance.Write(message)
	return new(big.Int).SetBytes(instance.Sum(nil)[:min(instance.Size(), scalarBytes)])
}

// release ends this call's use of the caller's hash. The verification of a cancelled call may still be
// running, and then fails.
func (h *commitmentHash) release() {
	h.inUse.Lock()
	defer h.inUse.Unlock()
	h.released = true
}

// A borrowedHash buffers its message, and uses the caller's hash only within a method.
type borrowedHash struct {
	bytes.Buffer
	ctx context.Context
	of  *commitmentHash
}

// use calls f with the caller's hash, unless that has been released. An option holds one instance, which
// has state, so the calls of any provers that share it take turns.
func (b *borrowedHash) use(f func(hash.Hash)) {
	var identity any = b.of.custom
	if !reflect.ValueOf(identity).Comparable() {
		identity = reflect.TypeOf(identity)
	}
	release, err := lockShared(b.ctx, identity)
	if err != nil {
		return
	}
	defer release()
	b.of.inUse.Lock()
	defer b.of.inUse.Unlock()
	if !b.of.released {
		exitAsPanic(func() { f(b.of.custom) })
	}
}

func (b *borrowedHash) Sum(prefix []byte) []byte {
	b.use(func(h hash.Hash) {
		h.Reset()
		h.Write(b.Bytes())
		prefix = append(prefix, h.Sum(nil)...)
		h.Reset() // gnark expects it so
	})
	return prefix
}

func (b *borrowedHash) Size() (size int) {
	b.use(func(h hash.Hash) { size = h.Size() })
	return size
}

// BlockSize is 1, as any write is merely kept.
func (*borrowedHash) BlockSize() int { return 1 }
