package device

import (
	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
)

// A Sum gathers an MSM's result on the host, in the field of its group. The zero
// value is the identity.
type Sum struct {
	G1 bls12381.G1Jac
	G2 bls12381.G2Jac
}

// AddPlanes adds planes[i] * 2^(firstBit+i), for XYZZ points as the card wrote them.
func (s *Sum) AddPlanes(group Group, planes []byte, firstBit int) {
	if group == G1 {
		addPlanes(&s.G1, Values[[4]fp.Element](planes), firstBit, func(p *[4]fp.Element) bls12381.G1Jac {
			x, y, z := jacobian(p)
			return bls12381.G1Jac{X: x, Y: y, Z: z}
		})
		return
	}
	addPlanes(&s.G2, Values[[4]bls12381.E2](planes), firstBit, func(p *[4]bls12381.E2) bls12381.G2Jac {
		x, y, z := jacobian(p)
		return bls12381.G2Jac{X: x, Y: y, Z: z}
	})
}

type point[J any] interface {
	*J
	AddAssign(*J) *J
	DoubleAssign() *J
}

func addPlanes[X, J any, P point[J]](sum P, planes []X, firstBit int, convert func(*X) J) {
	var total J
	for bit := len(planes) - 1; bit >= -firstBit; bit-- {
		P(&total).DoubleAssign()
		if bit >= 0 {
			plane := convert(&planes[bit])
			P(&total).AddAssign(&plane)
		}
	}
	sum.AddAssign(&total)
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
