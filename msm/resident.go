package msm

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/cuda"
	"github.com/kilnzk/kiln/internal/device"
)

// A Card makes MSMs whose inputs stay in one card's memory. It holds no resources of its
// own, and is safe for concurrent use.
type Card struct{ planner planner }

type planner struct {
	card   device.Card
	memory *device.Memory
}

// On returns a card whose MSMs together take at most vramLimit bytes. Zero allows whatever
// is free.
func On(dev *cuda.Device, vramLimit int64) *Card {
	card := (*device.Handle[device.Card])(dev).Inner()
	return &Card{planner{card, device.NewMemory(card, int(vramLimit))}}
}

// Planner is how kiln's prover, which has its own streams and memory, plans MSMs. Other
// programs use [On].
func Planner(card device.Card) device.MSMPlanner { return &planner{card: card} }

// A Resident is points of BLS12-381 and as many scalars on a card, with the scratch memory to
// multiply them there. Each method returns when the card has finished. It is not safe for
// concurrent use.
type Resident[Affine, Jacobian any] struct {
	resident[Affine, Jacobian, fr.Element]
}

type resident[Affine, Jacobian, Scalar any] struct {
	group   device.Group
	planner *planner
	scope   *device.Scope
	sample  *sample
	// plans has one for each problem that the sample has shown. plan is nil once the scalars have changed.
	plans        map[device.MSMProblem]device.MSMPlan
	plan         device.MSMPlan
	scratchBytes int
	job          device.MSMJob // its stream is nil once closed
	results      []byte
	pick         func(*device.Sum) Jacobian
}

var errClosed = errors.New("msm: the resident points are closed")

// NewG1 returns n identities of G1, with zero scalars. n is at most 2^28. If they do not
// fit, the error wraps [cuda.ErrOutOfMemory].
func (c *Card) NewG1(n int) (*Resident[bls12381.G1Affine, bls12381.G1Jac], error) {
	r := new(Resident[bls12381.G1Affine, bls12381.G1Jac])
	return unlessFailed(r, r.open(c, device.G1, n, func(sum *device.Sum) bls12381.G1Jac { return sum.G1 }))
}

// NewG2 is NewG1 for the second group.
func (c *Card) NewG2(n int) (*Resident[bls12381.G2Affine, bls12381.G2Jac], error) {
	r := new(Resident[bls12381.G2Affine, bls12381.G2Jac])
	return unlessFailed(r, r.open(c, device.G2, n, func(sum *device.Sum) bls12381.G2Jac { return sum.G2 }))
}

func unlessFailed[T any](value *T, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	return value, nil
}

func (r *resident[Affine, Jacobian, Scalar]) open(c *Card, group device.Group, n int, pick func(*device.Sum) Jacobian) error {
	if n < 1 || n > 1<<device.MaxLogSize {
		return fmt.Errorf("msm: the number of points is %d, but must be from 1 to 2^%d", n, device.MaxLogSize)
	}
	r.group, r.planner, r.scope, r.pick = group, &c.planner, c.planner.memory.NewScope(), pick
	if err := r.allocate(n); err != nil {
		r.Close()
		return fmt.Errorf("msm: %w", err)
	}
	return nil
}

func (r *resident[Affine, Jacobian, Scalar]) allocate(n int) error {
	pl := r.planner
	if err := pl.card.Open(); err != nil {
		return err
	}
	job, group := &r.job, r.group
	job.Points = r.scope.Alloc(n * group.AffineBytes())
	job.Scalars = device.Scalars{A: r.scope.Alloc(n * device.ScalarBytes), Count: n, AScale: group.Curve().One()}
	job.Prepared = r.scope.Alloc(device.PreparedBytes(n))
	free, err := pl.memory.Available()
	if err = cmp.Or(r.scope.Err(), err); err != nil {
		return err
	}
	// The scratch suits scalars of full length, uniform or not. Any others are planned within it.
	r.sample, r.plans = newSample(group, n), make(map[device.MSMProblem]device.MSMPlan)
	for _, uniform := range []bool{false, true} {
		problem := device.MSMProblem{Group: group, Count: n, Uniform: uniform}
		if r.plans[problem], err = pl.Plan(problem, free); err != nil {
			return err
		}
		r.scratchBytes = max(r.scratchBytes, r.plans[problem].ScratchBytes())
	}
	job.Scratch, r.results = r.scope.Alloc(r.scratchBytes), r.scope.Host(2*device.ResultBytes)
	if job.Stream = r.scope.Stream(false); r.scope.Err() != nil {
		return r.scope.Err()
	}
	job.Stream.Fill(job.Points, 0, n*group.AffineBytes())
	job.Stream.Fill(job.Scalars.A, 0, n*device.ScalarBytes)
	return job.Stream.Sync()
}

// SetPoints uploads the points from index first on. They must be in the prime-order
// subgroup, which is not checked; the identity is allowed.
func (r *resident[Affine, Jacobian, Scalar]) SetPoints(first int, points []Affine) error {
	return r.upload(r.job.Points, r.group.AffineBytes(), first, device.Bytes(points))
}

// SetScalars uploads the scalars from index first on.
func (r *resident[Affine, Jacobian, Scalar]) SetScalars(first int, scalars []Scalar) error {
	err := r.upload(r.job.Scalars.A, device.ScalarBytes, first, device.Bytes(scalars))
	if err == nil {
		r.sample.see(first, device.Bytes(scalars))
		r.plan = nil
	}
	return err
}

func (r *resident[Affine, Jacobian, Scalar]) upload(array device.Ptr, size, first int, data []byte) error {
	if r.job.Stream == nil {
		return errClosed
	}
	if count := len(data) / size; first < 0 || count > r.job.Scalars.Count-first {
		return fmt.Errorf("msm: %d elements from index %d are outside an MSM of %d", count, first, r.job.Scalars.Count)
	}
	r.job.Stream.Upload(array.Add(first*size), data)
	if err := r.job.Stream.Sync(); err != nil {
		return fmt.Errorf("msm: %w", err)
	}
	return nil
}

// Sum returns the sum of each scalar times its point, and changes neither. It notices
// the end of ctx between batches.
func (r *resident[Affine, Jacobian, Scalar]) Sum(ctx context.Context) (sum Jacobian, err error) {
	if r.job.Stream == nil {
		return sum, errClosed
	}
	if err := r.choosePlan(); err != nil {
		return sum, fmt.Errorf("msm: %w", err)
	}
	r.job.Sum = new(device.Sum)
	if err := device.RunAll(ctx, r.job.Stream, r.plan.Steps(&r.job), r.results); err != nil {
		return sum, fmt.Errorf("msm: %w", err)
	}
	return r.pick(r.job.Sum), nil
}

func (r *resident[Affine, Jacobian, Scalar]) choosePlan() (err error) {
	if r.plan != nil {
		return nil
	}
	problem := r.sample.problem()
	if r.plans[problem] == nil {
		r.plans[problem], err = r.planner.Plan(problem, r.scratchBytes)
	}
	r.plan = r.plans[problem]
	return err
}

// Close frees the card's memory. It may be called again.
func (r *resident[Affine, Jacobian, Scalar]) Close() {
	r.scope.Free()
	r.job.Stream = nil
}
