package gpu

import (
	"math/big"
	"runtime"
	"sync"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
)

// mostMultiplyLanes is enough to fill a large card with chunks of loadBytes.
const mostMultiplyLanes = 8

// A multiplier takes its memory at first use. A key that is made straight into
// the card has been placed by then, and has left it the reserve.
type multiplier struct {
	device *cudaDevice
	scope  *device.Scope
	ready  func() error
	tables [2]device.Ptr // by group
	lanes  chan multiplyLane
}

type multiplyLane struct {
	host                     []byte
	scalars, points, scratch device.Ptr
	stream                   device.Stream
}

func (d *cudaDevice) NewMultiplier() (snark.Multiplier, error) { return d.newMultiplier(), nil }

func (d *cudaDevice) newMultiplier() *multiplier {
	m := &multiplier{device: d, scope: d.memory.NewScope()}
	m.ready = sync.OnceValue(func() error { return d.classify(m.allocate()) })
	return m
}

func (m *multiplier) allocate() error {
	bits, chunkBytes := m.device.tuning.tableBits, m.device.tuning.loadBytes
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
	m.lanes = make(chan multiplyLane, min(mostMultiplyLanes, runtime.GOMAXPROCS(0)))
	for range cap(m.lanes) {
		m.lanes <- multiplyLane{
			m.scope.Host(chunkBytes),
			m.scope.Alloc(chunkBytes / 3), m.scope.Alloc(chunkBytes), m.scope.Alloc(2 * chunkBytes),
			m.scope.Stream(true),
		}
	}
	return m.scope.Err()
}

func (m *multiplier) Multiply(section snark.Section, scalars []fr.Element, dst []byte) error {
	group := groupOf(section)
	return m.inChunks(group, scalars, func(lane multiplyLane, first, count int) error {
		encoded := lane.host[:count*group.AffineBytes()]
		lane.stream.EncodePoints(group, lane.points, count)
		lane.stream.Download(encoded, lane.points)
		if err := lane.stream.Sync(); err != nil {
			return err
		}
		copy(dst[first*group.AffineBytes():], encoded)
		return nil
	})
}

// inChunks enqueues the multiples of each chunk into lane.points. deliver takes
// them from there, and waits for the lane's stream.
func (m *multiplier) inChunks(group device.Group, scalars []fr.Element, deliver func(lane multiplyLane, first, count int) error) error {
	if err := m.ready(); err != nil {
		return err
	}
	lane := <-m.lanes
	defer func() { m.lanes <- lane }()
	chunk := len(lane.host) / group.AffineBytes()
	for first := 0; first < len(scalars); first += chunk {
		count := min(chunk, len(scalars)-first)
		staged := copy(lane.host, device.Bytes(scalars[first:first+count]))
		lane.stream.Upload(lane.scalars, lane.host[:staged])
		lane.stream.FixedBaseMultiply(group, lane.points, lane.scalars, count, m.tables[group], m.device.tuning.tableBits, lane.scratch)
		if err := deliver(lane, first, count); err != nil {
			return m.device.classify(err)
		}
	}
	return nil
}

func (m *multiplier) Close() error {
	m.scope.Free()
	return nil
}
