package groth16

import (
	"context"

	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark/keys"
	"github.com/kilnzk/kiln/synth"
)

// A ProvingKey says where the points of one circuit's key come from. It is small
// and holds no open file: an engine reads the points when it loads the key. It is
// immutable and safe for concurrent use. The zero value is not usable.
type ProvingKey keys.ProvingKey

// OpenProvingKey checks that the .params file at path has the length and the
// section sizes that circuit calls for, and reads its verifying key.
func OpenProvingKey(path string, circuit *synth.Circuit) (*ProvingKey, error) {
	key, err := keys.Open(path, (*r1cs.Handle)(circuit).System())
	return (*ProvingKey)(key), err
}

// DevelopmentKey returns an INSECURE key for circuit, for tests and benchmarks.
// Its trapdoor is fixed and public, so anyone can forge its proofs. Only the
// verifying key is computed now; an engine makes the rest on its own device, and
// keeps them in RAM, or in a temporary file if its memory budget is short.
func DevelopmentKey(ctx context.Context, circuit *synth.Circuit) (*ProvingKey, error) {
	key, err := keys.Development(ctx, (*r1cs.Handle)(circuit).System())
	return (*ProvingKey)(key), err
}

// VerifyingKey returns the key that checks this key's proofs.
func (pk *ProvingKey) VerifyingKey() *VerifyingKey {
	return (*VerifyingKey)((*keys.ProvingKey)(pk).VerifyingKey())
}

// WriteFile stores the key as a .params file, which appears whole or not at all.
// It never replaces a file: if path exists, the error wraps fs.ErrExist. The
// points of a development key are computed on the CPU.
func (pk *ProvingKey) WriteFile(ctx context.Context, path string) error {
	return (*keys.ProvingKey)(pk).Write(ctx, path, cpu.Open(), nil)
}
