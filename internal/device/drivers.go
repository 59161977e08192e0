package device

import (
	"math/big"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
)

// MaxLogSize bounds transforms and MSMs, whose indexes share 32 bits with flags.
const MaxLogSize = 28

// An MSMPlanner chooses Pippenger windows for one card. Package msm implements it.
type MSMPlanner interface {
	// Plan returns the cheapest plan whose scratch fits the given bytes, or an error
	// that wraps ErrOutOfMemory.
	Plan(problem MSMProblem, scratchBytes int) (MSMPlan, error)
}

// An MSMProblem is an MSM to plan.
type MSMProblem struct {
	Group Group
	Count int
	// Chunk is zero if the points are resident; batches then take turns in the same
	// buckets. Otherwise points are visited once, this many at a time, so the
	// buckets of all windows exist together.
	Chunk int
}

// An MSMPlan is a choice of windows for a problem.
type MSMPlan interface {
	// ScratchBytes is the device memory that the plan needs, scalars and points aside.
	ScratchBytes() int
	Steps(job *MSMJob) []Step
}

// PreparedBytes returns the size of count prepared scalars.
func PreparedBytes(count int) int { return (count + 31) / 32 * 32 * fr.Bytes }

// An MSMJob is the memory and the streams on which a plan runs.
type MSMJob struct {
	Name   string // of its spans
	Stream Stream
	Trace  *Trace
	Ring   *Ring
	// Points has a resident part that is whole chunks, or everything.
	Points  *Points
	Scalars Scalars
	// Prepared has PreparedBytes, and may be Scalars.A if that has no selection.
	// Scratch has the plan's ScratchBytes, and may be Scalars.B.
	Prepared, Scratch Ptr
	// Sum receives the result, on top of what it holds.
	Sum *Sum
}

// An NTTPlanner lays out the tables of one card's transforms. Package ntt implements it.
type NTTPlanner interface {
	// TableBytes returns the device memory that Tabulate fills.
	TableBytes(logSize int) int
	// Tabulate enqueues the making of tables for sizes up to 2^logSize.
	Tabulate(stream Stream, memory Ptr, logSize int) Transforms
}

// Transforms enqueue NTTs of 2^logSize values, in place. With coset, the points are the
// roots of x^n + 1, not of x^n - 1.
type Transforms interface {
	// Forward takes coefficients to values in bit-reversed order.
	Forward(stream Stream, values Ptr, logSize int, coset bool)
	// Inverse takes those back to n times the coefficients. It first multiplies the
	// values by factors, unless that is zero.
	Inverse(stream Stream, values Ptr, logSize int, coset bool, factors Ptr)
	// Differentiate replaces the values of P on the domain, in natural order, by those
	// of n x P'(x).
	Differentiate(stream Stream, values Ptr, logSize int)
}

// RootOfUnity returns 7^((r-1)/2^logOrder), the root that Filecoin's keys assume.
func RootOfUnity(logOrder int) fr.Element {
	root := fr.NewElement(7)
	return *root.Exp(root, new(big.Int).Rsh(fr.Modulus(), uint(logOrder)))
}
