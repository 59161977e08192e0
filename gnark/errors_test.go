package gnark

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/big"
	"testing"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/backend/groth16"
	bn254groth16 "github.com/consensys/gnark/backend/groth16/bn254"
	"github.com/consensys/gnark/backend/witness"
	"github.com/consensys/gnark/constraint"
	bn254cs "github.com/consensys/gnark/constraint/bn254"
	"github.com/consensys/gnark/frontend"
	"github.com/consensys/gnark/frontend/cs/scs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/gnark/internal/samples"
	"github.com/kilnzk/kiln/internal/testhook"
)

// assertKind checks that err is of one kind and not of the others.
func assertKind(t *testing.T, err, kind error, message string) {
	t.Helper()
	assert.ErrorContains(t, err, message)
	for _, other := range []error{engine.ErrBadInput, engine.ErrBadKey, engine.ErrDeviceFault} {
		assert.Equal(t, errors.Is(other, kind), errors.Is(err, other), "%v: is it %v?", err, other)
	}
}

func TestNewProverBlamesTheOddOneOut(t *testing.T) {
	e := newEngine(t, engine.Config{})
	f, again := setUp(t, ecc.BN254, cubic(5)), setUp(t, ecc.BN254, cubic(5))
	other, bls := setUp(t, ecc.BN254, committing(1)), setUp(t, ecc.BLS12_381, cubic(5))
	plonk, err := frontend.Compile(ecc.BN254.ScalarField(), scs.NewBuilder, f.sample(f.curve, 0))
	require.NoError(t, err)
	short := *f.pk.(*bn254groth16.ProvingKey)
	short.G1.Z = short.G1.Z[1:]
	turned := *f.pk.(*bn254groth16.ProvingKey)
	turned.Domain.Generator = turned.Domain.GeneratorInv

	for message, ccs := range map[string]constraint.ConstraintSystem{
		"is PLONK's": plonk, "is for bls12_377": compile(t, ecc.BLS12_377, cubic(5)).ccs,
		"is nil": (*bn254cs.R1CS)(nil), "is empty": groth16.NewCS(ecc.BN254),
	} {
		_, err := NewProver(e, "cubic", ccs, f.pk, f.vk)
		assertKind(t, err, engine.ErrBadInput, "the constraint system "+message)
		assert.Equal(t, message == "is PLONK's" || message == "is for bls12_377", errors.Is(err, errors.ErrUnsupported))
	}
	for message, keys := range map[string]callerArgs{
		"the proving key is nil":                               {vk: f.vk},
		"the verifying key is nil":                             {pk: f.pk},
		"the proving key is empty":                             {pk: groth16.NewProvingKey(ecc.BN254), vk: f.vk},
		"the verifying key is empty":                           {pk: f.pk, vk: groth16.NewVerifyingKey(ecc.BN254)},
		"the proving key is for bls12_381":                     {pk: bls.pk, vk: f.vk},
		"the verifying key is for bls12_381":                   {pk: f.pk, vk: bls.vk},
		"the proving key is another circuit's: it has":         {pk: other.pk, vk: f.vk},
		"the verifying key is another circuit's: it has 1 com": {pk: f.pk, vk: other.vk},
		"the keys are another circuit's":                       {pk: other.pk, vk: other.vk},
		"another root of unity":                                {pk: &turned, vk: f.vk},
		"has 2 points in G1.Z where 3 are needed":              {pk: &short, vk: f.vk},
		"use two that one Setup made together":                 {pk: f.pk, vk: again.vk},
	} {
		_, err := NewProver(e, "cubic", f.ccs, keys.pk, keys.vk)
		assertKind(t, err, engine.ErrBadKey, message)
		assert.ErrorContains(t, err, "circuit cubic")
	}
	_, err = NewProver(e, "", f.ccs, f.pk, f.vk)
	assertKind(t, err, engine.ErrBadInput, "a name")
}

func TestBadWitnesses(t *testing.T) {
	f := setUp(t, ecc.BN254, cubic(5))
	p := f.prover(t, newEngine(t, engine.Config{}))
	public, err := f.witness(t).Public()
	require.NoError(t, err)
	for message, w := range map[string]witness.Witness{
		"the witness is nil":               nil,
		"over another field":               compile(t, ecc.BLS12_381, cubic(5)).witness(t),
		"1 public and 0 secret":            public,
		"2 public and 0 secret":            (&fixture{curve: ecc.BN254, sample: fixed([]any{32, 3}, nil, nil)}).witness(t),
		"constraint #2 is not satisfied: ": compile(t, ecc.BN254, cubic(6)).witness(t),
	} {
		_, err := p.Prove(t.Context(), w)
		assertKind(t, err, engine.ErrBadInput, message)
	}

	unsatisfying := compile(t, ecc.BN254, cubic(6)).witness(t)
	_, gnarks := groth16.Prove(f.ccs, f.pk, unsatisfying)
	_, err = p.Prove(t.Context(), unsatisfying)
	assert.ErrorContains(t, err, gnarks.Error())
	assert.ErrorAs(t, err, new(*bn254cs.UnsatisfiedConstraintError))
	f.mustProve(t, p)
}

func TestOnlyTheCallerSeesWhyAWitnessFails(t *testing.T) {
	const secret = "987654321"
	var seen bytes.Buffer
	log := slog.New(slog.NewTextHandler(&seen, &slog.HandlerOptions{Level: slog.LevelDebug}))
	e := newEngine(t, engine.Config{Logger: log, OnEvent: func(event engine.Event) {
		for cause := event.Err; cause != nil; cause = errors.Unwrap(cause) {
			log.Info(fmt.Sprintf("%s: %v %#v", event.Kind, cause, cause))
		}
		assert.NotErrorAs(t, event.Err, new(*bn254cs.UnsatisfiedConstraintError))
	}})
	unsatisfied := setUp(t, ecc.BN254, fixed([]any{1}, []any{secret}, func(api frontend.API, public, secrets []frontend.Variable) {
		api.AssertIsEqual(secrets[0], public[0])
	}))
	_, err := unsatisfied.prove(t.Context(), unsatisfied.prover(t, e), 1)
	assertKind(t, err, engine.ErrBadInput, secret)
	f := setUp(t, ecc.BN254, hinted)
	_, err = f.prove(t.Context(), f.prover(t, e), 1, withEcho(func(*big.Int, []*big.Int, []*big.Int) error { panic(secret) }))
	assertKind(t, err, engine.ErrBadInput, secret)

	require.NoError(t, e.Flush(t.Context()))
	assert.Contains(t, seen.String(), "job_end: bad input")
	assert.NotContains(t, seen.String(), secret)
}

func TestKeysThatOnlyAProofFindsOut(t *testing.T) {
	e := openEngine(t, engine.Config{Backend: engine.CPU}, new(testhook.Hooks))
	twin, damaged := setUp(t, ecc.BN254, cubic(6)), setUp(t, ecc.BN254, cubic(5))
	twin.ccs, twin.sample = damaged.ccs, damaged.sample
	damaged.pk.(*bn254groth16.ProvingKey).G1.K[0].Y.SetOne()
	basis := setUp(t, ecc.BN254, committing(1))
	basis.pk.(*bn254groth16.ProvingKey).CommitmentKeys[0].Basis[0].Y.SetOne()

	for f, message := range map[*fixture]string{twin: "belongs to another circuit", damaged: "not on the curve", basis: "of the basis of commitment 0 is not on the curve"} {
		p := f.prover(t, e)
		_, err := f.prove(t.Context(), p, 1)
		assertKind(t, err, engine.ErrBadKey, message)
		assert.ErrorContains(t, err, p.name)
		assert.ErrorContains(t, err, "keep the compiled system")
	}
	assert.Zero(t, e.Status().Devices[0].Failures)
}

// A witness with a commitment is random, so the results before and after the key's second load differ.
func TestAKeyDamagedAfterItsFirstProofIsBlamed(t *testing.T) {
	e := openEngine(t, engine.Config{Backend: engine.CPU}, new(testhook.Hooks))
	f := setUp(t, ecc.BN254, samples.Lookup(4))
	p := f.prover(t, e)
	f.mustProve(t, p)
	point := &f.pk.(*bn254groth16.ProvingKey).G1.Z[0]
	point.Neg(point)
	_, err := f.prove(t.Context(), p, 1)
	assertKind(t, err, engine.ErrBadKey, p.name)
	assert.NoError(t, e.Status().Devices[0].Fault)
}

func TestANameHoldsOneKeyAtATime(t *testing.T) {
	e := newEngine(t, engine.Config{})
	named := func(f *fixture) *Prover {
		p, err := NewProver(e, "cubic", f.ccs, f.pk, f.vk)
		require.NoError(t, err)
		return p
	}
	first, second := setUp(t, ecc.BN254, cubic(5)), setUp(t, ecc.BN254, cubic(5))
	early := named(second)
	require.NoError(t, named(first).Preload(t.Context()))
	first.mustProve(t, named(first))
	assert.EqualValues(t, len(e.Status().Devices), e.Status().Counters.KeyLoads)

	_, err := NewProver(e, "cubic", second.ccs, second.pk, second.vk)
	assertKind(t, err, engine.ErrBadInput, "holds another key named cubic")
	_, err = second.prove(t.Context(), early, 1)
	assertKind(t, err, engine.ErrBadInput, "holds another key named cubic")
	_, wasLoaded, err := e.Evict(t.Context(), "cubic")
	require.NoError(t, err)
	assert.True(t, wasLoaded)
	second.mustProve(t, named(second))
}
