package gnark

import (
	"bytes"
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
	"github.com/kilnzk/kiln/frontend"
)

// given is what the caller handed over. Provers that were given the same may share a name.
type given struct {
	ccs constraint.ConstraintSystem
	pk  groth16.ProvingKey
	vk  groth16.VerifyingKey
}

// A circuit is a constraint system and keys that fit it.
type circuit struct {
	given
	curve       curve
	system      *constraint.System
	commitments constraint.Groth16Commitments
	bases       [][]byte // of each commitment
	key         *frontend.Key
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
	c.bases, c.key = keys.bases, c.describe(keys)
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

// The key's queries. The last has the bases of the proofs of knowledge of all commitments, end to end.
const (
	queryH = iota
	queryL
	queryA
	queryB
	queryKnowledge
)

// describe lays a witness out as the wires, the values that are committed to, and the rows.
func (c *circuit) describe(keys *keyView) *frontend.Key {
	var knowledge []byte
	if len(keys.knowledge) == 1 {
		knowledge = keys.knowledge[0]
	} else {
		knowledge = slices.Concat(keys.knowledge...)
	}
	wires, rows := c.wires(), c.system.NbConstraints
	scalars := wires + len(knowledge)/keys.g1Bytes
	hasPoint := func(first int, omitted []bool) []uint64 {
		bitmap := make([]uint64, (scalars+63)/64)
		for i, isOmitted := range omitted {
			if !isOmitted {
				bitmap[(first+i)/64] |= 1 << ((first + i) % 64)
			}
		}
		return bitmap
	}
	return &frontend.Key{
		KeySpec: frontend.KeySpec{
			Curve: keys.curve, LogDomain: bits.TrailingZeros64(keys.domain), H: frontend.ReversedCoefficients, Scalars: scalars, Rows: rows,
			Memory: [][]byte{queryH: keys.z, queryL: keys.k, queryA: keys.a, queryB: keys.b2, queryKnowledge: knowledge},
			Queries: []frontend.Query{
				queryH:         {Name: "h", Title: "H (gnark's G1.Z)"},
				queryL:         {Name: "l", Title: "L (gnark's G1.K)", HasPoint: hasPoint(0, c.outsideK())},
				queryA:         {Name: "a", Title: "A", HasPoint: hasPoint(0, keys.infinityA)},
				queryB:         {Name: "b2", Title: "B in G2", HasPoint: hasPoint(0, keys.infinityB), G2: true},
				queryKnowledge: {Name: "pok", Title: "the commitment keys", HasPoint: hasPoint(wires, make([]bool, scalars-wires))},
			},
		},
		// gnark's solver allocates the wires with a flag each, and a, b and c at a power of two.
		HeapBytes: wires*(scalarBytes+1) + 3*int(ecc.NextPowerOfTwo(uint64(rows)))*scalarBytes,
		Serial:    !sharesState(c.system), Form: "gnark",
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

func (c *circuit) decodeProof(encoded []byte) (groth16.Proof, error) {
	proof := groth16.NewProof(c.pk.CurveID())
	if _, err := proof.ReadFrom(bytes.NewReader(encoded)); err != nil {
		return nil, err
	}
	return proof, nil
}
