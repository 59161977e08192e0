package solved

import (
	"context"
	"fmt"
	"math/big"
	"slices"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	blsfp "github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	"github.com/consensys/gnark-crypto/ecc/bn254"
	bn254fp "github.com/consensys/gnark-crypto/ecc/bn254/fp"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

var sectionTitles = [snark.Sections]string{
	snark.H: "H (gnark's G1.Z)", snark.L: "L (gnark's G1.K)", snark.A: "A", Knowledge: "the commitment keys", snark.B2: "B in G2",
}

// Check refuses, with a snark.ErrBadKey, a key whose sizes disagree, whose root is another than
// the devices use, or that has a point off its curve. Sums of such points depend on the order of the
// additions, so a sound card would be blamed for them. It reads every point, on all cores.
func (k *Key) Check(ctx context.Context) error {
	if err := k.checkSizes(); err != nil {
		return fmt.Errorf("%w: %s: %w; use the key that was made for this circuit", snark.ErrBadKey, k.Name, err)
	}
	for section := range snark.Sections {
		points, size, isValid := k.Query(section).Points, k.PointBytes(section), validators[k.Group(section)]
		err := parallel.Chunks(ctx, k.Points(section), 1<<14, func(first, end int) error {
			for i := first; i < end; i++ {
				if !isValid(points[i*size:][:size]) {
					return fmt.Errorf("%w: %s: point %d of %s is not on the curve; the key is damaged, so read or make it again",
						snark.ErrBadKey, k.Name, i, sectionTitles[section])
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (k *Key) checkSizes() error {
	if most := k.Curve.MaxLogTransform() + 1; k.LogDomain < 0 || k.LogDomain > most {
		return fmt.Errorf("its domain of 2^%d is not within kiln's 2^%d on %v", k.LogDomain, most, k.Curve)
	}
	if k.Root != k.Curve.RootOfUnity(k.LogDomain) {
		return fmt.Errorf("its root of unity is not gnark-crypto's for a domain of 2^%d", k.LogDomain)
	}
	n := 1 << k.LogDomain
	if k.Rows > n {
		return fmt.Errorf("its domain of %d cannot hold %d constraints", n, k.Rows)
	}
	for section := range snark.Sections {
		q, want := k.Query(section), k.Points(section)
		switch section {
		case snark.H:
			want = n - 1
		case snark.L, snark.A, snark.B2:
			if len(q.Wires) != (k.Wires+63)/64 || k.Wires%64 > 0 && q.Wires[k.Wires/64]>>(k.Wires%64) != 0 {
				return fmt.Errorf("the density of %s is not one of %d wires", sectionTitles[section], k.Wires)
			}
			want = q.Wires.Count()
		}
		if len(q.Points) != want*k.PointBytes(section) {
			return fmt.Errorf("%s has %d points, and needs %d", sectionTitles[section], k.Points(section), want)
		}
	}
	return nil
}

var validators = [...]func(point []byte) bool{
	device.G1:      validator[bls12381.G1Affine](blsfp.Modulus()),
	device.G2:      validator[bls12381.G2Affine](blsfp.Modulus()),
	device.BN254G1: validator[bn254.G1Affine](bn254fp.Modulus()),
	device.BN254G2: validator[bn254.G2Affine](bn254fp.Modulus()),
}

// validator accepts the identity, and points of the curve whose coordinates are below p, as
// the kernels' bounds require.
func validator[A any, P interface {
	*A
	IsOnCurve() bool
}](p *big.Int) func([]byte) bool {
	modulus := p.Bits()
	return func(point []byte) bool {
		for coordinate := range slices.Chunk(device.Values[big.Word](point), len(modulus)) {
			top := len(modulus) - 1
			for top > 0 && coordinate[top] == modulus[top] {
				top--
			}
			if coordinate[top] >= modulus[top] {
				return false
			}
		}
		return P(&device.Values[A](point)[0]).IsOnCurve()
	}
}
