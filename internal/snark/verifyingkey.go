// Package snark holds the constant-size part of Groth16: verifying keys and
// proofs in bellperson's formats, proof assembly, and verification.
package snark

import (
	"encoding/binary"
	"errors"
	"fmt"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
)

// HeadBytes is the size of a verifying key's six fixed points and its count of
// input points, which is all that EncodedSize reads.
const HeadBytes = 3*G1Bytes + 3*G2Bytes + 4

// MaxInputs bounds the inputs of a verifying key, ONE included. The largest of
// Filecoin's has 25,840.
const MaxInputs = 1 << 20

// A VerifyingKey is immutable and safe for concurrent use.
type VerifyingKey struct {
	alpha1, beta1, delta1 bls12381.G1Affine
	beta2, gamma2, delta2 bls12381.G2Affine
	ic                    []bls12381.G1Affine // one for each input, ONE first

	alphaBeta bls12381.GT // e(α, β)
	insecure  bool
}

// NewVerifyingKey returns the key of a setup with trapdoor t. inputs holds
// (β·uᵢ(τ) + α·vᵢ(τ) + wᵢ(τ))/γ for each input, ONE first.
func NewVerifyingKey(t *Trapdoor, inputs []fr.Element) (*VerifyingKey, error) {
	_, _, g1, _ := bls12381.Generators()
	vk := &VerifyingKey{ic: bls12381.BatchScalarMultiplicationG1(&g1, inputs)}
	vk.alpha1.ScalarMultiplicationBase(integer(&t.Alpha))
	vk.beta1.ScalarMultiplicationBase(integer(&t.Beta))
	vk.delta1.ScalarMultiplicationBase(integer(&t.Delta))
	vk.beta2.ScalarMultiplicationBase(integer(&t.Beta))
	vk.gamma2.ScalarMultiplicationBase(integer(&t.Gamma))
	vk.delta2.ScalarMultiplicationBase(integer(&t.Delta))
	return vk, vk.prepare()
}

// EncodedSize returns the size of the verifying key that starts with head.
func EncodedSize(head []byte) (int, error) {
	if len(head) < HeadBytes {
		return 0, fmt.Errorf("cut off: %d bytes, and a verifying key alone has more than %d", len(head), HeadBytes)
	}
	inputs := binary.BigEndian.Uint32(head[HeadBytes-4:])
	if inputs == 0 || inputs > MaxInputs {
		return 0, fmt.Errorf("not a Groth16 key: it claims %d inputs, and the limit is 1 to %d", inputs, MaxInputs)
	}
	return HeadBytes + int(inputs)*G1Bytes, nil
}

// ParseVerifyingKey reads the contents of a .vk file, and checks that every
// point is finite and in its group.
func ParseVerifyingKey(data []byte) (*VerifyingKey, error) {
	size, err := EncodedSize(data)
	switch {
	case err != nil:
		return nil, err
	case len(data) < size:
		return nil, fmt.Errorf("cut off: %d bytes of a verifying key of %d", len(data), size)
	case len(data) > size:
		return nil, fmt.Errorf("%d stray bytes after the verifying key", len(data)-size)
	}
	vk := &VerifyingKey{ic: make([]bls12381.G1Affine, (size-HeadBytes)/G1Bytes)}
	rest := data
	for _, p := range vk.fixedPoints() {
		if err := p.decode(rest); err != nil {
			return nil, fmt.Errorf("the verifying key's %s %w", p.name, err)
		}
		rest = rest[p.size():]
	}
	for i := range vk.ic {
		if err := DecodeG1(&vk.ic[i], data[HeadBytes+i*G1Bytes:]); err != nil {
			return nil, fmt.Errorf("the verifying key's point for input %d %w", i, err)
		}
	}
	if !bls12381.IsInSubGroupBatchG1(vk.ic) {
		return nil, fmt.Errorf("one of the verifying key's input points %w", errSubgroup)
	}
	return vk, vk.prepare()
}

// prepare computes the fields that follow from the points.
func (vk *VerifyingKey) prepare() (err error) {
	// δ alone is enough to forge proofs.
	trapdoor := DevelopmentTrapdoor()
	var delta bls12381.G2Affine
	vk.insecure = delta.ScalarMultiplicationBase(integer(&trapdoor.Delta)).Equal(&vk.delta2)
	vk.alphaBeta, err = bls12381.Pair([]bls12381.G1Affine{vk.alpha1}, []bls12381.G2Affine{vk.beta2})
	return err
}

// Bytes returns the contents of a .vk file, which also start a .params file.
func (vk *VerifyingKey) Bytes() []byte {
	data := make([]byte, HeadBytes+len(vk.ic)*G1Bytes)
	rest := data
	for _, p := range vk.fixedPoints() {
		p.encode(rest)
		rest = rest[p.size():]
	}
	binary.BigEndian.PutUint32(rest, uint32(len(vk.ic)))
	for i := range vk.ic {
		EncodeG1(data[HeadBytes+i*G1Bytes:], &vk.ic[i])
	}
	return data
}

// Inputs returns the number of public inputs that Verify takes: ONE is not
// among them.
func (vk *VerifyingKey) Inputs() int { return len(vk.ic) - 1 }

// Insecure reports whether the key comes from DevelopmentTrapdoor.
func (vk *VerifyingKey) Insecure() bool { return vk.insecure }

var errSubgroup = errors.New("is outside the prime-order subgroup")

// A fixedPoint is one of a verifying key's first six points. One of g1 and g2 is set.
type fixedPoint struct {
	name string
	g1   *bls12381.G1Affine
	g2   *bls12381.G2Affine
}

// fixedPoints lists the points in file order.
func (vk *VerifyingKey) fixedPoints() []fixedPoint {
	return []fixedPoint{
		{name: "alpha_g1", g1: &vk.alpha1},
		{name: "beta_g1", g1: &vk.beta1},
		{name: "beta_g2", g2: &vk.beta2},
		{name: "gamma_g2", g2: &vk.gamma2},
		{name: "delta_g1", g1: &vk.delta1},
		{name: "delta_g2", g2: &vk.delta2},
	}
}

func (p fixedPoint) size() int {
	if p.g1 != nil {
		return G1Bytes
	}
	return G2Bytes
}

func (p fixedPoint) encode(dst []byte) {
	if p.g1 != nil {
		EncodeG1(dst, p.g1)
	} else {
		EncodeG2(dst, p.g2)
	}
}

func (p fixedPoint) decode(src []byte) (err error) {
	var inGroup func() bool
	if p.g1 != nil {
		err, inGroup = DecodeG1(p.g1, src), p.g1.IsInSubGroup
	} else {
		err, inGroup = DecodeG2(p.g2, src), p.g2.IsInSubGroup
	}
	if err == nil && !inGroup() {
		return errSubgroup
	}
	return err
}
