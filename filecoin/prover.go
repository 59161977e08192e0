package filecoin

import (
	"context"
	"sync/atomic"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/fil"
)

// Config configures a [Prover] or a [Verifier]. The zero value works.
type Config struct {
	// Engine chooses the devices, the memory limits, the logger and who is told of events.
	Engine engine.Config
	// KeyDir holds the keys under their published names. The default is
	// $FIL_PROOFS_PARAMETER_CACHE, or else /var/tmp/filecoin-proof-parameters.
	KeyDir string
	// AllowUnpublishedKeys takes keys and an SRS that Filecoin did not publish, for tests and
	// private chains. Their maker can forge proofs, and the network rejects those made with
	// them. Without it such a file gives [ErrUnpublishedKey].
	AllowUnpublishedKeys bool
	// InsecureDevelopmentKeys makes keys from a public trapdoor, straight into memory,
	// and reads no file. Anyone can forge their proofs, and the network rejects them.
	InsecureDevelopmentKeys bool
	// PublishedKeysOnly insists on the default: it makes either of the two above an error.
	PublishedKeysOnly bool
}

// A Prover makes proofs of every kind, and verifies them with the same keys. It is
// safe for concurrent use. The zero value is not usable.
type Prover struct {
	*Verifier
	engine *engine.Engine
	// warmUps numbers the warm-up jobs, since a timeline tells jobs apart by their ids.
	warmUps *atomic.Int64
	call    CallOptions
}

// New opens the devices and returns a prover, which must be closed. ctx bounds only
// this call. Keys are loaded when first needed, or by [Prover.Preload].
func New(ctx context.Context, cfg Config) (*Prover, error) {
	verifier, err := NewVerifier(cfg)
	if err != nil {
		return nil, err
	}
	cfg.Engine.Logger = verifier.keys.log.Logger // one queue for both
	e, err := engine.New(ctx, cfg.Engine)
	if err != nil {
		return nil, err
	}
	return &Prover{Verifier: verifier, engine: e, warmUps: new(atomic.Int64)}, nil
}

// Engine returns the prover's engine, on which other circuits can share the cards.
func (p *Prover) Engine() *engine.Engine { return p.engine }

// Close cancels unfinished proofs, and frees the devices and their memory.
func (p *Prover) Close() error { return p.engine.Close() }

// Shutdown refuses new proofs, waits for those that the engine has admitted, and closes
// the prover. If ctx ends first, those left fail with [engine.ErrClosed], and the error
// matches that of ctx.
func (p *Prover) Shutdown(ctx context.Context) error { return p.engine.Shutdown(ctx) }

// Status returns a snapshot of the devices, keys and unfinished proofs. There, and in
// events, a key has the name that its kind's KeyName returns, and a [KeyTag].
func (p *Prover) Status() engine.Status { return p.engine.Status() }

// OutOfService returns a channel that is closed when no device is left in service.
// From then on every proof fails with [engine.ErrNoDevice].
func (p *Prover) OutOfService() <-chan struct{} { return p.engine.OutOfService() }

// Ready returns nil while a device is in service, as a daemon's client does while its daemon can prove.
func (p *Prover) Ready(context.Context) error {
	select {
	case <-p.OutOfService():
		return engine.ErrNoDevice
	default:
		return nil
	}
}

// Backend returns [engine.CUDA] or [engine.CPU]: what the prover runs on.
func (p *Prover) Backend() engine.Backend { return p.engine.Backend() }

// A Kind is a kind of proof. Each has one key for each sector size, whose name, such as
// "porep-32g", its method KeyName(abi.SectorSize) returns.
type Kind = fil.Kind

// The kinds of proof.
const (
	Seal        = fil.PoRep
	Update      = fil.Snap
	WindowPoSt  = fil.WindowPoSt
	WinningPoSt = fil.WinningPoSt
)
