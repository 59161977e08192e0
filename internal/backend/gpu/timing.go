package gpu

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"math/rand/v2"
	"sync"
	"time"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/pippenger"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// timingChunk is how many inputs a core makes or checks at a time.
const timingChunk = 1 << 16

// A Rival is another library's kernels, to be timed on the inputs of ours and
// checked as ours are. Each method returns when the card has finished.
type Rival interface {
	MSM(points, scalars device.Ptr, logSize int) (bls12381.G1Jac, time.Duration, error)
	NTT(values device.Ptr, logSize int) (time.Duration, error)
}

// Times are those of a kernel's counted runs.
type Times struct{ Ours, Rival []time.Duration }

// TimeMSM times an MSM of 2^logSize distinct points and uniform scalars, both on
// the card, from the first kernel to the sum on the host. A first run is not
// counted. The points are known multiples of the generator, and every result is
// checked against the closed form.
func TimeMSM(ctx context.Context, dev backend.Device, g2 bool, logSize, repeats int) ([]time.Duration, error) {
	group := device.G1
	if g2 {
		group = device.G2
	}
	times, err := timeMSM(ctx, dev, group, logSize, repeats, nil)
	return times.Ours, err
}

// CompareMSM is TimeMSM in G1, for kiln and then for a rival.
func CompareMSM(ctx context.Context, dev backend.Device, logSize, repeats int, rival Rival) (Times, error) {
	return timeMSM(ctx, dev, device.G1, logSize, repeats, rival)
}

func timeMSM(ctx context.Context, dev backend.Device, group device.Group, logSize, repeats int, rival Rival) (times Times, err error) {
	d, err := timedDevice(dev, logSize)
	if err != nil {
		return times, err
	}
	count := 1 << logSize
	scope := d.memory.NewScope()
	defer scope.Free()
	points := &device.Points{Group: group, Count: count, Resident: count, Device: scope.Alloc(count * group.AffineBytes())}
	job := pippenger.Job{Points: points, Scalars: device.Scalars{A: scope.Alloc(count * fr.Bytes), Count: count, AScale: fr.One()}}
	job.Prepared = scope.Alloc(pippenger.PreparedBytes(count))
	if err := scope.Err(); err != nil {
		return times, d.classify(err)
	}
	want, err := d.fillMSM(ctx, points, job.Scalars.A)
	if err != nil {
		return times, err
	}

	room, err := d.memory.Available()
	if err == nil {
		job.Plan, err = pippenger.NewPlan(d.card, pippenger.Problem{Group: group, Count: count}, room)
	}
	if err != nil {
		return times, d.classify(err)
	}
	job.Scratch = scope.Alloc(job.Plan.ScratchBytes)
	results := scope.Host(2 * device.ResultBytes)
	if job.Stream = scope.Stream(false); scope.Err() != nil {
		return times, d.classify(scope.Err())
	}
	times.Ours, err = repeat(ctx, repeats, func() (time.Duration, error) {
		job.Sum = &pippenger.Sum{}
		start := time.Now()
		err := job.Run(context.WithoutCancel(ctx), results)
		elapsed := time.Since(start)
		if err == nil && (!job.Sum.G1.Equal(&want.G1) || !job.Sum.G2.Equal(&want.G2)) {
			err = errors.New("an MSM gave a wrong result")
		}
		return elapsed, d.classify(err)
	})
	if err != nil || rival == nil {
		return times, err
	}
	times.Rival, err = repeat(ctx, repeats, func() (time.Duration, error) {
		sum, elapsed, err := rival.MSM(points.Device, job.Scalars.A, logSize)
		if err == nil && !sum.Equal(&want.G1) {
			err = errors.New("the rival's MSM gave a wrong result")
		}
		return elapsed, err
	})
	return times, err
}

// fillMSM makes random inputs on the card, and returns their MSM.
func (d *cudaDevice) fillMSM(ctx context.Context, points *device.Points, scalarsOnCard device.Ptr) (want pippenger.Sum, err error) {
	m := d.newMultiplier()
	defer m.scope.Free()
	var mu sync.Mutex
	var total fr.Element
	size := points.Group.AffineBytes()
	err = parallel.Chunks(ctx, points.Count, timingChunk, func(first, end int) error {
		random := rand.New(rand.NewPCG(uint64(first), 0))
		logs, scalars := randomScalars(random, end-first), randomScalars(random, end-first)
		product := logs.InnerProduct(scalars)
		mu.Lock()
		total.Add(&total, &product)
		mu.Unlock()
		return m.inChunks(points.Group, logs, func(lane multiplyLane, offset, count int) error {
			lane.stream.Copy(points.Device.Add((first+offset)*size), lane.points, count*size)
			lane.stream.Upload(scalarsOnCard.Add((first+offset)*fr.Bytes), device.Bytes(scalars[offset:offset+count]))
			return lane.stream.Sync()
		})
	})
	g1, g2, _, _ := bls12381.Generators()
	if log := total.BigInt(new(big.Int)); points.Group == device.G1 {
		want.G1.ScalarMultiplication(&g1, log)
	} else {
		want.G2.ScalarMultiplication(&g2, log)
	}
	return want, err
}

func randomScalars(random *rand.Rand, count int) fr.Vector {
	scalars := make(fr.Vector, count)
	// Any words below r are some element's Montgomery form. Leaving out those with
	// r's own top word misses one element in 2^62.
	top := new(big.Int).Rsh(fr.Modulus(), 192).Uint64()
	for i := range scalars {
		scalars[i] = fr.Element{random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64N(top)}
	}
	return scalars
}

// TimeNTT times a forward transform of 2^logSize values on the card, with its
// output in bit-reversed order. A first run is not counted. The input is the
// powers of one element, and every output of the last run is checked against the
// closed form.
func TimeNTT(ctx context.Context, dev backend.Device, logSize, repeats int) ([]time.Duration, error) {
	times, err := CompareNTT(ctx, dev, logSize, repeats, nil)
	return times.Ours, err
}

// CompareNTT is TimeNTT for kiln and then, unless it is nil, for a rival.
func CompareNTT(ctx context.Context, dev backend.Device, logSize, repeats int, rival Rival) (times Times, err error) {
	d, err := timedDevice(dev, logSize)
	if err != nil {
		return times, err
	}
	count := 1 << logSize
	scope := d.memory.NewScope()
	defer scope.Free()
	input, data, tables := scope.Alloc(count*fr.Bytes), scope.Alloc(count*fr.Bytes), scope.Alloc(device.TwiddleBytes(logSize))
	host, stream := scope.Host(count*fr.Bytes), scope.Stream(false)
	if err := scope.Err(); err != nil {
		return times, d.classify(err)
	}
	values, ratio := device.Values[fr.Element](host), randomScalars(rand.New(rand.NewPCG(1, 1)), 1)[0]
	if err := eachPower(ctx, fr.One(), ratio, count, func(i int, power *fr.Element) bool { values[i] = *power; return true }); err != nil {
		return times, err
	}
	stream.Upload(input, host)
	forward := device.NewTwiddles(stream, tables, logSize).Forward(logSize, false)
	check := func() error {
		stream.BitReverse(data, logSize, fr.One())
		stream.Download(host, data)
		if err := stream.Sync(); err != nil {
			return d.classify(err)
		}
		return checkTransformedPowers(ctx, values, ratio, logSize)
	}

	times.Ours, err = repeat(ctx, repeats, func() (time.Duration, error) {
		stream.Copy(data, input, len(host))
		start := stream.Record()
		defer start.Free()
		stream.NTT(data, forward)
		end := stream.Record()
		defer end.Free()
		if err := end.Wait(); err != nil {
			return 0, d.classify(err)
		}
		return end.Since(start)
	})
	if err == nil {
		err = check()
	}
	if err != nil || rival == nil {
		return times, err
	}
	times.Rival, err = repeat(ctx, repeats, func() (time.Duration, error) {
		stream.Copy(data, input, len(host))
		if err := stream.Sync(); err != nil {
			return 0, d.classify(err)
		}
		return rival.NTT(data, logSize)
	})
	if err == nil {
		err = check()
	}
	if err != nil {
		return times, fmt.Errorf("the rival: %w", err)
	}
	return times, nil
}

// checkTransformedPowers checks the transform of the n powers of ratio, whose
// output k is (ratio^n - 1) / (ratio w^k - 1).
func checkTransformedPowers(ctx context.Context, values []fr.Element, ratio fr.Element, logSize int) error {
	var numerator fr.Element
	one := fr.One()
	numerator.Exp(ratio, big.NewInt(int64(len(values)))).Sub(&numerator, &one)
	return eachPower(ctx, ratio, device.RootOfUnity(logSize), len(values), func(k int, power *fr.Element) bool {
		var product fr.Element
		return product.Sub(power, &one).Mul(&product, &values[k]).Equal(&numerator)
	})
}

// eachPower calls visit with scale * base^i for every i below count, on all cores.
// It fails if visit returns false.
func eachPower(ctx context.Context, scale, base fr.Element, count int, visit func(i int, power *fr.Element) bool) error {
	return parallel.Chunks(ctx, count, timingChunk, func(first, end int) error {
		var power fr.Element
		power.Exp(base, big.NewInt(int64(first))).Mul(&power, &scale)
		for i := first; i < end; i++ {
			if !visit(i, &power) {
				return fmt.Errorf("%w: output %d of an NTT is wrong", device.ErrFault, i)
			}
			power.Mul(&power, &base)
		}
		return nil
	})
}

func timedDevice(dev backend.Device, logSize int) (*cudaDevice, error) {
	d, ok := dev.(*cudaDevice)
	if !ok {
		return nil, fmt.Errorf("%s is not a GPU", dev.Info().Name)
	}
	if logSize < 0 || logSize > device.MaxLogSize {
		return nil, fmt.Errorf("the size 2^%d is out of range; a card takes up to 2^%d", logSize, device.MaxLogSize)
	}
	return d, nil
}

// repeat measures once to warm up, and then the given number of times.
func repeat(ctx context.Context, repeats int, measure func() (time.Duration, error)) ([]time.Duration, error) {
	times := make([]time.Duration, 1+max(0, repeats))
	for i := range times {
		err := ctx.Err()
		if err == nil {
			times[i], err = measure()
		}
		if err != nil {
			return nil, err
		}
	}
	return times[1:], nil
}
