package gpu

import (
	"math/big"
	"runtime"
	"slices"
	"sync"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
)

// maxMultiplyWorkers is enough to fill a large card with chunks of pieceBytes.
const maxMultiplyWorkers = 8

// A multiplier computes the points of development keys. It allocates its memory at first use. By then
// such a key has been placed, and its placement has left that memory free.
type multiplier struct {
	device  *cudaDevice
	scope   *device.Scope
	ready   func() error
	tables  [2]device.Ptr // by group
	workers chan multiplyWorker
}

type multiplyWorker struct {
	host                     []byte
	scalars, points, scratch device.Ptr
	stream                   device.Stream
}

func (d *cudaDevice) NewMultiplier() (snark.Multiplier, error) {
	m := &multiplier{device: d, scope: d.memory.NewScope()}
	m.ready = sync.OnceValue(func() error { return d.classify(m.allocate()) })
	return m, nil
}

// multiplierBytes bounds the device memory of a multiplier.
func (t *tuning) multiplierBytes() int {
	bases := (fr.Bits + t.tableBits - 1) / t.tableBits * (device.G1.AffineBytes() + device.G2.AffineBytes())
	return bases<<t.tableBits + bases + maxMultiplyWorkers*t.pieceBytes*10/3
}

func (m *multiplier) allocate() error {
	bits, chunkBytes := m.device.tuning.tableBits, m.device.tuning.pieceBytes
	windows := (fr.Bits + bits - 1) / bits
	g1, g2 := make([]bls12381.G1Affine, windows), make([]bls12381.G2Affine, windows)
	for i := range windows {
		weight := new(big.Int).Lsh(big.NewInt(1), uint(i*bits))
		g1[i].ScalarMultiplicationBase(weight)
		g2[i].ScalarMultiplicationBase(weight)
	}
	for group, bases := range [][]byte{device.Bytes(g1), device.Bytes(g2)} {
		m.tables[group] = m.scope.Alloc(len(bases) << bits)
		onCard, stream := m.scope.Alloc(len(bases)), m.scope.Stream(true)
		if err := m.scope.Err(); err != nil {
			return err
		}
		stream.Upload(onCard, bases)
		stream.FixedBaseTable(device.Group(group), m.tables[group], onCard, bits)
		if err := stream.Sync(); err != nil {
			return err
		}
	}
	m.workers = make(chan multiplyWorker, min(maxMultiplyWorkers, runtime.GOMAXPROCS(0)))
	for range cap(m.workers) {
		m.workers <- multiplyWorker{
			m.scope.Host(chunkBytes),
			m.scope.Alloc(chunkBytes / 3), m.scope.Alloc(chunkBytes), m.scope.Alloc(2 * chunkBytes),
			m.scope.Stream(true),
		}
	}
	return m.scope.Err()
}

func (m *multiplier) Multiply(section snark.Section, scalars []fr.Element, dst []byte) error {
	if err := m.ready(); err != nil {
		return err
	}
	w := <-m.workers
	defer func() { m.workers <- w }()
	group := device.BLS12381.Group(section == snark.B2)
	for chunk := range slices.Chunk(scalars, len(w.host)/group.AffineBytes()) {
		w.stream.Upload(w.scalars, w.host[:copy(w.host, device.Bytes(chunk))])
		w.stream.FixedBaseMultiply(group, w.points, w.scalars, len(chunk), m.tables[group], m.device.tuning.tableBits, w.scratch)
		w.stream.EncodePoints(group, w.points, len(chunk))
		encoded := w.host[:len(chunk)*group.AffineBytes()]
		w.stream.Download(encoded, w.points)
		if err := w.stream.Sync(); err != nil {
			return m.device.classify(err)
		}
		dst = dst[copy(dst, encoded):]
	}
	return nil
}

func (m *multiplier) Close() error {
	m.scope.Free()
	return nil
}
