// Package snark holds the constant-size part of Groth16: verifying keys and
// proofs in bellperson's formats, proof assembly, and verification.
package snark

import (
	"bytes"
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
		if rest, err = p.decode(rest); err != nil {
			return nil, fmt.Errorf("the verifying key's %s %w", p.name, err)
		}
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
	var data bytes.Buffer
	encoder := bls12381.NewEncoder(&data, bls12381.RawEncoding()) // its form of a slice is the file's
	for _, p := range vk.fixedPoints() {
		_ = encoder.Encode(p.point) // a buffer takes everything
	}
	_ = encoder.Encode(vk.ic)
	return data.Bytes()
}

// Inputs returns the number of public inputs that Verify takes: ONE is not
// among them.
func (vk *VerifyingKey) Inputs() int { return len(vk.ic) - 1 }

// Insecure reports whether the key comes from DevelopmentTrapdoor.
func (vk *VerifyingKey) Insecure() bool { return vk.insecure }

var errSubgroup = errors.New("is outside the prime-order subgroup")

// A fixedPoint is one of a verifying key's first six points, a *G1Affine or a *G2Affine.
type fixedPoint struct {
	name  string
	point interface{ IsInSubGroup() bool }
}

// fixedPoints lists the points in file order.
func (vk *VerifyingKey) fixedPoints() []fixedPoint {
	return []fixedPoint{
		{"alpha_g1", &vk.alpha1},
		{"beta_g1", &vk.beta1},
		{"beta_g2", &vk.beta2},
		{"gamma_g2", &vk.gamma2},
		{"delta_g1", &vk.delta1},
		{"delta_g2", &vk.delta2},
	}
}

// decode reads the point from the start of src, and returns the rest.
func (p fixedPoint) decode(src []byte) (rest []byte, err error) {
	switch point := p.point.(type) {
	case *bls12381.G1Affine:
		rest, err = src[G1Bytes:], DecodeG1(point, src)
	case *bls12381.G2Affine:
		rest, err = src[G2Bytes:], DecodeG2(point, src)
	}
	if err == nil && !p.point.IsInSubGroup() {
		err = errSubgroup
	}
	return rest, err
}
