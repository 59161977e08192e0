package gnark

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"testing"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/backend"
	"github.com/consensys/gnark/backend/groth16"
	"github.com/consensys/gnark/backend/witness"
	"github.com/consensys/gnark/constraint"
	"github.com/consensys/gnark/frontend"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/gnark/internal/samples"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/testhook"
)

var curves = []ecc.ID{ecc.BLS12_381, ecc.BN254}

func onBothCurves(t *testing.T, test func(*testing.T, ecc.ID)) {
	for _, curve := range curves {
		t.Run(curve.String(), func(t *testing.T) { test(t, curve) })
	}
}

// full reports whether to run the cases that take minutes on two cores.
func full() bool { return os.Getenv("KILN_GNARK_FULL") != "" }

// newEngine opens the cards in a build with the cuda tag, and otherwise the CPU.
func newEngine(t *testing.T, config engine.Config) *engine.Engine {
	t.Helper()
	hooks := new(testhook.Hooks)
	if config.Backend = engine.CPU; cudaBuild {
		config.Backend, hooks.SkipSelfTest = engine.CUDA, devicetest.Slow(t)
	}
	e := openEngine(t, config, hooks)
	t.Cleanup(func() { assert.Zero(t, e.Status().Counters.Retries, "a device gave a wrong result") })
	return e
}

func openEngine(t *testing.T, config engine.Config, hooks *testhook.Hooks) *engine.Engine {
	t.Helper()
	e, err := engine.New(testhook.With(context.Background(), hooks), config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, e.Close()) })
	return e
}

// A fixture is a compiled sample and its keys.
type fixture struct {
	sample samples.Sample
	curve  ecc.ID
	ccs    constraint.ConstraintSystem
	pk     groth16.ProvingKey
	vk     groth16.VerifyingKey
}

func compile(t *testing.T, curve ecc.ID, sample samples.Sample) *fixture {
	t.Helper()
	ccs, err := sample.Compile(curve)
	require.NoError(t, err)
	return &fixture{sample: sample, curve: curve, ccs: ccs}
}

func setUp(t *testing.T, curve ecc.ID, sample samples.Sample) *fixture {
	t.Helper()
	f := compile(t, curve, sample)
	var err error
	f.pk, f.vk, err = groth16.Setup(f.ccs)
	require.NoError(t, err)
	return f
}

var keyCount atomic.Int64

// prover returns one whose key has a new name, once its system is compiled.
func (f *fixture) prover(t *testing.T, e *engine.Engine) *Prover {
	t.Helper()
	p, err := NewProver(e, fmt.Sprint("key-", keyCount.Add(1)), f.ccs, f.pk, f.vk)
	require.NoError(t, err)
	<-p.circuit.compiled.done
	return p
}

func (f *fixture) witness(t *testing.T) witness.Witness {
	t.Helper()
	w, err := f.sample.Witness(f.curve, 1)
	require.NoError(t, err)
	return w
}

// verify is gnark's verdict on a proof for the public part of a seed's witness.
func (f *fixture) verify(proof groth16.Proof, seed uint64, opts ...backend.VerifierOption) error {
	public, err := frontend.NewWitness(f.sample(f.curve, seed), f.curve.ScalarField(), frontend.PublicOnly())
	if err != nil {
		return err
	}
	return groth16.Verify(proof, f.vk, public, opts...)
}

// prove may be called from any goroutine.
func (f *fixture) prove(ctx context.Context, p *Prover, seed uint64, opts ...backend.ProverOption) (groth16.Proof, error) {
	w, err := f.sample.Witness(f.curve, seed)
	if err != nil {
		return nil, err
	}
	return p.Prove(ctx, w, opts...)
}

func (f *fixture) mustProve(t *testing.T, p *Prover) groth16.Proof {
	t.Helper()
	proof, err := f.prove(t.Context(), p, 1)
	require.NoError(t, err)
	require.NoError(t, f.verify(proof, 1))
	return proof
}

// An adHoc circuit has its constraints in a function.
type adHoc struct {
	Public []frontend.Variable `gnark:",public"`
	Secret []frontend.Variable

	define *func(api frontend.API, public, secret []frontend.Variable)
}

func (c *adHoc) Define(api frontend.API) error {
	(*c.define)(api, c.Public, c.Secret)
	return nil
}

// fixed returns a sample that has one assignment.
func fixed(public, secret []any, define func(api frontend.API, public, secret []frontend.Variable)) samples.Sample {
	variables := func(values []any) (list []frontend.Variable) {
		for _, value := range values {
			list = append(list, value)
		}
		return list
	}
	return func(ecc.ID, uint64) frontend.Circuit { return &adHoc{variables(public), variables(secret), &define} }
}

// cubic knows an x for which x³ + constant is given.
func cubic(constant int) samples.Sample {
	return fixed([]any{27 + constant}, []any{3}, func(api frontend.API, public, secret []frontend.Variable) {
		api.AssertIsEqual(api.Add(api.Mul(secret[0], secret[0], secret[0]), constant), public[0])
	})
}

// committing has commitments to a public input, to secrets and to each other.
func committing(count int) samples.Sample {
	return fixed([]any{6}, []any{2, 3, 1 << 40, -1}, func(api frontend.API, public, secret []frontend.Variable) {
		api.AssertIsEqual(api.Mul(secret[0], secret[1]), public[0])
		last := public[0]
		for _, value := range secret[:count] {
			last, _ = api.(frontend.Committer).Commit(value, last)
			api.AssertIsDifferent(last, value)
		}
	})
}
