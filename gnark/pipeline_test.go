package gnark

import (
	"bytes"
	"context"
	"math/big"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/consensys/gnark-crypto/ecc"
	gnarkbackend "github.com/consensys/gnark/backend"
	blsgroth16 "github.com/consensys/gnark/backend/groth16/bls12-381"
	"github.com/consensys/gnark/constraint/solver"
	"github.com/consensys/gnark/frontend"
	"github.com/consensys/gnark/std/gkrapi"
	"github.com/consensys/gnark/std/gkrapi/gkr"
	_ "github.com/consensys/gnark/std/hash/mimc" // for GKR
	"github.com/consensys/gnark/std/lookup/logderivlookup"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/gnark/internal/samples"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/fake"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/sys/memlimit"
	"github.com/kilnzk/kiln/internal/testhook"
	"github.com/kilnzk/kiln/internal/trace/timeline"
)

// proveMany takes the seeds of a range, each under the next of the fixtures, and checks how each call ends.
func proveMany(t *testing.T, fixtures []*fixture, provers []*Prover, goroutines, first, end int, call func(*testing.T, *fixture, *Prover, uint64)) {
	var taken atomic.Int64
	var calls sync.WaitGroup
	for range goroutines {
		calls.Go(func() {
			for seed := first + int(taken.Add(1)) - 1; seed < end; seed = first + int(taken.Add(1)) - 1 {
				call(t, fixtures[seed%len(fixtures)], provers[seed%len(provers)], uint64(seed))
			}
		})
	}
	calls.Wait()
}

func proveRightly(t *testing.T, f *fixture, p *Prover, seed uint64) {
	if proof, err := f.prove(t.Context(), p, seed); assert.NoError(t, err) {
		assert.NoError(t, f.verify(proof, seed))
	}
}

// proveVariously gives one call in ten a wrong witness, and cancels another: in its solver, or after some time.
func proveVariously(t *testing.T, f *fixture, p *Prover, seed uint64) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var opts []gnarkbackend.ProverOption
	switch seed % 20 {
	case 0, 10:
		wrong, err := f.sample.Witness(f.curve, seed)
		assert.NoError(t, err)
		values, _ := p.circuit.curve.viewVector(wrong.Vector())
		p.circuit.curve.setScalar(values, big.NewInt(-1))
		_, err = p.Prove(ctx, wrong)
		assertKind(t, err, engine.ErrBadInput, "is not satisfied")
		return
	case 5:
		opts = append(opts, gnarkbackend.WithSolverOptions(func(*solver.Config) error { cancel(); return nil }))
	case 15:
		defer time.AfterFunc(time.Duration(seed%13)*10*time.Millisecond, cancel).Stop()
	default:
		proveRightly(t, f, p, seed)
		return
	}
	if proof, err := f.prove(ctx, p, seed, opts...); err == nil && seed%20 == 15 {
		assert.NoError(t, f.verify(proof, seed))
	} else {
		assert.ErrorIs(t, err, context.Canceled)
	}
}

func TestManyProofsKeepMemoryFlat(t *testing.T) {
	total := 120
	if full() {
		total = 1000
	}
	e := newEngine(t, engine.Config{SynthesisWorkers: 8})
	fixtures := []*fixture{setUp(t, ecc.BN254, samples.Lookup(8)), setUp(t, ecc.BLS12_381, committing(2)), setUp(t, ecc.BN254, cubic(5))}
	var provers []*Prover
	for _, f := range fixtures {
		provers = append(provers, f.prover(t, e))
	}
	type usage struct{ heap, resident, card, goroutines int64 }
	measure := func() usage {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // empties the pools
		runtime.ReadMemStats(&stats)
		return usage{int64(stats.HeapAlloc), memlimit.ResidentBytes(), e.Status().Devices[0].UsedMemory, int64(runtime.NumGoroutine())}
	}

	proveMany(t, fixtures, provers, 32, 0, total/3, proveVariously)
	early := measure()
	proveMany(t, fixtures, provers, 32, total/3, total, proveVariously)
	late, status := measure(), e.Status()
	t.Logf("after %d proofs: %+v; after %d: %+v; %d buffers", total/3, early, total, late, status.Counters.BuffersAllocated)

	assert.EqualValues(t, total/10, status.Counters.JobsFailed)
	assert.GreaterOrEqual(t, status.Counters.JobsProved, int64(total*8/10))
	for _, p := range provers {
		assert.Zero(t, p.circuit.compiled.faults.Load())
	}
	assert.Greater(t, status.Occupancy.Peak[engine.Synthesizing], 1)
	assert.Less(t, late.heap, early.heap+256<<10)
	assert.Less(t, late.goroutines, early.goroutines+32, "some may still be on their way out")
	assert.Equal(t, early.card, late.card)
	assert.LessOrEqual(t, status.Counters.BuffersAllocated, int64(len(fixtures)*(8+3*len(status.Devices))))
}

// meet is a hint that returns once two solves have reached it.
func meet(arrived *sync.WaitGroup) gnarkbackend.ProverOption {
	return withEcho(func(field *big.Int, inputs, outputs []*big.Int) error {
		arrived.Done()
		arrived.Wait()
		return echoHint(field, inputs, outputs)
	})
}

// Both solves have begun when the first reads its table, which the second would otherwise find filled.
func TestConcurrentSolvesHaveTheirOwnLookupTables(t *testing.T) {
	f := setUp(t, ecc.BN254, func(curve ecc.ID, seed uint64) frontend.Circuit {
		return fixed([]any{seed + 100}, []any{seed + 100, 0}, lookupAfterEcho)(curve, seed)
	})
	p := f.prover(t, newEngine(t, engine.Config{}))
	p.circuit.compiled.program = nil // It is gnark's solver that keeps tables in the system.
	var arrived, calls sync.WaitGroup
	arrived.Add(2)
	for seed := range uint64(2) {
		calls.Go(func() {
			if proof, err := f.prove(t.Context(), p, seed, meet(&arrived)); assert.NoError(t, err) {
				assert.NoError(t, f.verify(proof, seed))
			}
		})
	}
	calls.Wait()
}

func lookupAfterEcho(api frontend.API, public, secret []frontend.Variable) {
	table := logderivlookup.New(api)
	table.Insert(secret[0])
	index, _ := api.Compiler().NewHint(echoHint, 1, secret[1])
	api.AssertIsEqual(table.Lookup(index[0])[0], public[0])
}

// GKR's blueprints keep a solve's values, and cannot be copied.
func TestSolvesOfGKRTakeTurns(t *testing.T) {
	f := setUp(t, ecc.BN254, func(curve ecc.ID, seed uint64) frontend.Circuit {
		return fixed([]any{2 * seed, 2*seed + 2}, []any{seed, seed + 1}, func(api frontend.API, public, secret []frontend.Variable) {
			builder, err := gkrapi.New(api)
			require.NoError(t, err)
			x := builder.NewInput()
			doubled := builder.Add(x, x)
			circuit, err := builder.Compile("MIMC")
			require.NoError(t, err)
			for i := range secret {
				outputs, err := circuit.AddInstance(map[gkr.Variable]frontend.Variable{x: secret[i]})
				require.NoError(t, err)
				api.AssertIsEqual(outputs[doubled], public[i])
			}
		})(curve, seed)
	})
	_, err := ReadSystem(f.curve, bytes.NewReader(contentOf(t, f.ccs.WriteTo)))
	require.NoError(t, err, "its file is not taken for damaged")
	e := newEngine(t, engine.Config{SynthesisWorkers: 4})
	provers := []*Prover{f.prover(t, e), f.prover(t, e)}
	require.True(t, sharesState(provers[0].circuit.system))

	release, err := lockShared(t.Context(), provers[0].circuit.system)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err = f.prove(ctx, provers[1], 1)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	release()
	proveMany(t, []*fixture{f}, provers, 4, 0, 4, proveRightly)
}

func TestCancellationStopsTheSolverAtAHint(t *testing.T) {
	f := setUp(t, ecc.BN254, hinted)
	e := newEngine(t, engine.Config{})
	ctx, cancel := context.WithCancel(t.Context())
	var hints atomic.Int64
	_, err := f.prove(ctx, f.prover(t, e), 1, withEcho(func(field *big.Int, inputs, outputs []*big.Int) error {
		hints.Add(1)
		for cancel(); len(e.Status().Jobs) > 0; {
			runtime.Gosched()
		}
		return echoHint(field, inputs, outputs)
	}))
	assert.ErrorIs(t, err, context.Canceled)
	assert.LessOrEqual(t, hints.Load(), int64(2), "one for each of the solver's goroutines")
}

func TestAnUrgentProofPassesTheSolversOfOthers(t *testing.T) {
	f := setUp(t, ecc.BN254, fixed([]any{5}, []any{5, 0}, lookupAfterEcho))
	p := f.prover(t, newEngine(t, engine.Config{SynthesisWorkers: 1}))
	solving, urgentDone := make(chan struct{}), make(chan struct{})
	var calls sync.WaitGroup
	calls.Go(func() {
		_, err := f.prove(t.Context(), p, 1, withEcho(func(field *big.Int, inputs, outputs []*big.Int) error {
			close(solving)
			<-urgentDone
			return echoHint(field, inputs, outputs)
		}))
		assert.NoError(t, err)
	})
	<-solving
	_, err := f.prove(t.Context(), p.With(CallOptions{Priority: engine.PriorityHigh}), 1, gnarkbackend.WithSolverOptions(solver.WithHints(echoHint)))
	assert.NoError(t, err)
	close(urgentDone)
	calls.Wait()

	_, err = f.prove(t.Context(), p.With(CallOptions{Priority: 7}), 1)
	assertKind(t, err, engine.ErrBadInput, "unknown priority")
}

func TestAWrongResultIsRedoneOnAnotherCard(t *testing.T) {
	var corrupted atomic.Bool
	inject := func(op fake.Op) error {
		if op == fake.Collect && !corrupted.Swap(true) {
			return fake.ErrCorrupt
		}
		return nil
	}
	cards := []backend.Device{fake.New(fake.Options{Inject: inject}), fake.New(fake.Options{Ordinal: 1, Inject: inject})}
	e := openEngine(t, engine.Config{}, &testhook.Hooks{Devices: cards, SkipSelfTest: true})
	f := setUp(t, ecc.BN254, committing(2))
	f.mustProve(t, f.prover(t, e))
	status := e.Status()
	assert.EqualValues(t, 1, status.Counters.Retries)
	for _, card := range status.Devices {
		assert.EqualValues(t, 1, card.Failures+card.Partitions)
	}
}

// A wrong commitment spoils every attempt at its witness alike, as a wrong key would.
func TestACardThatFailsACommitmentCostsNoProof(t *testing.T) {
	f := setUp(t, ecc.BLS12_381, committing(2))
	for fault, failures := range map[error]int{nil: 0, device.ErrNoRoom: 0, device.ErrFault: 1, fake.ErrCorrupt: 1} {
		var sums atomic.Int64
		card := fake.New(fake.Options{Inject: func(op fake.Op) error {
			if op == fake.SumBasis && sums.Add(1) == 2 {
				return fault
			}
			return nil
		}})
		e := openEngine(t, engine.Config{}, &testhook.Hooks{Devices: []backend.Device{card}, SkipSelfTest: true})
		p := f.prover(t, e)
		assert.True(t, proveAndTell(t, f, p), fault)
		assert.EqualValues(t, 2, sums.Load(), fault)
		assert.EqualValues(t, failures, e.Status().Devices[0].Failures, fault)
	}
}

// lateSecondCard returns an engine of two cards. A key reaches the second only after a retry, so the
// witness of that is given up meanwhile, and solved again with other masks.
func lateSecondCard(t *testing.T, inject func(fake.Op) error) (e *engine.Engine) {
	var loads atomic.Int64
	late := func(op fake.Op) error {
		if op == fake.Load && loads.Add(1) == 2 {
			assert.Eventually(t, func() bool { return e.Status().Counters.Retries > 0 }, time.Minute, time.Millisecond)
		}
		return inject(op)
	}
	cards := []backend.Device{fake.New(fake.Options{Inject: late}), fake.New(fake.Options{Ordinal: 1, Inject: late})}
	return openEngine(t, engine.Config{}, &testhook.Hooks{Devices: cards, SkipSelfTest: true})
}

func TestAWitnessThatIsSolvedAgainIsCheckedAgain(t *testing.T) {
	var collects, sums atomic.Int64
	e := lateSecondCard(t, func(op fake.Op) error {
		if op == fake.Collect && collects.Add(1) == 1 || op == fake.SumBasis && sums.Add(1) == 2 {
			return fake.ErrCorrupt
		}
		return nil
	})
	f := setUp(t, ecc.BLS12_381, committing(1))
	f.mustProve(t, f.prover(t, e))
	devices := e.Status().Devices
	assert.EqualValues(t, 2, devices[0].Failures+devices[1].Failures)
}

func TestResultsOfTwoWitnessesBlameNoCardForAKey(t *testing.T) {
	e, f := lateSecondCard(t, func(fake.Op) error { return nil }), setUp(t, ecc.BLS12_381, committing(1))
	point := &f.pk.(*blsgroth16.ProvingKey).G1.Z[0]
	point.Neg(point)
	_, err := f.prove(t.Context(), f.prover(t, e), 1)
	assertKind(t, err, engine.ErrBadKey, "same invalid proof")
	for _, card := range e.Status().Devices {
		assert.Zero(t, card.Failures)
	}
}

func TestACardThatHangsInACommitmentIsLeftBehind(t *testing.T) {
	var hung atomic.Bool
	released := make(chan struct{})
	inject := func(op fake.Op) error {
		if op == fake.SumBasis && !hung.Swap(true) {
			<-released
		}
		return nil
	}
	cards := []backend.Device{fake.New(fake.Options{Inject: inject}), fake.New(fake.Options{Ordinal: 1, Inject: inject})}
	e := openEngine(t, engine.Config{Watchdog: 500 * time.Millisecond}, &testhook.Hooks{Devices: cards, SkipSelfTest: true})
	f := setUp(t, ecc.BLS12_381, committing(1))
	p := f.prover(t, e)
	require.NoError(t, p.Preload(t.Context()))
	f.mustProve(t, p)
	status := e.Status()
	assert.NotEqual(t, status.Devices[0].Fault == nil, status.Devices[1].Fault == nil)
	close(released)
	assert.Eventually(t, func() bool { return e.Close() == nil }, time.Minute, 10*time.Millisecond)
}

func TestAWitnessBeyondTheBudgetIsRefused(t *testing.T) {
	f := setUp(t, ecc.BN254, hinted)
	_, err := f.prove(t.Context(), f.prover(t, openEngine(t, engine.Config{Backend: engine.CPU, MemoryBudget: 24 << 10}, new(testhook.Hooks))), 1)
	assert.ErrorIs(t, err, engine.ErrOutOfMemory, "its buffer would fit, but not with the solver's heap")
}

func TestEventsAndTheTimeline(t *testing.T) {
	var lines bytes.Buffer
	var tags []any
	record := Timeline(&lines)
	e := newEngine(t, engine.Config{OnEvent: func(event engine.Event) {
		if record(event); event.Kind == engine.JobEnd && event.Job == "mine" {
			tags = append(tags, event.Tag)
		}
	}})
	f := setUp(t, ecc.BN254, committing(1))
	var timings engine.Timings
	f.mustProve(t, f.prover(t, e).With(CallOptions{ID: "mine", Tag: 7, OnProved: func(got engine.Timings) { timings = got }}))
	require.NoError(t, e.Close())
	assert.Equal(t, []any{7}, tags)
	assert.Positive(t, min(timings.Synthesis, timings.Compute, timings.Verify))

	read, err := timeline.Read(&lines)
	require.NoError(t, err)
	var kinds []timeline.Kind
	for _, span := range read.Spans {
		if span.Job == "mine" {
			kinds = append(kinds, span.Kind)
		}
	}
	assert.Subset(t, kinds, []timeline.Kind{timeline.Job, timeline.Synthesis, timeline.Compute, timeline.Kernel, timeline.Verify})
}
