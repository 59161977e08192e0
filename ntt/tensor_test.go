package ntt

import (
	"fmt"
	"math/big"
	"math/bits"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

// tensorBench opens the first card, and skips the test unless that can run tensor passes.
func tensorBench(t *testing.T) *devicetest.Bench {
	b := devicetest.NewBench(t)
	if card := b.Card.Properties(); !card.Tuning.CanTensorNTT(card.Major) {
		t.Skip("tensor passes need Hopper")
	}
	return b
}

// nodeRoot returns z(k), or its inverse.
func nodeRoot(k int, inverse bool) fr.Element {
	length := bits.Len(uint(k))
	root := fr.Element(device.BLS12381.RootOfUnity(length))
	if inverse {
		root.Inverse(&root)
	}
	return *root.Exp(root, big.NewInt(int64(reversed(k, length))))
}

func reversed(index, length int) int { return int(bits.Reverse32(uint32(index)) >> (32 - length)) }

// splitColumn runs the nine levels of a pass on 512 rows, given the twiddles in a heap from 1.
func splitColumn(rows, heap fr.Vector, inverse bool) {
	for level := range passLevels {
		half := 256 >> level
		if inverse {
			half = 1 << level
		}
		for i := range rows {
			if i&half != 0 {
				continue
			}
			x, y, twiddle := &rows[i], &rows[i+half], &heap[(512+i)/(2*half)]
			if !inverse {
				y.Mul(y, twiddle)
			}
			if fr.Butterfly(x, y); inverse {
				y.Mul(y, twiddle)
			}
		}
	}
}

// plainPass is a TensorPass in Go.
func plainPass(values fr.Vector, p device.TensorPass) {
	heap, rows, atRoot := make(fr.Vector, 512), make(fr.Vector, 512), make(fr.Vector, 256)
	for k := range atRoot {
		atRoot[k] = nodeRoot(2*k, p.Inverse)
	}
	for node := range 1 << p.LogNodes {
		first := nodeRoot((p.FirstNode+node)<<passLevels, p.Inverse)
		for level := 256; level > 0; level /= 2 {
			ofLevel := heap[level : 2*level]
			ofLevel.ScalarMul(atRoot[:level], &first)
			first.Square(&first)
		}
		factor, step := fr.One(), fr.One()
		if p.Kind == device.Twisted {
			step = nodeRoot((p.FirstNode+node)<<lowLevels, p.Inverse)
		}
		for column := range 1 << p.LogColumns {
			start, stride := node<<(passLevels+p.LogColumns)+column, 1<<p.LogColumns
			if p.Kind == device.Adjacent {
				start, stride = (column<<p.LogNodes+node)<<passLevels, 1
			}
			for i := range rows {
				rows[i] = values[start+i*stride]
			}
			splitColumn(rows, heap, p.Inverse)
			for i := range rows {
				values[start+i*stride].Mul(&rows[i], &factor)
			}
			factor.Mul(&factor, &step)
		}
	}
	if n := len(values); p.ByExponents {
		for i := range values {
			exponent := fr.NewElement(uint64(-reversed(i, bits.Len(uint(n-1))) & (n - 1)))
			values[i].Mul(&values[i], &exponent)
		}
	}
}

// checkPass compares a pass with plainPass.
func checkPass(t *testing.T, b *devicetest.Bench, tables twiddles, p device.TensorPass, values fr.Vector) {
	p.Values, p.Scratch, p.Twiddles = devicetest.Put(b, values), b.Alloc(b.Card.TensorPassScratchBytes()), tables.table
	b.TensorPass(p)
	got := devicetest.Get[fr.Element](b, p.Values, len(values))
	plainPass(values, p)
	require.True(t, slices.Equal(values, got), "%+v", p)
}

func TestTensorPassesAgreeWithPlainGo(t *testing.T) {
	b := tensorBench(t)
	tables := tabulateWords(b, 20)
	passes := []device.TensorPass{
		{Kind: device.Strided, LogColumns: 2},
		{Kind: device.Strided, FirstNode: 1, LogColumns: 1},
		{Kind: device.Strided, FirstNode: 2, LogNodes: 1, LogColumns: 2},
		{Kind: device.Twisted, FirstNode: 6, LogNodes: 1, LogColumns: 3},
		{Kind: device.Adjacent, LogNodes: 2, LogColumns: 1},
		{Kind: device.Adjacent, FirstNode: 511, LogColumns: 3},
	}
	for i, p := range passes {
		for _, p.Inverse = range []bool{false, true} {
			p.ByExponents = p.Kind == device.Adjacent && !p.Inverse && p.LogNodes > 0
			checkPass(t, b, tables, p, devicetest.Scalars(uint64(i), 512<<(p.LogNodes+p.LogColumns)))
		}
	}
	// The emulated card's two blocks each have more tiles of this node than a run may.
	checkPass(t, b, tables, device.TensorPass{Kind: device.Twisted, FirstNode: 3, LogColumns: 9}, devicetest.Scalars(9, 1<<18))
}

// Results near a multiple of r test the final reduction, and inputs full of ones the overflows.
func TestTensorPassesAtTheEdges(t *testing.T) {
	b := tensorBench(t)
	tables := tabulateWords(b, 20)
	const ones = 1<<64 - 1
	var minusOne fr.Element
	minusOne.Sub(&minusOne, &fr.Element{1})
	edges := fr.Vector{{}, {1}, minusOne, {ones}, {ones, ones, ones}, {ones, ones, ones, minusOne[3] - 1}, {0, 0, 0, 1}}
	scale := fr.NewElement(512)
	scale.Inverse(&scale)
	for _, p := range []device.TensorPass{{Kind: device.Strided}, {Kind: device.Twisted, FirstNode: 5}, {Kind: device.Adjacent, FirstNode: 77}} {
		for _, p.Inverse = range []bool{false, true} {
			p.LogColumns = 1
			values := make(fr.Vector, 1024)
			for i := range values {
				values[i] = edges[i%len(edges)]
			}
			undo := p
			undo.Inverse = !p.Inverse
			plainPass(values, undo)
			values.ScalarMul(values, &scale)
			checkPass(t, b, tables, p, values)
			checkPass(t, b, tables, p, slices.Repeat(edges[5:6], 1024))
		}
	}
}

// plainPasses is a stream whose tensor passes run in Go, which the emulation takes minutes over.
type plainPasses struct{ *devicetest.Bench }

func (s plainPasses) TensorPass(p device.TensorPass) {
	values := devicetest.Get[fr.Element](s.Bench, p.Values, 512<<(p.LogNodes+p.LogColumns))
	plainPass(values, p)
	s.Upload(p.Values, device.Bytes(values))
}

func TestTensorTransformsAgreeWithGnark(t *testing.T) {
	logSizes := []int{lowLevels + 1}
	if !devicetest.Slow(t) {
		logSizes = append(logSizes, 20, 22)
	}
	for _, logSize := range logSizes {
		t.Run(fmt.Sprint(logSize), func(t *testing.T) {
			b := tensorBench(t)
			if devicetest.Slow(t) {
				b.Stream = plainPasses{devicetest.BenchOn(t, b.Card)}
			}
			transforms := tensorTransforms{tabulateWords(b, logSize), b.Alloc(b.Card.TensorPassScratchBytes()), lowLevels + 1}
			checkTransforms(t, b, device.BLS12381, transforms, logSize, true)
			checkDifferentiation(t, b, transforms, logSize)
		})
	}
}

// Only sizes from 2^27 have a third tensor pass. The word kernels are the reference.
func TestLargeTensorTransformsAgreeWithTheWordKernels(t *testing.T) {
	if devicetest.Slow(t) {
		t.Skip("it needs a card")
	}
	b := tensorBench(t)
	const most, period = fr.Bytes << device.MaxLogSize, 1<<20 - 3
	chosen, words := tabulate(b, device.BLS12381, device.MaxLogSize), tabulateWords(b, device.MaxLogSize)
	got, want, factors := b.Alloc(most), b.Alloc(most), b.Alloc(most)
	b.Upload(factors, device.Bytes(devicetest.Scalars(1, period)))
	for done := period * fr.Bytes; done < most; done *= 2 {
		b.Copy(factors.Add(done), factors, min(done, most-done))
	}
	for logSize := minTensorLogSize; logSize <= device.MaxLogSize; logSize++ {
		for values, transforms := range map[device.Ptr]device.Transforms{got: chosen, want: words} {
			b.Copy(values, factors, fr.Bytes<<logSize)
			transforms.Differentiate(b, values, logSize)
			transforms.Forward(b, values, logSize, true)
			transforms.Inverse(b, values, logSize, true, factors)
			transforms.Forward(b, values, logSize, false)
		}
		// Each result depends on every value before the last transform.
		for first := 0; first < 1<<logSize; first += 1 << (logSize - 4) {
			at := first * fr.Bytes
			require.True(t, slices.Equal(devicetest.Get[fr.Element](b, want.Add(at), 1<<16), devicetest.Get[fr.Element](b, got.Add(at), 1<<16)), "2^%d, from %d", logSize, first)
		}
	}
}
