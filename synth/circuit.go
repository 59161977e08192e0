package synth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/r1cs"
)

// A Circuit is a compiled [Definition], made by [Compile]. It is immutable and safe
// for concurrent use.
type Circuit r1cs.Handle

// A Witness holds a value for every variable of a circuit. [Circuit.Assign] makes it.
type Witness r1cs.WitnessHandle

// Compile records the constraints of a definition. The values that it supplies are
// ignored, so they may all be zero.
func Compile(define Definition) (*Circuit, error) {
	b := &Builder{rec: newRecorder()}
	var system *r1cs.System
	err := catch(func() {
		define(b)
		system = b.rec.finish()
	})
	if err != nil {
		return nil, err
	}
	return (*Circuit)(r1cs.NewHandle(system)), nil
}

func (c *Circuit) system() *r1cs.System { return (*r1cs.Handle)(c).System() }

// Stats are the dimensions of a circuit.
type Stats struct {
	Constraints int // with the one that Groth16 appends for each input
	Inputs      int // with the constant one
	Aux         int // private variables
	// AAuxDensity and BAuxDensity count the private variables that occur in the
	// first and in the second factor of some constraint.
	AAuxDensity, BAuxDensity int
}

// Stats returns the circuit's dimensions.
func (c *Circuit) Stats() Stats {
	s := c.system()
	return Stats{Constraints: s.Rows, Inputs: s.Inputs, Aux: s.Aux, AAuxDensity: s.InA.Count(), BAuxDensity: s.InB.Count()}
}

// Digest returns a hex SHA-256 of every variable, constraint and coefficient.
// Circuits with one digest can share a key. Scopes and the use of
// [Builder.Repeat] do not change it.
func (c *Circuit) Digest(ctx context.Context) (string, error) { return c.system().Digest(ctx) }

// WitnessBytes returns the size of a witness.
func (c *Circuit) WitnessBytes() int { return c.system().WitnessBytes() }

// AssignOptions steer [Circuit.Assign]. The zero value works.
type AssignOptions struct {
	// Buffer, if not nil, becomes the witness's memory. It must hold
	// [Circuit.WitnessBytes] and be aligned to 8 bytes. It need not be cleared.
	Buffer []byte
	// Parallelism is the most goroutines that work at once. Zero means GOMAXPROCS.
	Parallelism int
}

// Assign computes a witness from a definition that makes the same calls as the one
// that was compiled. It does not check the constraints; [Circuit.Check] does.
func (c *Circuit) Assign(ctx context.Context, define Definition, opts AssignOptions) (*Witness, error) {
	system := c.system()
	buffer, size := opts.Buffer, system.WitnessBytes()
	switch {
	case opts.Parallelism < 0:
		return nil, fmt.Errorf("synth: Parallelism is %d; use 0 for every core", opts.Parallelism)
	case buffer == nil:
		buffer = make([]byte, size)
	case len(buffer) < size:
		return nil, fmt.Errorf("synth: the buffer has %d bytes, but the witness needs %d", len(buffer), size)
	case uintptr(unsafe.Pointer(&buffer[0]))%8 != 0:
		return nil, errors.New("synth: the buffer is not aligned to 8 bytes")
	}
	workers := cmp.Or(opts.Parallelism, runtime.GOMAXPROCS(0))
	witness := system.WitnessIn(buffer)
	if err := fill(ctx, system, witness, workers, define); err != nil {
		return nil, err
	}
	return (*Witness)(r1cs.NewWitnessHandle(system, witness)), nil
}

// An UnsatisfiedError names the first constraint that a witness breaks.
type UnsatisfiedError struct {
	Constraint int // its index in the circuit
	// Scope is the path of the scopes around it, such as "challenge[3]/poseidon".
	// Scopes with the same name and parent are numbered from zero.
	Scope  string
	Offset int // its index in the innermost scope
}

func (e *UnsatisfiedError) Error() string {
	if e.Scope == "" {
		return fmt.Sprintf("constraint %d is not satisfied", e.Constraint)
	}
	return fmt.Sprintf("constraint %d is not satisfied (number %d in %s)", e.Constraint, e.Offset, e.Scope)
}

// Check evaluates every constraint, and returns an [*UnsatisfiedError] if w breaks one.
func (c *Circuit) Check(ctx context.Context, w *Witness) error {
	system := c.system()
	row, err := system.FirstUnsatisfied(ctx, (*r1cs.WitnessHandle)(w).Witness())
	if err != nil || row == system.Rows {
		return err
	}
	scope, offset := system.Locate(row)
	return &UnsatisfiedError{Constraint: row, Scope: scope, Offset: offset}
}

// PublicInputs returns a copy of the inputs, without the constant one, as a
// verifier takes them.
func (w *Witness) PublicInputs() []fr.Element {
	handle := (*r1cs.WitnessHandle)(w)
	return slices.Clone(handle.Witness().Wide[1:handle.System().Inputs])
}
