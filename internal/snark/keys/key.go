// Package keys provides proving keys: read from bellperson's .params files, or
// computed from the public development trapdoor.
package keys

import (
	"context"
	"errors"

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

// Form returns the form in which Load puts the key on a device.
func (k *ProvingKey) Form() snark.Form { return k.form }

// Size returns the size of the key as a file.
func (k *ProvingKey) Size() int64 { return layoutOf(k.sys).size }

// FileSizes returns the sizes of a circuit's .params file, without a ceremony's transcript, of
// its .vk file, and of its .derived file.
func FileSizes(sys *r1cs.System) (proving, verifying, derived int64) {
	l := layoutOf(sys)
	return l.size, int64(l.vkBytes), derivedLayout(sys).size
}

// Plan says where Load would put the key now. It sets req.System, req.Form and req.File itself.
func (k *ProvingKey) Plan(dev backend.Device, req backend.KeyRequest) (backend.Placement, error) {
	return dev.PlanKey(k.complete(req))
}

func (k *ProvingKey) complete(req backend.KeyRequest) backend.KeyRequest {
	req.System, req.Form, req.File = k.sys, k.form, nil
	if k.path != "" {
		req.File = k.openKeyFile
	}
	return req
}

// Load puts the key on dev, which also does the multiplications for a key that
// is computed. It completes req as Plan does, and sets its Source.
func (k *ProvingKey) Load(ctx context.Context, dev backend.Device, req backend.KeyRequest) (backend.Key, error) {
	src, err := k.openSource(dev, req.ReserveHost)
	if err != nil {
		return nil, err
	}
	req.Source = src
	key, err := dev.LoadKey(ctx, k.complete(req))
	if closeErr := src.Close(); err == nil && closeErr != nil {
		return nil, errors.Join(closeErr, key.Close())
	}
	return key, err
}

type source interface {
	snark.KeySource
	Close() error
}

// A reserver is a backend.KeyRequest.ReserveHost. It may be nil.
type reserver = func(bytes int64) (release func(), err error)

func (k *ProvingKey) openSource(dev backend.Device, reserve reserver) (source, error) {
	if k.path == "" {
		return newComputedSource(k.sys, k.form, dev, reserve)
	}
	return k.openKeyFile()
}

func (k *ProvingKey) openKeyFile() (snark.KeyFile, error) {
	plain, err := k.reopen()
	if err != nil {
		return nil, err
	}
	if k.derived == nil {
		return plain, nil
	}
	own, err := k.derived.reopen(k.sys)
	if err != nil {
		return nil, errors.Join(err, plain.Close())
	}
	return derivedSource{plain, own}, nil
}
