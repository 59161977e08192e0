package filecoin

import (
	"context"
	"fmt"

	"github.com/filecoin-project/go-state-types/abi"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/prover"
	"github.com/kilnzk/kiln/internal/fil/task"
)

// Config configures a [Prover] or a [Verifier]. The zero value works.
type Config struct {
	// Engine chooses the devices, the memory limits and the logger.
	Engine engine.Config
	// KeyDir holds the keys under their published names. The default is
	// $FIL_PROOFS_PARAMETER_CACHE, or else /var/tmp/filecoin-proof-parameters.
	KeyDir string
	// PublishedKeysOnly refuses a key that is not the one Filecoin published. Set it
	// on any real network. Without it, such a key is used, and logged as a warning.
	PublishedKeysOnly bool
	// InsecureDevelopmentKeys makes keys from a public trapdoor, straight into memory,
	// and reads no file. Anyone can forge their proofs, and the network rejects them.
	InsecureDevelopmentKeys bool
}

func (c Config) internal() prover.Config {
	return prover.Config{
		Engine:          c.Engine,
		KeyDir:          c.KeyDir,
		PublishedOnly:   c.PublishedKeysOnly,
		DevelopmentKeys: c.InsecureDevelopmentKeys,
	}
}

// A Prover makes proofs of every kind, and verifies them with the same keys. It is
// safe for concurrent use. The zero value is not usable.
type Prover struct {
	*Verifier
	prover *prover.Prover
}

// New opens the devices and returns a prover, which must be closed. ctx bounds only
// this call. Keys are loaded when first needed, or by [Prover.Preload].
func New(ctx context.Context, cfg Config) (*Prover, error) {
	p, err := prover.New(ctx, cfg.internal())
	if err != nil {
		return nil, err
	}
	return &Prover{Verifier: &Verifier{p.Verifier}, prover: p}, nil
}

// Close cancels unfinished proofs, and frees the devices and their memory.
func (p *Prover) Close() error { return p.prover.Close() }

// Backend returns [engine.CUDA] or [engine.CPU]: what the prover runs on.
func (p *Prover) Backend() engine.Backend { return p.prover.Engine().Backend() }

// A Kind is a kind of proof. Each has one key for each sector size.
type Kind int

// The kinds of proof.
const (
	Seal Kind = iota + 1
	Update
	WindowPoSt
	WinningPoSt
)

func (k Kind) internal() fil.Kind {
	return map[Kind]fil.Kind{Seal: fil.PoRep, Update: fil.Snap, WindowPoSt: fil.WindowPoSt, WinningPoSt: fil.WinningPoSt}[k]
}

// KeyInfo says what a key is good for.
type KeyInfo struct {
	// Insecure marks a development key, under which anyone can forge proofs.
	Insecure bool
	// Published marks Filecoin's own key, the only one whose proofs the network takes.
	Published bool
}

// Preload loads a key and proves a simulated partition with it on each device, so that
// a missing key or a broken card shows at start-up, and the first real proof is as
// fast as the rest. A block producer should preload [WinningPoSt].
func (p *Prover) Preload(ctx context.Context, kind Kind, size abi.SectorSize) (KeyInfo, error) {
	circuit := fil.Circuit{Kind: kind.internal(), Size: fil.SectorSize(size)}
	if !circuit.Valid() {
		return KeyInfo{}, task.BadInput(fmt.Errorf("there is no key for proof kind %d and sectors of %v", kind, circuit.Size))
	}
	if err := p.prover.WarmUp(ctx, circuit); err != nil {
		return KeyInfo{}, err
	}
	return KeyInfo(p.prover.KeyInfo(circuit)), nil
}

// prove validates and proves a request.
func (p *Prover) prove(ctx context.Context, req task.Request) ([]byte, error) {
	t, err := task.Parse(ctx, req)
	if err != nil {
		return nil, publicError(err)
	}
	return p.proveTask(ctx, t)
}

func (p *Prover) proveTask(ctx context.Context, t *task.Task) ([]byte, error) {
	result, err := p.prover.Prove(ctx, t, prover.Options{})
	return result.Proof, err
}
