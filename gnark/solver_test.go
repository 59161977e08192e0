package gnark

import (
	"bytes"
	"context"
	"math/big"
	"sync/atomic"
	"testing"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/backend"
	"github.com/consensys/gnark/backend/groth16"
	"github.com/consensys/gnark/constraint"
	"github.com/consensys/gnark/constraint/solver"
	"github.com/consensys/gnark/frontend"
	"github.com/consensys/gnark/std/rangecheck"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/gnark/internal/samples"
)

// proveAndTell is Prove for the fixture's witness, and says which solver gave the proof.
func proveAndTell(t *testing.T, f *fixture, p *Prover, opts ...backend.ProverOption) (byTape bool) {
	t.Helper()
	j, err := newJob(p.circuit, f.witness(t), opts)
	require.NoError(t, err)
	proofs, _, err := p.engine.ProveWith(t.Context(), p.spec(), j)
	require.NoError(t, err)
	j.proved()
	proof, err := p.circuit.decodeProof(proofs[0])
	require.NoError(t, err)
	require.NoError(t, f.verify(proof, 1))
	return j.byTape
}

func TestGPUTheTapeTakesOverFromGnarksSolver(t *testing.T) {
	onBothCurves(t, func(t *testing.T, curve ecc.ID) {
		f := setUp(t, curve, committing(2))
		p := f.prover(t, newEngine(t, engine.Config{}))
		compiled := p.circuit.compiled
		compiled.done = make(chan struct{})
		assert.False(t, proveAndTell(t, f, p), "while it compiles")
		close(compiled.done)
		assert.True(t, proveAndTell(t, f, p))
		assert.Equal(t, p.circuit.key.Scalars*scalarBytes, p.circuit.key.WitnessBytes(), "no rows go to the device")
	})
}

// Its commitment covers enough wires for a card to sum them.
func TestGPUALargeCommitment(t *testing.T) {
	f := setUp(t, ecc.BLS12_381, samples.Lookup(280))
	require.Greater(t, len(f.ccs.GetCommitments().(constraint.Groth16Commitments)[0].PrivateCommitted), 1024)
	assert.True(t, proveAndTell(t, f, f.prover(t, newEngine(t, engine.Config{}))))
}

func TestAnOverrideOfAnInlinedHintIsCalled(t *testing.T) {
	f := setUp(t, ecc.BLS12_381, fixed(nil, []any{1234}, func(api frontend.API, _, secret []frontend.Variable) { rangecheck.New(api).Check(secret[0], 16) }))
	p := f.prover(t, newEngine(t, engine.Config{}))
	var calls atomic.Int64
	override := backend.WithSolverOptions(solver.OverrideHint(solver.GetHintID(rangecheck.DecomposeHint), func(field *big.Int, inputs, outputs []*big.Int) error {
		calls.Add(1)
		return rangecheck.DecomposeHint(field, inputs, outputs)
	}))
	for range maxTapeFaults {
		assert.False(t, proveAndTell(t, f, p, override))
	}
	assert.EqualValues(t, maxTapeFaults, calls.Load())
	assert.True(t, proveAndTell(t, f, p), "the next call has other options")
}

// On one task gnark calls hints in a fixed order, so they may have state. The tape would start with the
// longest chain, and gnark's solver would then find the state used up.
func TestOnOneTaskHintsComeInGnarksOrder(t *testing.T) {
	e := newEngine(t, engine.Config{})
	f := setUp(t, ecc.BLS12_381, fixed(nil, []any{2}, func(api frontend.API, _, secret []frontend.Variable) {
		for i := range 4 {
			next, _ := api.Compiler().NewHint(echoHint, 1, secret[0])
			api.AssertIsEqual(next[0], i)
			for range 3 * i {
				next[0] = api.Mul(next[0], next[0])
			}
		}
	}))
	var calls int64
	oneTask := solver.WithNbTasks(1)
	proveAndTell(t, f, f.prover(t, e), backend.WithSolverOptions(oneTask, solver.OverrideHint(solver.GetHintID(echoHint), func(_ *big.Int, _, outputs []*big.Int) error {
		outputs[0].SetInt64(calls)
		calls++
		return nil
	})))
	assert.EqualValues(t, 4, calls)

	f = setUp(t, ecc.BLS12_381, committing(1))
	assert.True(t, proveAndTell(t, f, f.prover(t, e), backend.WithSolverOptions(oneTask)), "gnark's own hints have no state")
}

// The tape is another circuit's, as if it had misread a hint. It gives wrong wires, or fails.
func TestAFaultyTapeCostsNoProofAndBlamesNoDevice(t *testing.T) {
	square := func(factor int) samples.Sample {
		return fixed([]any{9}, []any{3, 0}, func(api frontend.API, public, secret []frontend.Variable) {
			api.AssertIsEqual(api.Mul(api.Mul(secret[0], factor), secret[0]), public[0])
		})
	}
	e := newEngine(t, engine.Config{})
	for _, other := range []samples.Sample{square(2), samples.Lookup(3)} {
		f := setUp(t, ecc.BLS12_381, square(1))
		p := f.prover(t, e)
		p.circuit.compiled.program = setUp(t, ecc.BLS12_381, other).prover(t, e).circuit.compiled.program
		for range maxTapeFaults {
			require.NotNil(t, p.circuit.compiled.usable())
			assert.False(t, proveAndTell(t, f, p))
		}
		assert.Nil(t, p.circuit.compiled.usable())
	}
	status := e.Status()
	assert.Zero(t, status.Devices[0].Failures+status.Counters.JobsFailed)
}

func TestWrongWitnessesDoNotRetireTheTape(t *testing.T) {
	f := setUp(t, ecc.BLS12_381, cubic(5))
	p, wrong := f.prover(t, newEngine(t, engine.Config{})), compile(t, ecc.BLS12_381, cubic(6)).witness(t)
	for range maxTapeFaults {
		_, err := p.Prove(t.Context(), wrong)
		assertKind(t, err, engine.ErrBadInput, "is not satisfied")
		assert.NotContains(t, err.Error(), "partition")
	}
	assert.True(t, proveAndTell(t, f, p))
}

// Each of these leaves every row satisfied, and the proof invalid.
func TestCheckFindsWhatTheRowsDoNotShow(t *testing.T) {
	f := setUp(t, ecc.BLS12_381, fixed([]any{6, 7}, []any{2}, func(api frontend.API, public, secret []frontend.Variable) {
		_, _ = api.(frontend.Committer).Commit(secret[0], public[0])
	}))
	c := f.prover(t, newEngine(t, engine.Config{})).circuit
	for _, wire := range []int{-1, 1, 2, 3, c.commitments[0].CommitmentIndex} {
		j, err := newJob(c, f.witness(t), nil)
		require.NoError(t, err)
		buf := make([]byte, c.key.WitnessBytes())
		solved, err := j.Assign(t.Context(), c.key, 0, buf, 1)
		require.NoError(t, err)
		if wire >= 0 {
			c.curve.setScalar(scalarAt(buf, wire), big.NewInt(99))
		}
		assert.Equal(t, wire >= 0, solved.Check(t.Context()) != nil, "wire %d", wire)
	}
}

func TestGPUConstraintsOfAnUnknownBlueprintStayWithGnark(t *testing.T) {
	type embedding struct{ constraint.BlueprintGenericR1C }
	f := setUp(t, ecc.BLS12_381, committing(1))
	c := new(circuit)
	require.NoError(t, c.setSystem(f.ccs))
	for i, blueprint := range c.system.Blueprints {
		if _, ok := blueprint.(*constraint.BlueprintGenericR1C); ok {
			c.system.Blueprints[i] = new(embedding)
		}
	}
	p := f.prover(t, newEngine(t, engine.Config{}))
	assert.Nil(t, p.circuit.key.Matrices)
	assert.False(t, proveAndTell(t, f, p))
}

func TestPrintlnWritesWhatGnarkDoes(t *testing.T) {
	printing := func(constant int) samples.Sample {
		return fixed([]any{9 + constant}, []any{3}, func(api frontend.API, public, secret []frontend.Variable) {
			square := api.Mul(secret[0], secret[0])
			api.Println("x² =", square, api.Sub(1, square), 5)
			api.Println(api.Inverse(square), struct{ Field frontend.Variable }{public[0]})
			api.AssertIsEqual(square, public[0])
		})
	}
	f := setUp(t, ecc.BLS12_381, printing(0))
	p := f.prover(t, newEngine(t, engine.Config{}))
	for constant := range 2 { // The second witness is wrong.
		var got, want bytes.Buffer
		full := compile(t, ecc.BLS12_381, printing(constant)).witness(t)
		_, gnarks := groth16.Prove(f.ccs, f.pk, full, backend.WithSolverOptions(solver.WithLogger(zerolog.New(&want))))
		_, err := p.Prove(context.Background(), full, backend.WithSolverOptions(solver.WithLogger(zerolog.New(&got))))
		assert.Equal(t, gnarks == nil, err == nil)
		assert.Contains(t, want.String(), "x² = 9 -8 5")
		assert.Equal(t, want.String(), got.String())
	}
}
