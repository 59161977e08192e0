// Package timing times a card's MSMs and NTTs through the resident handles of packages
// msm and ntt, alone or beside another library's, and checks each result against a closed form.
package timing

import (
	"context"
	"math/big"
	"math/rand/v2"
	"time"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/cuda"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
)

// hostChunk is how many inputs a core makes or checks at a time.
const hostChunk = 1 << 16

// A Peer is another library's kernels, to be timed on the same inputs. Each method returns
// when the card has finished.
type Peer interface {
	MSM(points, scalars device.Ptr, logSize int) (bls12381.G1Jac, time.Duration, error)
	NTT(values device.Ptr, logSize int) (time.Duration, error)
}

// Times are those of a kernel's counted runs. A first run is not counted.
type Times struct{ Ours, Peer []time.Duration }

// A Bench times kernels on one card. What does not fit there is a device.ErrNoRoom.
type Bench struct {
	Card device.Card
	// NewMultiplier makes the points.
	NewMultiplier func() (snark.Multiplier, error)
	VRAMLimit     int64 // for a handle; zero allows whatever is free
	Repeats       int
	Peer          Peer // optional, and not given MSMs in G2
}

func (b Bench) public() *cuda.Device { return (*cuda.Device)(device.NewHandle(b.Card)) }

func (b Bench) classify(err error) error { return device.Classify(b.Card, err) }

// RandomScalars returns scalars that are all but uniform.
func RandomScalars(random *rand.Rand, count int) fr.Vector {
	scalars := make(fr.Vector, count)
	// Any words below r are some element's Montgomery form. Leaving out those with
	// r's own top word misses one element in 2^62.
	top := new(big.Int).Rsh(fr.Modulus(), 192).Uint64()
	for i := range scalars {
		scalars[i] = fr.Element{random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64N(top)}
	}
	return scalars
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

// clocked times a call that returns when the card has finished.
func clocked(call func() error) (time.Duration, error) {
	start := time.Now()
	err := call()
	return time.Since(start), err
}
