package tape

import (
	"context"
	"math/big"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/constraint"
	"github.com/consensys/gnark/constraint/solver"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/gnark/internal/samples"
)

func TestStandardCircuitsHaveGnarksWires(t *testing.T) {
	circuits := map[string]samples.Sample{
		"merkle": samples.Merkle(3, 6, 2), "poseidon": samples.Poseidon(3, 8), "eddsa": samples.EdDSA(2, 0),
		"lookup": samples.Lookup(3000), "emulated": samples.Emulated(1),
	}
	threads := []int{1, 3, 16}
	if full() {
		circuits["sha256"], circuits["keccak"], circuits["ecdsa"] = samples.SHA256(2, 1), samples.Keccak(2), samples.ECDSA(2)
		threads = []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}
	}
	onBothCurves(t, func(t *testing.T, curve ecc.ID) {
		for name, sample := range circuits {
			t.Run(name, func(t *testing.T) {
				newSubject(t, curve, sample).requireGnarksWires(t, witnessOf(t, curve, sample, 1), threads...)
			})
		}
	})
}

// A version of gnark that renames or reshapes one of these hints would otherwise only be slower.
func TestGnarksCommonHintsAreInlined(t *testing.T) {
	s := newSubject(t, ecc.BLS12_381, randomSample(8, 60))
	for _, h := range s.hints {
		isCommon := !strings.HasSuffix(h.name, "oddHint") && !strings.HasSuffix(h.name, "Randomize")
		assert.Equal(t, isCommon, h.inlined, h.name)
	}
}

// The sizes and paths are counted, so they do not depend on the machine.
func TestHashesGiveShortProgramsWhosePathsRunSideBySide(t *testing.T) {
	for name, sample := range map[string]samples.Sample{"merkle": samples.Merkle(8, 10, 0), "poseidon": samples.Poseidon(8, 20)} {
		s := newSubject(t, ecc.BLS12_381, sample)
		effort := s.Effort()
		assert.Less(t, effort.Words, 12*s.ccs.GetNbConstraints(), name)
		assert.Greater(t, effort.Work, 6*effort.Span, name)
		assert.Greater(t, effort.Work, int64(effort.Tasks)*grain/4, name)
	}
}

func TestOneProgramServesConcurrentSolves(t *testing.T) {
	sample := samples.Lookup(300)
	s := newSubject(t, ecc.BLS12_381, sample)
	var solves sync.WaitGroup
	for seed := range 8 {
		full := witnessOf(t, ecc.BLS12_381, sample, uint64(seed))
		want, err := s.gnarksWires(full)
		require.NoError(t, err)
		call := s.call(t, full, 1+seed)
		solves.Go(func() {
			for range 10 {
				assert.NoError(t, s.Solve(t.Context(), call))
				assert.Equal(t, want, call.Wires)
			}
		})
	}
	solves.Wait()
}

func TestAFailedSolveLeavesNothingBehind(t *testing.T) {
	sample := randomSample(3, 60)
	s, full := newSubject(t, ecc.BLS12_381, sample, solver.WithHints(oddHint)), witnessOf(t, ecc.BLS12_381, sample, 1)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, failure := range []struct {
		message string
		fail    func(outputs []*big.Int) error
	}{
		{assert.AnError.Error(), func([]*big.Int) error { return assert.AnError }},
		{"exited: oh", func([]*big.Int) error { panic("oh") }},
		{"exited: <nil>", func([]*big.Int) error { runtime.Goexit(); return nil }},
		{"output to nil", func(outputs []*big.Int) error { outputs[1] = nil; return nil }},
		{"context canceled", func([]*big.Int) error { cancel(); return nil }},
	} {
		call := s.call(t, full, 4)
		call.Hints[solver.GetHintID(oddHint)] = func(_ *big.Int, _, outputs []*big.Int) error { return failure.fail(outputs) }
		assert.ErrorContains(t, s.Solve(ctx, call), failure.message)
		s.requireGnarksWires(t, full, 4)
	}
}

func TestWhatIsLeftToGnark(t *testing.T) {
	sample := samples.Emulated(0)
	s := newSubject(t, ecc.BLS12_381, sample)
	for _, h := range s.hints {
		call := s.call(t, witnessOf(t, ecc.BLS12_381, sample, 1), 2)
		original := call.Hints[h.id]
		call.Hints[h.id] = func(modulus *big.Int, inputs, outputs []*big.Int) error { return original(modulus, inputs, outputs) }
		if err := s.Solve(t.Context(), call); h.inlined {
			assert.ErrorIs(t, err, ErrUnsupported, "an override of %s", h.name)
		} else {
			assert.NoError(t, err)
		}
	}

	system, coefficients := systemOf(s.ccs)
	whole := system.CallData
	system.CallData = whole[: len(whole)-3 : len(whole)-3]
	_, err := Compile(ecc.BLS12_381, system, coefficients)
	assert.ErrorIs(t, err, ErrUnsupported)

	type foreignBlueprint struct{ constraint.Blueprint }
	first := &system.Blueprints[system.Instructions[0].BlueprintID]
	system.CallData, *first = whole, foreignBlueprint{*first}
	_, err = Compile(ecc.BLS12_381, system, coefficients)
	assert.ErrorIs(t, err, ErrUnsupported)
	assert.ErrorContains(t, err, "foreignBlueprint")
}
