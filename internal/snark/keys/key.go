// Package keys provides proving keys: read from bellperson's .params files, or
// computed from the public development trapdoor.
package keys

import (
	"context"
	"errors"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
)

// A ProvingKey says where the points of a circuit's key come from. It holds
// neither them nor an open file, and is immutable and safe for concurrent use.
type ProvingKey struct {
	sys  *r1cs.System
	vk   *snark.VerifyingKey
	path string // empty for a key that is computed
	form snark.Form
	// derived has H and L, if the key is a file's in the derived form.
	derived *derivedFile
}

const computedName = "in-memory development key"

// System returns the circuit that the key is for.
func (k *ProvingKey) System() *r1cs.System { return k.sys }

// VerifyingKey returns the key that checks this key's proofs.
func (k *ProvingKey) VerifyingKey() *snark.VerifyingKey { return k.vk }

// Name identifies the key in messages. That of a file is its path.
func (k *ProvingKey) Name() string {
	if k.path == "" {
		return computedName
	}
	return k.path
}

// Form returns the form in which Spec describes the key.
func (k *ProvingKey) Form() snark.Form { return k.form }

// Size returns the size of the key as a file.
func (k *ProvingKey) Size() int64 { return layoutOf(k.sys).size }

// FileSizes returns the sizes of a circuit's .params file, without a ceremony's transcript, of
// its .vk file, and of its .derived file.
func FileSizes(sys *r1cs.System) (proving, verifying, derived int64) {
	l := layoutOf(sys)
	return l.size, int64(l.vkBytes()), derivedLayout(sys).size
}

// Spec describes the key to devices. Those that load one result share the points of a key that
// is computed.
func (k *ProvingKey) Spec() *frontend.KeySpec {
	if k.path == "" {
		return backend.CircuitSpec(k.sys, k.form, &computedKey{key: k})
	}
	return backend.CircuitSpec(k.sys, k.form, keyFiles{k})
}

// keyFiles is the frontend.Source of a key that has a file.
type keyFiles struct{ key *ProvingKey }

func (f keyFiles) Open(context.Context) (frontend.Reader, error) {
	plain, err := f.key.reopen()
	if err != nil {
		return nil, err
	}
	if f.key.derived == nil {
		return plain, nil
	}
	own, err := f.key.derived.reopen(f.key.sys)
	if err != nil {
		return nil, errors.Join(err, plain.Close())
	}
	return derivedSource{plain, own}, nil
}

func (k *ProvingKey) openSource(ctx context.Context, dev backend.Device) (frontend.Reader, error) {
	if k.path == "" {
		return newComputedSource(k.sys, k.form, dev, func() {})
	}
	return keyFiles{k}.Open(ctx)
}
