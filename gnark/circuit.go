package gnark

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/bits"
	"reflect"
	"slices"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/backend/groth16"
	"github.com/consensys/gnark/constraint"
	blscs "github.com/consensys/gnark/constraint/bls12-381"
	bn254cs "github.com/consensys/gnark/constraint/bn254"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/scheme"
	"github.com/kilnzk/kiln/internal/backend/solved"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
)

// given is what the caller handed over. Provers that were given the same may share a name.
type given struct {
	ccs constraint.ConstraintSystem
	pk  groth16.ProvingKey
	vk  groth16.VerifyingKey
}

// A circuit is a constraint system and keys that fit it. It is a scheme.Key.
type circuit struct {
	given
	curve       curve
	system      *constraint.System
	commitments constraint.Groth16Commitments
	bases       [][]byte // of each commitment
	points      solved.Key
}

func newCircuit(ccs constraint.ConstraintSystem, pk groth16.ProvingKey, vk groth16.VerifyingKey) (*circuit, error) {
	c := &circuit{given: given{ccs, pk, vk}}
	if err := c.readSystem(); err != nil {
		return nil, fmt.Errorf("%w: %w", engine.ErrBadInput, err)
	}
	keys, err := c.curve.viewKeys(pk, vk)
	if err == nil {
		err = c.checkKeys(keys)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", engine.ErrBadKey, err)
	}
	c.bases, c.points = keys.bases, c.describe(keys)
	return c, nil
}

func isNil(value any) bool {
	v := reflect.ValueOf(value)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}

func (c *circuit) readSystem() error {
	if isNil(c.ccs) {
		return errors.New("the constraint system is nil")
	}
	switch ccs := c.ccs.(type) {
	case *bn254cs.R1CS:
		c.curve, c.system = bn254Curve{ccs}, &ccs.System
	case *blscs.R1CS:
		c.curve, c.system = blsCurve{ccs}, &ccs.System
	case interface{ CurveID() ecc.ID }:
		return fmt.Errorf("%w: the constraint system is for %v; compile it for BN254 or BLS12-381, or prove it with gnark", errors.ErrUnsupported, ccs.CurveID())
	default:
		return fmt.Errorf("%w: the constraint system is a %T; pass what frontend.Compile returned", errors.ErrUnsupported, ccs)
	}
	if c.system.Type == constraint.SystemSparseR1CS {
		return fmt.Errorf("%w: the constraint system is PLONK's, and kiln proves Groth16; compile it with r1cs.NewBuilder", errors.ErrUnsupported)
	}
	if c.system.Type != constraint.SystemR1CS || len(c.system.Public) == 0 {
		return errors.New("the constraint system is empty; compile or read it first")
	}
	c.commitments, _ = c.system.CommitmentInfo.(constraint.Groth16Commitments)
	return nil
}

func (c *circuit) wires() int {
	return len(c.system.Public) + len(c.system.Secret) + c.system.NbInternalVariables
}

func (c *circuit) describe(keys *keyView) solved.Key {
	var knowledge []byte
	if len(keys.knowledge) == 1 {
		knowledge = keys.knowledge[0]
	} else {
		knowledge = slices.Concat(keys.knowledge...)
	}
	return solved.Key{
		Name: "the proving key", Curve: keys.curve,
		Rows: c.system.NbConstraints, Wires: c.wires(), LogDomain: bits.TrailingZeros64(keys.domain), Root: keys.root,
		H: keys.z, ReversedH: true, Knowledge: knowledge,
		L:  solved.Query{Points: keys.k, Wires: density(c.outsideK())},
		A:  solved.Query{Points: keys.a, Wires: density(keys.infinityA)},
		B2: solved.Query{Points: keys.b2, Wires: density(keys.infinityB)},
	}
}

// outsideK marks the wires that G1.K leaves out: the public ones, and those that a commitment
// covers or yields.
func (c *circuit) outsideK() []bool {
	marks := make([]bool, c.wires())
	for wire := range c.system.Public {
		marks[wire] = true
	}
	for _, commitment := range c.commitments {
		marks[commitment.CommitmentIndex] = true
		for _, wire := range commitment.PrivateCommitted {
			marks[wire] = true
		}
	}
	return marks
}

// density returns the wires that are not omitted.
func density(omitted []bool) r1cs.Bitmap {
	wires := make(r1cs.Bitmap, (len(omitted)+63)/64)
	for wire, isOmitted := range omitted {
		if !isOmitted {
			wires[wire/64] |= 1 << (wire % 64)
		}
	}
	return wires
}

// Info implements scheme.Key.
func (c *circuit) Info() scheme.KeyInfo {
	// gnark's solver allocates the wires with a flag each, and a, b and c at a power of two.
	heap := c.wires()*(device.ScalarBytes+1) + 3*int(ecc.NextPowerOfTwo(uint64(c.points.Rows)))*device.ScalarBytes
	return scheme.KeyInfo{
		WitnessBytes: c.points.WitnessBytes(), HeapBytes: heap, Serial: !sharesState(c.system),
		Small: c.points.LogDomain <= scheme.SmallLogDomain, Form: "gnark",
	}
}

// Plan implements scheme.Key.
func (c *circuit) Plan(dev backend.Device, request backend.KeyRequest) (backend.Placement, error) {
	request.Solved = &c.points
	return dev.PlanKey(request)
}

// Load implements scheme.Key.
func (c *circuit) Load(ctx context.Context, dev backend.Device, request backend.KeyRequest) (backend.Key, error) {
	request.Solved = &c.points
	return dev.LoadKey(ctx, request)
}

func (c *circuit) decodeProof(encoded []byte) (groth16.Proof, error) {
	proof := groth16.NewProof(c.pk.CurveID())
	if _, err := proof.ReadFrom(bytes.NewReader(encoded)); err != nil {
		return nil, err
	}
	return proof, nil
}
