package filecoin

import (
	"context"
	"fmt"

	"github.com/filecoin-project/go-state-types/abi"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/prover"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/sys/relay"
)

// Config configures a [Prover] or a [Verifier]. The zero value works.
type Config struct {
	// Engine chooses the devices, the memory limits, the logger and who is told of events.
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
	call   *CallOptions
}

// New opens the devices and returns a prover, which must be closed. ctx bounds only
// this call. Keys are loaded when first needed, or by [Prover.Preload].
func New(ctx context.Context, cfg Config) (*Prover, error) {
	p, err := prover.New(ctx, cfg.internal())
	if err != nil {
		return nil, err
	}
	return &Prover{Verifier: &Verifier{p.Verifier}, prover: p, call: new(CallOptions)}, nil
}

// Close cancels unfinished proofs, and frees the devices and their memory.
func (p *Prover) Close() error { return p.prover.Close() }

// Shutdown refuses new proofs, waits for those that the engine has admitted, and closes
// the prover. If ctx ends first, those left fail with [engine.ErrClosed], and the error
// matches that of ctx.
func (p *Prover) Shutdown(ctx context.Context) error { return p.prover.Engine().Shutdown(ctx) }

// Status returns a snapshot of the devices, keys and unfinished proofs. There, and in
// events, a key has the name that [Kind.KeyName] returns.
func (p *Prover) Status() engine.Status { return p.prover.Status() }

// OutOfService returns a channel that is closed when no device is left in service.
// From then on every proof fails with [engine.ErrNoDevice].
func (p *Prover) OutOfService() <-chan struct{} { return p.prover.OutOfService() }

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

// KeyName returns the name of the kind's key for a sector size, such as "porep-32g",
// or "" if there is no such key.
func (k Kind) KeyName(size abi.SectorSize) string {
	circuit, err := k.circuit(size)
	if err != nil {
		return ""
	}
	return circuit.ID()
}

func (k Kind) circuit(size abi.SectorSize) (fil.Circuit, error) {
	kinds := map[Kind]fil.Kind{Seal: fil.PoRep, Update: fil.Snap, WindowPoSt: fil.WindowPoSt, WinningPoSt: fil.WinningPoSt}
	circuit := fil.Circuit{Kind: kinds[k], Size: fil.SectorSize(size)}
	if !circuit.Valid() {
		return circuit, task.BadInput(fmt.Errorf("there is no key for proof kind %d and sectors of %v", k, circuit.Size))
	}
	return circuit, nil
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
	circuit, err := kind.circuit(size)
	if err != nil {
		return KeyInfo{}, err
	}
	if err := p.prover.WarmUp(ctx, circuit); err != nil {
		return KeyInfo{}, err
	}
	return KeyInfo(p.prover.KeyInfo(circuit)), nil
}

// Evict waits until no proof uses a key, then frees it on every device. It returns the
// bytes of device and host memory that the key held. The next proof that needs the key
// reads its files afresh.
func (p *Prover) Evict(ctx context.Context, kind Kind, size abi.SectorSize) (freed int64, wasLoaded bool, err error) {
	circuit, err := kind.circuit(size)
	if err != nil {
		return 0, false, err
	}
	return p.prover.Evict(ctx, circuit)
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
	result, err := p.prover.Prove(ctx, t, prover.Options{ID: p.call.ID, Tag: p.call.Tag, Priority: p.call.Priority, Due: p.call.Due})
	if err == nil && p.call.OnProved != nil {
		report := relay.NewQueue(1, p.call.OnProved)
		report.Put(result.Timings, 1)
		report.Settle()
	}
	return result.Proof, err
}
