package msm

import (
	"fmt"
	"math/big"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

// spillWords are the most that the kernels take.
const spillWords = 2

// preparedWords are prepared scalars on the host, with their spill.
type preparedWords struct{ prepared, spill []uint32 }

func newPreparedWords(count int) preparedWords {
	return preparedWords{make([]uint32, device.PreparedBytes(count)/4), make([]uint32, device.PreparedBytes(count)/32*spillWords)}
}

// word returns the one that holds a bit of scalar i.
func (p preparedWords) word(i, bit int) *uint32 {
	if bit >= 256 {
		return &p.spill[(i/32*spillWords+bit/32-8)*32+i%32]
	}
	return &p.prepared[(i/32*8+bit/32)*32+i%32]
}

// digit returns the signed bucket in a field of scalar i.
func (p preparedWords) digit(i, firstBit, bits int) int {
	field := 0
	for bit := range bits {
		field |= int(*p.word(i, firstBit+bit)>>((firstBit+bit)%32)&1) << bit
	}
	return field - 1<<(bits-1)
}

// putDigits prepares digits[window][i] for scalar batch.First + i.
func putDigits(b *devicetest.Bench, batch device.Batch, digits [][]int) device.Digits {
	words := newPreparedWords(batch.First + batch.Count)
	for window, own := range digits {
		first, last := batch.FirstBit+window*batch.Bits, batch.FirstBit+(window+1)*batch.Bits-1
		for i, digit := range own {
			field := uint64(digit+1<<(batch.Bits-1)) << (first % 32)
			*words.word(batch.First+i, first) |= uint32(field)
			*words.word(batch.First+i, last) |= uint32(field >> 32)
		}
	}
	return device.Digits{Prepared: devicetest.Put(b, words.prepared), Spill: devicetest.Put(b, words.spill), SpillWords: spillWords}
}

func getDigits(b *devicetest.Bench, digits device.Digits, count int) preparedWords {
	sizes := newPreparedWords(count)
	return preparedWords{devicetest.Get[uint32](b, digits.Prepared, len(sizes.prepared)), devicetest.Get[uint32](b, digits.Spill, len(sizes.spill))}
}

// kitePoint returns the x and y of a cell, and whether it has any.
func kitePoint(side, cell int) (x, y int, used bool) {
	pitch := side/2 + 2
	inKite := func() bool { return x > 0 && y >= 0 && 2*x+y <= side && x+2*y <= side }
	if y, x = cell/pitch, cell/pitch+cell%pitch; x > y && inKite() {
		return x, y, true
	}
	mirrored := (side/3+1)*pitch - 1 - cell
	x, y = mirrored/pitch, mirrored/pitch+mirrored%pitch
	return x, y, inKite()
}

// bucketWeight returns the scalar for which a bucket of a batch's first set stands, or nil.
func bucketWeight(batch device.Batch, cubeRoot *big.Int, bucket int) *big.Int {
	if batch.Side == 0 {
		return big.NewInt(int64((bucket-1)&(1<<(batch.Bits-1)-1) + 1))
	}
	x, y, used := kitePoint(batch.Side, bucket/3)
	if !used {
		return nil
	}
	weight := big.NewInt(int64(y))
	weight.Mul(weight, cubeRoot).Add(weight, big.NewInt(int64(x+y)))
	for range 2 - bucket%3 {
		weight.Mul(weight, cubeRoot)
	}
	return weight
}

// requireDigits checks that a plan's digits add up to each of the scalars.
func requireDigits(t *testing.T, p *plan, words preparedWords, scalars []device.Scalar) {
	t.Helper()
	curve := p.Group.Curve()
	cubeRoot := curve.CubeRoot()
	for i, scalar := range scalars {
		sum := new(big.Int)
		for _, batch := range slices.Backward(p.batches) {
			base := big.NewInt(int64(p.radix.Base))
			if batch.Side == 0 {
				base.SetInt64(1 << batch.Bits)
			}
			sum.Mul(sum, base)
			digit := words.digit(i, batch.FirstBit, batch.Bits)
			if digit == 0 {
				continue
			}
			weight := bucketWeight(batch, cubeRoot, max(digit, -digit))
			require.NotNil(t, weight, "digit %d of scalar %d is outside the kite", digit, i)
			if digit < 0 {
				weight.Neg(weight)
			}
			sum.Add(sum, weight)
		}
		require.Equal(t, scalar, curve.Scalar(sum), "scalar %d", i)
	}
}

// hexagonScalars returns those near the corners and the edges' middles of the hexagons in which
// a scalar is rounded, and each of its digits.
func hexagonScalars(curve device.Curve, radix device.Radix) (scalars []device.Scalar) {
	w, one := curve.CubeRoot(), big.NewInt(1)
	units := []*big.Int{one, w, new(big.Int).Mul(w, w)}
	add := func(centre *big.Int) {
		for _, unit := range units {
			for _, sum := range []*big.Int{centre, new(big.Int).Add(centre, unit), new(big.Int).Sub(centre, unit)} {
				scalars = append(scalars, curve.Scalar(sum))
			}
		}
	}
	for _, d := range []int64{2, 3, 6} {
		add(new(big.Int).ModInverse(big.NewInt(d), curve.Order()))
	}
	corner := new(big.Int).ModInverse(new(big.Int).Sub(one, w), curve.Order())
	add(corner)
	add(new(big.Int).Neg(corner))
	for _, window := range []int{1, 2, radix.Windows / 2, radix.Windows} {
		for _, unit := range units {
			half, third := new(big.Int).Rsh(radix.Power(window), 1), new(big.Int).Div(radix.Power(window), big.NewInt(3))
			add(half.Mul(half, unit))
			add(third.Mul(third, unit).Mul(third, new(big.Int).Sub(one, w)))
		}
	}
	return scalars
}

func TestDigitsAddUpToTheirScalar(t *testing.T) { onEachCurve(t, checkDigits) }

func checkDigits(t *testing.T, curve device.Curve) {
	methods, n := []method{{windows: 11}, {windows: 16}, {windows: 17}, {windows: 20}, {windows: 63}}, 5000
	if devicetest.Slow(t) {
		n = 200
	}
	for windows := minDigits; windows <= maxDigits; windows++ {
		methods = append(methods, method{windows: windows, eisenstein: true})
	}
	for _, m := range methods {
		t.Run(fmt.Sprintf("%+v", m), func(t *testing.T) {
			b := devicetest.NewBench(t)
			scalars := slices.Concat(devicetest.EdgeScalarsOf(curve), hexagonScalars(curve, curve.Radix(m.windows)), devicetest.ScalarsOf(curve, uint64(m.windows), n))
			m.perBatch = 1
			p := newPlan(b.Card, device.MSMProblem{Group: curve.G1(), Count: len(scalars)}, m)
			require.LessOrEqual(t, p.radix.SpillWords(), spillWords)
			digits := putDigits(b, p.batches[0], nil)
			b.Upload(digits.Prepared, device.Bytes(scalars))
			if from := (device.Scalars{A: digits.Prepared, Count: len(scalars), AScale: curve.One()}); m.eisenstein {
				b.PrepareEisenstein(curve, digits, from, p.radix)
			} else {
				b.PrepareScalars(curve, digits.Prepared, from, p.bias())
			}
			requireDigits(t, p, getDigits(b, digits, len(scalars)), scalars)
		})
	}
}

func TestEisensteinDigitsOfScaledAndSelectedScalars(t *testing.T) {
	const n, curve = 1100, device.BLS12381
	a, other := devicetest.ScalarsOf(curve, 1, n), devicetest.ScalarsOf(curve, 2, n)
	clear(a[300:900])
	montgomery, three := curve.Scalar(new(big.Int).Lsh(big.NewInt(1), 256)), curve.Scalar(big.NewInt(3))
	selection := make([][2]uint32, n/32+1)
	for i := range selection {
		selection[i] = [2]uint32{0xf0f0f0f0, uint32(16 * i)}
	}
	for name, input := range map[string]struct {
		scalars  device.Scalars
		selected bool
	}{
		"as they are": {scalars: device.Scalars{AScale: montgomery}},
		"selected":    {scalars: device.Scalars{AScale: three}, selected: true},
		"combined":    {scalars: device.Scalars{AScale: montgomery, BScale: three}},
	} {
		t.Run(name, func(t *testing.T) {
			b, from := devicetest.NewBench(t), input.scalars
			var want []device.Scalar
			for i := range a {
				if !input.selected || i%8 >= 4 {
					want = append(want, devicetest.InnerProduct(curve, []device.Scalar{a[i], other[i]}, []device.Scalar{from.AScale, from.BScale}))
				}
			}
			p := newPlan(b.Card, device.MSMProblem{Count: len(want)}, method{windows: 11, perBatch: 1, eisenstein: true})
			digits := device.Digits{Prepared: b.Alloc(device.PreparedBytes(n)), Spill: devicetest.Put(b, other), SpillWords: spillWords}
			if from.A, from.Count = devicetest.Put(b, a), n; input.selected {
				from.Selection = devicetest.Put(b, selection)
			} else if from.BScale == three {
				from.B = digits.Spill
			}
			b.PrepareEisenstein(curve, digits, from, p.radix)
			requireDigits(t, p, getDigits(b, digits, len(want)), want)
		})
	}
}

func TestASampleNoticesSkewedScalars(t *testing.T) {
	const n, curve = 4096, device.BN254
	uniform := devicetest.ScalarsOf(curve, 1, n)
	s := newSample(curve.G1(), n)
	require.False(t, s.see(0, device.Bytes(uniform[:n/3])).problem().Uniform, "mostly zeros")
	require.True(t, s.see(0, device.Bytes(uniform[:2*n/3])).problem().Uniform, "a third of zeros")
	require.False(t, s.see(0, device.Bytes(cycle(n, uniform[:9]...))).problem().Uniform, "a few values")
	for _, short := range []int64{1, -5, 1 << 62} {
		patterned := slices.Clone(uniform)
		for i := 3; i < n; i += 8 {
			patterned[i] = curve.Scalar(big.NewInt(short))
		}
		require.False(t, s.see(n/2, device.Bytes(patterned[n/2:])).problem().Uniform)
		require.False(t, s.see(0, device.Bytes(uniform[:n/2])).problem().Uniform)
		require.True(t, s.see(n/2, device.Bytes(uniform[n/2:])).problem().Uniform)
	}
}

func TestASampleMeasuresItsScalars(t *testing.T) {
	const n, curve = 4096, device.BLS12381
	uniform, of := devicetest.ScalarsOf(curve, 1, n), func(x int64) device.Scalar { return curve.Scalar(big.NewInt(x)) }
	for name, c := range map[string]struct {
		scalars   []device.Scalar
		bits      int
		zeroShare float64
	}{
		"uniform":               {uniform, 0, 0},
		"zeros":                 {make([]device.Scalar, n), 1, 1},
		"32 bits, of each sign": {cycle(n, of(1<<31), of(-1<<31-5)), 32, 0},
		"a quarter long":        {append(cycle(n-n/4, of(1), of(0)), uniform[:n/4]...), 0, 0.75},
	} {
		problem := newSample(curve.G1(), n).see(0, device.Bytes(c.scalars)).problem()
		require.Equal(t, c.bits, problem.Bits, name)
		require.Equal(t, c.zeroShare, problem.ZeroShare, name)
	}
}
