package selftest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/msm"
	"github.com/kilnzk/kiln/ntt"
)

// A comparison times a tuning against the same tuning without one of its kernels.
type comparison struct {
	name    string
	without func(device.Tuning) device.Tuning
	// trials are timed together. Each is the least work that ranks the kernels as a proof would.
	trials []trial
}

// A trial sets work up on a bench. Each call of run does it, and returns part of the result.
type trial func(*bench) (run func() (any, error), err error)

func comparisonsFor(card device.Properties) []comparison {
	g1, g2, ntt := 22, 18, 24
	if strings.Contains(card.Name, "emulation") {
		g1, g2, ntt = 4, 2, 4
	}
	return []comparison{
		{"bucket sums", func(t device.Tuning) device.Tuning { t.AffineSums = false; return t }, []trial{msmTrial(device.G1, g1)}},
		{"field arithmetics", device.Tuning.WithoutTensorField, []trial{msmTrial(device.G1, g1), msmTrial(device.G2, g2)}},
		{"NTTs", func(t device.Tuning) device.Tuning { t.TensorNTT = false; return t }, []trial{nttTrial(ntt)}},
	}
}

// Pick returns the card's tuning without those kernels that are slower there than the plain ones,
// having checked that both give the same results. It takes at most memoryLimit bytes, and frees
// them. A kernel whose trial does not fit is kept.
func Pick(card device.Card, memoryLimit int) (device.Tuning, error) {
	tuning, memory := card.Properties().Tuning, device.NewMemory(card, max(1, memoryLimit))
	for _, c := range comparisonsFor(card.Properties()) {
		plain := c.without(tuning)
		if plain == tuning {
			continue
		}
		times, err := c.measure(memory, card.Retuned(plain), card.Retuned(tuning))
		switch {
		case errors.Is(err, device.ErrOutOfMemory):
		case err != nil:
			return tuning, fmt.Errorf("comparing its %s: %w", c.name, err)
		case times[0] < times[1]:
			tuning = plain
		}
	}
	return tuning, nil
}

func (c comparison) measure(memory *device.Memory, cards ...device.Card) ([]time.Duration, error) {
	times := make([]time.Duration, len(cards))
	for _, t := range c.trials {
		var results []any
		for i, card := range cards {
			err := check{run: func(b *bench) error {
				result, elapsed, err := t.time(b)
				results, times[i] = append(results, result), times[i]+elapsed
				return err
			}}.on(card, memory)
			if err != nil {
				return nil, err
			}
		}
		if results[0] != results[1] {
			return nil, fmt.Errorf("%w: they disagree", ErrWrong)
		}
	}
	return times, nil
}

// time returns the shorter of two runs, as the first loads the kernels and raises the clock.
func (t trial) time(b *bench) (result any, least time.Duration, err error) {
	run, err := t(b)
	least = math.MaxInt64
	for i := 0; i < 2 && err == nil; i++ {
		start := time.Now()
		result, err = run()
		least = min(least, time.Since(start))
	}
	return result, least, err
}

// Sums of two sequences with these coprime periods look uniform, and points repeat too seldom
// within a bucket to slow its additions.
const trialPeriod, otherTrialPeriod = 4093, 4099

func msmTrial(group device.Group, logCount int) trial {
	return func(b *bench) (func() (any, error), error) {
		count := 1 << logCount
		period, other := min(trialPeriod, count-1), min(otherTrialPeriod, count+1)
		job := device.MSMJob{
			Stream: b.Stream, Points: repeat(b, trialPoints(group, period), count/period+1), Prepared: b.scope.Alloc(device.PreparedBytes(count)),
			Scalars: device.Scalars{
				A: repeat(b, dense(5, period), count/period+1), B: repeat(b, dense(7, other), count/other+1),
				Count: count, AScale: fr.One(), BScale: fr.One(),
			},
		}
		plan, err := msm.Planner(b.card).Plan(device.MSMProblem{Group: group, Count: count, Uniform: true}, max(1<<20, 256*count))
		if err != nil {
			return nil, err
		}
		job.Scratch = b.scope.Alloc(plan.ScratchBytes())
		results := b.scope.Host(2 * device.ResultBytes)
		return func() (any, error) {
			job.Sum = new(device.Sum)
			err := device.RunAll(context.Background(), b.Stream, plan.Steps(&job), results)
			return [2]any{*new(bls12381.G1Affine).FromJacobian(&job.Sum.G1), *new(bls12381.G2Affine).FromJacobian(&job.Sum.G2)}, err
		}, b.scope.Err()
	}
}

// trialPoints returns the generator's multiples by the powers of two, of which no few sum to another.
func trialPoints(group device.Group, count int) []byte {
	g1, _, _, g2 := bls12381.Generators()
	if group == device.G2 {
		points := make([]bls12381.G2Affine, count)
		for i := range points {
			points[i] = *g2.Double(&g2)
		}
		return device.Bytes(points)
	}
	points := make([]bls12381.G1Jac, count)
	for i := range points {
		points[i] = *g1.DoubleAssign()
	}
	return device.Bytes(bls12381.BatchJacobianToAffineG1(points))
}

// nttTrial differentiates in place, so each output depends on all the inputs of both runs.
func nttTrial(logSize int) trial {
	return func(b *bench) (func() (any, error), error) {
		planner, period := ntt.Planner(b.card), min(trialPeriod, 1<<logSize-1)
		values, memory := repeat(b, dense(5, period), 1<<logSize/period+1), b.scope.Alloc(planner.TableBytes(device.BLS12381, logSize))
		if err := b.scope.Err(); err != nil {
			return nil, err
		}
		tables := planner.Tabulate(b.Stream, device.BLS12381, memory, logSize)
		return func() (any, error) {
			tables.Differentiate(b.Stream, values, logSize)
			head, err := get[fr.Element](b, values, period)
			return string(device.Bytes(head)), err
		}, nil
	}
}
