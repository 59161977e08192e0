package gnark

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/backend/groth16"
	"github.com/consensys/gnark/constraint"
	blscs "github.com/consensys/gnark/constraint/bls12-381"
	bn254cs "github.com/consensys/gnark/constraint/bn254"

	"github.com/kilnzk/kiln/frontend"
)

// callerArgs are the system and keys that the caller passed. Provers with equal ones may share a name.
type callerArgs struct {
	ccs constraint.ConstraintSystem
	pk  groth16.ProvingKey
	vk  groth16.VerifyingKey
}

// A circuit is a constraint system and keys that fit it.
type circuit struct {
	callerArgs
	curve       curve
	system      *constraint.System
	commitments constraint.Groth16Commitments
	keys        *keyView

	// These are set by prepare.
	key      *frontend.Key
	compiled *compilation

	// These count the circuit's leases: those that are referenced, and all so far. leasesMu guards changes.
	leases, leasesEver atomic.Int64
}

func (c *circuit) setKeys(pk groth16.ProvingKey, vk groth16.VerifyingKey) (err error) {
	if c.keys, err = c.curve.viewKeys(pk, vk); err != nil {
		return err
	}
	c.pk, c.vk = c.keys.proving, c.keys.verifying
	return c.checkKeys(c.keys)
}

// prepare describes the key, and starts the compilation unless that has begun.
func (c *circuit) prepare() {
	if c.compiled == nil {
		c.compiled = startCompiling(c)
	}
	c.key = c.describe()
}

func isNil(value any) bool {
	v := reflect.ValueOf(value)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}

func (c *circuit) setSystem(ccs constraint.ConstraintSystem) error {
	c.ccs = ccs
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

// The key's queries. From queryKnowledge on, there is one for each commitment's proof of knowledge.
const (
	queryH = iota
	queryL
	queryA
	queryB
	queryKnowledge
)

// describe lays a witness out as the wires and the values that are committed to. The rows follow only if
// the system's matrices cannot be read.
func (c *circuit) describe() *frontend.Key {
	keys, wires, rows := c.keys, c.wires(), c.system.NbConstraints
	scalars := wires
	for _, info := range c.commitments {
		scalars += len(info.PrivateCommitted)
	}
	hasPoint := func(first int, omitted []bool) []uint64 {
		bitmap := make([]uint64, (scalars+63)/64)
		for i, isOmitted := range omitted {
			if !isOmitted {
				bitmap[(first+i)/64] |= 1 << ((first + i) % 64)
			}
		}
		return bitmap
	}
	key := &frontend.Key{
		KeySpec: frontend.KeySpec{
			Curve: keys.curve, LogDomain: bits.TrailingZeros64(keys.domain), H: frontend.ReversedCoefficients, Scalars: scalars, Rows: rows,
			Memory:   slices.Concat([][]byte{queryH: keys.z, queryL: keys.k, queryA: keys.a, queryB: keys.b2}, keys.knowledge),
			Matrices: c.matrices(), Bases: keys.bases,
			Queries: []frontend.Query{
				queryH: {Name: "h", Title: "H (gnark's G1.Z)"},
				queryL: {Name: "l", Title: "L (gnark's G1.K)", HasPoint: hasPoint(0, c.outsideK())},
				queryA: {Name: "a", Title: "A", HasPoint: hasPoint(0, keys.infinityA)},
				queryB: {Name: "b2", Title: "B in G2", HasPoint: hasPoint(0, keys.infinityB), G2: true},
			},
		},
		// gnark's solver allocates the wires with a flag each, and a, b and c at a power of two.
		HeapBytes: wires*(scalarBytes+1) + 3*int(ecc.NextPowerOfTwo(uint64(rows)))*scalarBytes,
		Data:      c, Form: "gnark",
	}
	if !sharesState(c.system) {
		key.Serial = c.compiled.keepsFewCoresBusy
	}
	first := wires
	for _, info := range c.commitments {
		covered := make([]bool, len(info.PrivateCommitted))
		key.Queries = append(key.Queries, frontend.Query{Name: "pok", Title: "a commitment's BasisExpSigma", HasPoint: hasPoint(first, covered)})
		first += len(covered)
	}
	return key
}

// matrices views the system's calldata, or returns nil if some constraint has another blueprint than gnark's usual one.
func (c *circuit) matrices() *frontend.Matrices {
	starts := make([]uint64, 0, c.system.NbConstraints)
	for _, instruction := range c.system.Instructions {
		if _, ok := c.system.Blueprints[instruction.BlueprintID].(*constraint.BlueprintGenericR1C); ok {
			starts = append(starts, instruction.StartCallData+1) // after its length
		}
	}
	if len(starts) != c.system.NbConstraints {
		return nil
	}
	return &frontend.Matrices{Words: c.system.CallData, Starts: starts, Coefficients: c.curve.coefficients()}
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
