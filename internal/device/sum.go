package device

import (
	"context"
	"math/big"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	"github.com/consensys/gnark-crypto/ecc/bn254"
	bn254fp "github.com/consensys/gnark-crypto/ecc/bn254/fp"

	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// A Sum gathers an MSM's result on the host, in the field of its group. The zero
// value is the identity.
type Sum struct {
	G1      bls12381.G1Jac
	G2      bls12381.G2Jac
	BN254G1 bn254.G1Jac
	BN254G2 bn254.G2Jac
}

// A Weighting gives the weights of planes that come in sets of one length. Plane i of set j has
// Scale * Base^j * 2^i. A nil Scale is 1, and one set needs no Base.
type Weighting struct {
	Sets        int
	Base, Scale *big.Int
}

// AddPlanes adds planes times their weights, for XYZZ points as the card wrote them.
func (s *Sum) AddPlanes(group Group, planes []byte, w Weighting) {
	switch group {
	case G1:
		addPlanes(&s.G1, planes, w, func(x, y, z fp.Element) bls12381.G1Jac { return bls12381.G1Jac{X: x, Y: y, Z: z} })
	case G2:
		addPlanes(&s.G2, planes, w, func(x, y, z bls12381.E2) bls12381.G2Jac { return bls12381.G2Jac{X: x, Y: y, Z: z} })
	case BN254G1:
		addPlanes(&s.BN254G1, planes, w, func(x, y, z bn254fp.Element) bn254.G1Jac { return bn254.G1Jac{X: x, Y: y, Z: z} })
	case BN254G2:
		addPlanes(&s.BN254G2, planes, w, func(x, y, z bn254.E2) bn254.G2Jac { return bn254.G2Jac{X: x, Y: y, Z: z} })
	}
}

// Add adds another sum.
func (s *Sum) Add(other *Sum) {
	s.G1.AddAssign(&other.G1)
	s.G2.AddAssign(&other.G2)
	s.BN254G1.AddAssign(&other.BN254G1)
	s.BN254G2.AddAssign(&other.BN254G2)
}

// Affine returns the sum in a group as an affine point lies in memory.
func (s *Sum) Affine(group Group) []byte {
	switch group {
	case G1:
		return Bytes([]bls12381.G1Affine{*new(bls12381.G1Affine).FromJacobian(&s.G1)})
	case G2:
		return Bytes([]bls12381.G2Affine{*new(bls12381.G2Affine).FromJacobian(&s.G2)})
	case BN254G1:
		return Bytes([]bn254.G1Affine{*new(bn254.G1Affine).FromJacobian(&s.BN254G1)})
	default:
		return Bytes([]bn254.G2Affine{*new(bn254.G2Affine).FromJacobian(&s.BN254G2)})
	}
}

type point[J any] interface {
	*J
	AddAssign(*J) *J
	DoubleAssign() *J
}

// addPlanes sums the sets side by side, as this is up to a third of a small MSM's time.
func addPlanes[F, J any, E field[F], P point[J]](sum P, xyzz []byte, w Weighting, join func(x, y, z F) J) {
	planes, sets := Values[[4]F](xyzz), make([]J, w.Sets)
	length := len(planes) / w.Sets
	_, _ = parallel.Each(context.Background(), w.Sets, func(set int) error { // Nothing here fails.
		var total, plane J
		for i := (set+1)*length - 1; i >= set*length; i-- {
			plane = join(jacobian[F, E](&planes[i]))
			P(P(&total).DoubleAssign()).AddAssign(&plane)
		}
		sets[set] = total
		return nil
	})
	total := sets[w.Sets-1]
	for set := w.Sets - 2; set >= 0; set-- {
		total = times[J, P](w.Base, total)
		P(&total).AddAssign(&sets[set])
	}
	if w.Scale != nil {
		total = times[J, P](w.Scale, total)
	}
	sum.AddAssign(&total)
}

// times doubles and adds. Most factors are short or powers of two, so no table would pay.
func times[J any, P point[J]](factor *big.Int, point J) (total J) {
	for bit := factor.BitLen() - 1; bit >= 0; bit-- {
		if P(&total).DoubleAssign(); factor.Bit(bit) == 1 {
			P(&total).AddAssign(&point)
		}
	}
	return total
}

type field[F any] interface {
	*F
	Mul(*F, *F) *F
	Square(*F) *F
}

// jacobian converts (X, Y, ZZ, ZZZ) with Z = ZZZ, whose square is ZZ^3. The
// card's identity is all zero, and stays so.
func jacobian[F any, P field[F]](p *[4]F) (x, y, z F) {
	P(&x).Mul(&p[0], P(&x).Square(&p[2]))
	P(&y).Mul(&p[1], P(&y).Square(&p[3]))
	return x, y, p[3]
}
