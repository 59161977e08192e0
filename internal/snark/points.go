package snark

import (
	"errors"
	"fmt"
	"slices"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fp"

	"github.com/kilnzk/kiln/internal/device"
)

// The sizes of points as key files hold them: uncompressed, with big-endian coordinates.
const (
	G1Bytes = 2 * fp.Bytes
	G2Bytes = 4 * fp.Bytes
)

// The top three bits of an encoded point are flags.
const (
	flagMask     = 0xe0
	flagInfinity = 0x40
)

var (
	errInfinity = errors.New("is the point at infinity")
	errFlags    = errors.New("has flag bits set")
	errRange    = errors.New("has a coordinate out of range")
	errOffCurve = errors.New("is not on the curve")
)

// EncodeG1 writes p to the start of dst.
func EncodeG1(dst []byte, p *bls12381.G1Affine) { *(*[G1Bytes]byte)(dst) = p.RawBytes() }

// EncodeG2 writes p to the start of dst.
func EncodeG2(dst []byte, p *bls12381.G2Affine) { *(*[G2Bytes]byte)(dst) = p.RawBytes() }

// DecodeG1 reads p from the start of src. It accepts any finite point of the
// curve, whatever its subgroup. The error's text is a predicate, to follow the
// point's name.
func DecodeG1(p *bls12381.G1Affine, src []byte) error { return decode(p, src, &p.X, &p.Y) }

// DecodeG2 is DecodeG1 for the twist.
func DecodeG2(p *bls12381.G2Affine, src []byte) error {
	return decode(p, src, &p.X.A1, &p.X.A0, &p.Y.A1, &p.Y.A0)
}

// DecodeInPlace replaces points of a key file, numbered from first, by their form in memory. One
// that is not on its curve, or is the identity where none may be, gives an ErrBadKey.
func DecodeInPlace(name, section string, isG2, identities bool, first int, data []byte) error {
	var index int
	var err error
	if isG2 {
		index, err = decodeAll(data, identities, DecodeG2)
	} else {
		index, err = decodeAll(data, identities, DecodeG1)
	}
	if err != nil {
		return fmt.Errorf("%w %s: damaged: point %d of section %s %w; fetch or make it again", ErrBadKey, name, first+index, section, err)
	}
	return nil
}

func decodeAll[A any](data []byte, identities bool, decode func(*A, []byte) error) (bad int, err error) {
	points, p := device.Values[A](data), new(A)
	for i := range points {
		if err := decode(p, device.Bytes(points[i:i+1])); identities && isIdentity(device.Bytes(points[i:i+1])) {
			*p = *new(A)
		} else if err != nil {
			return i, err
		}
		points[i] = *p
	}
	return 0, nil
}

func isIdentity(encoded []byte) bool {
	return encoded[0] == flagInfinity && !slices.ContainsFunc(encoded[1:], func(b byte) bool { return b != 0 })
}

type affine interface {
	IsInfinity() bool
	IsOnCurve() bool
}

func decode(p affine, src []byte, coordinates ...*fp.Element) error {
	switch src[0] & flagMask {
	case 0:
	case flagInfinity:
		return errInfinity
	default:
		return errFlags
	}
	for i, c := range coordinates {
		if c.SetBytesCanonical(src[i*fp.Bytes:][:fp.Bytes]) != nil {
			return errRange
		}
	}
	// gnark-crypto takes (0, 0) for infinity, and so for a point of the curve.
	// In a file it is a hole that a failed download left.
	if p.IsInfinity() || !p.IsOnCurve() {
		return errOffCurve
	}
	return nil
}
