package frontend

import (
	"context"

	"github.com/consensys/gnark-crypto/ecc"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/synth"
)

// A KeySpec is all that a device knows of a proving key.
type KeySpec struct {
	// Curve is ecc.BLS12_381 or ecc.BN254.
	Curve ecc.ID
	// LogDomain is the log2 of the domain's size n. Row i is the value at the i-th power of the root
	// that gnark-crypto's fft.Domain has for that size.
	LogDomain int
	// Queries are the key's vectors of points. The first is H, in G1, whose scalars are the quotient
	// (ab - c)/(x^n - 1) in the basis H. The others take their scalars from the witness.
	Queries []Query
	H       Basis

	// The points are in Memory, a slice for each query that is used in place, or else come from Source.
	Memory   [][]byte
	Source   Source
	Encoding Encoding

	// By default a witness holds four vectors: Scalars field elements, which the queries multiply by, and
	// then a, b and c with Rows elements each. The domain's other rows are zero.
	Scalars, Rows int
	// With Matrices, which have Rows rows, the device evaluates those, and a witness is only the scalars.
	Matrices *Matrices
	// With a Circuit, the device evaluates the rows, and the witness is what Circuit.Assign fills:
	// Scalars counts its inputs, with the constant one, and its private variables follow. Such a key
	// has the encoding Uncompressed.
	Circuit *synth.Circuit

	// Bases are vectors of points of G1, in the encoding Native, that an Assign passes to [MultiExp].
	Bases [][]byte
}

// A Query is a vector of points that a device multiplies by scalars, and sums.
type Query struct {
	// Name labels its kernels in events, and Title its points in errors.
	Name, Title string
	G2          bool
	// HasPoint has a bit for each of the key's Scalars, and PrivateHasPoint one for each private
	// variable of its Circuit. Bit i is bit i%64 of word i/64, and nil stands for all ones. The query
	// has a point for each set bit, in order.
	HasPoint, PrivateHasPoint []uint64
	// Identities allows the identity among its points. The encoding Native always does.
	Identities bool
	// Unused marks a part of a key's file that is checked as it loads, but not summed: its sum is the
	// identity.
	Unused bool
	// AddedToH says that Finish only adds its sum to that of H, so a device may move terms between the two.
	AddedToH bool
}

// A Basis says which scalars the points of H stand for.
type Basis int

const (
	// Coefficients has n - 1 points, one for each coefficient of the quotient.
	Coefficients Basis = iota
	// ReversedCoefficients has them in bit-reversed order, as gnark does.
	ReversedCoefficients
	// Derived has the n points of one of kiln's derived keys, and needs a Circuit.
	Derived
)

// An Encoding is the form of a key's points in their source.
type Encoding int

const (
	// Native is gnark-crypto's in-memory form, for points in Memory. The host checks them once, when
	// the key opens.
	Native Encoding = iota
	// Uncompressed is that of bellman's key files, on BLS12-381. A device checks what it reads.
	Uncompressed
)

// A Source has a key's points. A card keeps those that fit, and reads the others for each proof.
type Source interface {
	// Open is called for each device that loads the key, and again after a read has failed with EIO,
	// ESTALE or the like. It must fail if the points have become another key's.
	Open(ctx context.Context) (Reader, error)
}

// A Reader is an open source. It is safe for concurrent use. Its errors count as the key's, not as a device's.
type Reader interface {
	// Name says in messages where a query's points come from, such as by a path.
	Name(query int) string
	// ReadPoints fills dst with whole points of a query, from index first on.
	ReadPoints(ctx context.Context, query, first int, dst []byte) error
	// Identity is equal for two readers only if they have the same points, which cards then share in
	// the key cache. It is empty for points in memory, which that cache does not hold.
	Identity() string
	// Close may be called during reads that a device has abandoned.
	Close() error
}

// PointCount returns the number of a query's points.
func (k *KeySpec) PointCount(query int) int {
	switch {
	case query > 0:
		q := &k.Queries[query]
		return countOnes(q.HasPoint, k.Scalars) + countOnes(q.PrivateHasPoint, k.privateVariables())
	case k.H == Derived:
		return 1 << k.LogDomain
	}
	return 1<<k.LogDomain - 1
}

// PointBytes returns the size of one of a query's points, in either encoding.
func (k *KeySpec) PointBytes(query int) int {
	return device.CurveOf(k.Curve).Group(k.Queries[query].G2).AffineBytes()
}

// WitnessBytes returns the size of a witness.
func (k *KeySpec) WitnessBytes() int {
	if k.Circuit != nil {
		return k.Circuit.WitnessBytes()
	}
	if k.Matrices != nil {
		return k.Scalars * device.ScalarBytes
	}
	return (k.Scalars + 3*k.Rows) * device.ScalarBytes
}

func (k *KeySpec) privateVariables() int {
	if k.Circuit == nil {
		return 0
	}
	return (*r1cs.Handle)(k.Circuit).System().Aux
}

func countOnes(bitmap []uint64, length int) int {
	if bitmap == nil {
		return length
	}
	return r1cs.Bitmap(bitmap).Count()
}
