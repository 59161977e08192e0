package gnark

import (
	"bytes"
	"hash"
	"math/big"
	"sync"

	"github.com/consensys/gnark/constraint"

	"github.com/kilnzk/kiln/internal/device"
)

// customHashes is held while any caller's hash is in use. An option holds one instance, which has
// state, and may serve concurrent calls of any provers.
var customHashes sync.Mutex

// A commitmentHash is the function that takes one call's commitments to the field.
type commitmentHash struct {
	curve   curve
	custom  hash.Hash // nil for gnark's default
	retired bool      // guarded by customHashes
}

// new returns an instance for one goroutine.
func (h *commitmentHash) new() hash.Hash {
	if h.custom == nil {
		return h.curve.newHash(constraint.CommitmentDst)
	}
	return &borrowedHash{of: h}
}

// toField returns the digest's first 32 bytes at most, not yet reduced.
func (h *commitmentHash) toField(message []byte) *big.Int {
	instance := h.new()
	instance.Write(message)
	return new(big.Int).SetBytes(instance.Sum(nil)[:min(instance.Size(), device.ScalarBytes)])
}

// retire gives the caller its hash back. The verification of a cancelled call may still be running,
// and fails.
func (h *commitmentHash) retire() {
	customHashes.Lock()
	defer customHashes.Unlock()
	h.retired = true
}

// A borrowedHash keeps its message to itself, and uses the caller's hash only within a method.
type borrowedHash struct {
	bytes.Buffer
	of *commitmentHash
}

// use calls f with the caller's hash, unless that has been given back.
func (b *borrowedHash) use(f func(hash.Hash)) {
	customHashes.Lock()
	defer customHashes.Unlock()
	if !b.of.retired {
		f(b.of.custom)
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
