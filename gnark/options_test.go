package gnark

import (
	"bytes"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"hash"
	"math/big"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/backend"
	bn254groth16 "github.com/consensys/gnark/backend/groth16/bn254"
	"github.com/consensys/gnark/backend/solidity"
	"github.com/consensys/gnark/constraint/solver"
	"github.com/consensys/gnark/frontend"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/gnark/internal/samples"
)

func TestGPUSolidityOptionServesConcurrentCalls(t *testing.T) {
	e := newEngine(t, engine.Config{SynthesisWorkers: 4})
	option := solidity.WithProverTargetSolidityVerifier(backend.GROTH16)
	var calls sync.WaitGroup
	for _, curve := range curves {
		f := setUp(t, curve, committing(2))
		p := f.prover(t, e)
		for range 3 {
			calls.Go(func() {
				if proof, err := f.prove(t.Context(), p, 1, option); assert.NoError(t, err) {
					assert.NoError(t, f.verify(proof, 1, solidity.WithVerifierTargetSolidityVerifier(backend.GROTH16)))
					assert.Error(t, f.verify(proof, 1), "the option was ignored")
				}
			})
		}
	}
	calls.Wait()
}

func TestDigestsOfOtherLengths(t *testing.T) {
	f := setUp(t, ecc.BN254, committing(2))
	p := f.prover(t, newEngine(t, engine.Config{}))
	for _, h := range []hash.Hash{sha1.New(), sha512.New()} {
		proof, err := f.prove(t.Context(), p, 1, backend.WithProverHashToFieldFunction(h))
		require.NoError(t, err)
		assert.NoError(t, f.verify(proof, 1, backend.WithVerifierHashToFieldFunction(h)))
	}
}

// A faultyHash has a Sum of its own.
type faultyHash struct {
	hash.Hash
	sum func(call int) []byte
	n   int
}

func (h *faultyHash) Sum([]byte) []byte {
	h.n++
	return h.sum(h.n)
}

func TestAFaultyHashIsBadInput(t *testing.T) {
	f := setUp(t, ecc.BN254, committing(1))
	p := f.prover(t, newEngine(t, engine.Config{}))
	for message, sum := range map[string]func(int) []byte{
		"two digests for one message": func(call int) []byte { return bytes.Repeat([]byte{byte(call)}, 32) },
		"panicked: at once":           func(int) []byte { panic("at once") },
		"runtime.Goexit":              func(int) []byte { runtime.Goexit(); return nil },
		"panicked: later": func(call int) []byte {
			if call > 1 {
				panic("later")
			}
			return bytes.Repeat([]byte{1}, 32)
		},
	} {
		_, err := f.prove(t.Context(), p, 1, backend.WithProverHashToFieldFunction(&faultyHash{Hash: sha256.New(), sum: sum}))
		assert.ErrorIs(t, err, engine.ErrBadInput)
		assert.ErrorContains(t, err, message)
	}
}

// An uncomparableHash cannot be a map's key.
type uncomparableHash struct {
	hash.Hash
	_ []byte
}

func TestASlowHashDelaysOnlyTheCallsThatShareIt(t *testing.T) {
	f := setUp(t, ecc.BN254, committing(1))
	entered, finish := make(chan struct{}), make(chan struct{})
	slow := backend.WithProverHashToFieldFunction(&faultyHash{Hash: sha256.New(), sum: func(call int) []byte {
		if call == 1 {
			close(entered)
		}
		<-finish
		return bytes.Repeat([]byte{1}, 32)
	}})
	first := f.prover(t, newEngine(t, engine.Config{}))
	var slowCall sync.WaitGroup
	defer slowCall.Wait()
	defer close(finish)
	slowCall.Go(func() {
		_, err := f.prove(t.Context(), first, 1, slow)
		assert.NoError(t, err)
	})
	<-entered

	second := f.prover(t, newEngine(t, engine.Config{}))
	f.mustProve(t, second)
	for _, h := range []hash.Hash{sha256.New(), uncomparableHash{Hash: sha256.New()}} {
		_, err := f.prove(t.Context(), second, 1, backend.WithProverHashToFieldFunction(h))
		assert.NoError(t, err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := f.prove(ctx, second, 1, slow)
	assert.ErrorIs(t, err, context.DeadlineExceeded, "a call that waits for its turn keeps its deadline")
}

func TestProofsAreBlinded(t *testing.T) {
	f := setUp(t, ecc.BN254, cubic(5))
	p := f.prover(t, newEngine(t, engine.Config{}))
	a, b := f.mustProve(t, p).(*bn254groth16.Proof), f.mustProve(t, p).(*bn254groth16.Proof)
	assert.NotEqual(t, a.Ar, b.Ar)
	assert.NotEqual(t, a.Bs, b.Bs)
	assert.NotEqual(t, a.Krs, b.Krs)
}

func echoHint(_ *big.Int, inputs, outputs []*big.Int) error {
	outputs[0].Set(inputs[0])
	return nil
}

// hinted calls echoHint so often on one level that gnark's solver uses goroutines of its own.
var hinted = fixed([]any{5}, nil, func(api frontend.API, public, _ []frontend.Variable) {
	for range 120 {
		echo, _ := api.Compiler().NewHint(echoHint, 1, public[0])
		api.AssertIsEqual(echo[0], public[0])
	}
})

func withEcho(hint solver.Hint) backend.ProverOption {
	return backend.WithSolverOptions(solver.OverrideHint(solver.GetHintID(echoHint), hint), solver.WithNbTasks(2))
}

func TestHints(t *testing.T) {
	f := setUp(t, ecc.BN254, hinted)
	p := f.prover(t, newEngine(t, engine.Config{}))
	refusal := errors.New("no echo")
	for message, option := range map[string]backend.ProverOption{
		"missing hint":          backend.WithSolverOptions(),
		"no echo":               withEcho(func(*big.Int, []*big.Int, []*big.Int) error { return refusal }),
		"echoHint panicked: oh": withEcho(func(*big.Int, []*big.Int, []*big.Int) error { panic("oh") }),
		"echoHint panicked: it called runtime.Goexit": withEcho(func(*big.Int, []*big.Int, []*big.Int) error { runtime.Goexit(); return nil }),
		"solver panicked: it called runtime.Goexit":   backend.WithSolverOptions(func(*solver.Config) error { runtime.Goexit(); return nil }),
		"echoHint set output 0 to nil":                withEcho(func(_ *big.Int, _, outputs []*big.Int) error { outputs[0] = nil; return nil }),
		"a prover option failed":                      func(*backend.ProverConfig) error { return refusal },
		"solver panicked: ah":                         backend.WithSolverOptions(func(*solver.Config) error { panic("ah") }),
	} {
		_, err := f.prove(t.Context(), p, 1, option)
		assert.ErrorIs(t, err, engine.ErrBadInput)
		assert.ErrorContains(t, err, message)
	}
	proof, err := f.prove(t.Context(), p, 1, backend.WithSolverOptions(solver.WithHints(echoHint)))
	require.NoError(t, err)
	assert.NoError(t, f.verify(proof, 1))
}

func TestGuardsLeaveGnarksFastHintsAlone(t *testing.T) {
	var untouched []string
	for _, sample := range []samples.Sample{samples.Emulated(0), samples.Merkle(1, 2, 0)} {
		c := new(circuit)
		require.NoError(t, c.setSystem(compile(t, ecc.BN254, sample).ccs))
		config, err := solver.NewConfig(guardHints(t.Context(), c.system))
		require.NoError(t, err)
		for id, name := range c.system.MHintsDependencies {
			if solver.GetHintName(config.HintFunctions[id]) == name {
				untouched = append(untouched, name)
			}
		}
	}
	assert.ElementsMatch(t, nativeHints, untouched)
}
