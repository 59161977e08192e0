package cpu

import (
	"fmt"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/msm"
)

// A multiplier runs each call on the caller's goroutine.
type multiplier struct {
	g1 msm.Multiplier[bls12381.G1Affine, fr.Element]
	g2 msm.Multiplier[bls12381.G2Affine, fr.Element]
}

func newMultiplier() (m multiplier) {
	m.g1, m.g2 = msm.Multipliers()
	return m
}

func (m multiplier) Multiply(section snark.Section, scalars []fr.Element, dst []byte) error {
	switch {
	case len(dst) != len(scalars)*section.PointBytes():
		return fmt.Errorf("cpu: %d bytes for %d points of section %s", len(dst), len(scalars), section)
	case section == snark.B2:
		encodeProducts(dst, m.g2, scalars, snark.EncodeG2)
	default:
		encodeProducts(dst, m.g1, scalars, snark.EncodeG1)
	}
	return nil
}

func encodeProducts[Affine any](dst []byte, multiply msm.Multiplier[Affine, fr.Element], scalars []fr.Element, encode func([]byte, *Affine)) {
	points := make([]Affine, len(scalars))
	multiply(points, scalars)
	for i := range points {
		encode(dst[i*(len(dst)/len(points)):], &points[i])
	}
}

func (multiplier) Close() error { return nil }
