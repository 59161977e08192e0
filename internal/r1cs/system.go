// Package r1cs holds the compiled form of a constraint system and the compact form of
// its witness. Package synth produces both; the backends consume them.
//
// A private (aux) variable is wide if the witness stores it as a field element, and a
// bit variable if the witness stores it as one bit.
package r1cs

import (
	"math/bits"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
)

// A System is a rank-1 constraint system stored as blocks and their instances.
// It is immutable once built and safe for concurrent use.
type System struct {
	Blocks []Block
	// Instances tile the rows, the aux variables and the inputs after ONE, in
	// order and without gaps. The last one holds the rows that Groth16 appends,
	// one for each input, so a consumer needs no special case for them.
	Instances []Instance
	// Coefficients holds every distinct coefficient. None is zero, and the first
	// is one.
	Coefficients []fr.Element

	Rows    int // constraints, the appended ones included
	Inputs  int // public inputs, ONE included
	Aux     int // private variables
	WideAux int // private variables that are stored as field elements

	// IsWide, InA and InB have one bit for each aux variable. InA and InB are
	// the densities: whether the variable has a non-zero coefficient in that
	// matrix. InputInB has one bit for each input; every input is dense in A.
	IsWide, InA, InB, InputInB Bitmap

	// Scopes names runs of rows, in order.
	Scopes []Scope
	// Repeats has an entry for each outermost repetition in the circuit's definition: where each
	// iteration starts, and then where the last one ends. With it, the iterations of a witness can be
	// filled in any order.
	Repeats [][]Position
}

// A Position counts what a system holds before some point.
type Position struct {
	Row   int
	Input int // ONE included
	Aux   int
	Wide  int // wide aux variables
}

// LogDomain returns the log2 of the smallest power of two that holds the rows.
func (s *System) LogDomain() int { return bits.Len(uint(s.Rows - 1)) }

// A Block is a run of constraints and the variables that it allocates.
type Block struct {
	Matrices [3]Matrix // indexed by A, B and C
	Rows     int
	Inputs   int
	Aux      int
	// WideAux lists, ascending, the offsets among the block's aux variables of
	// those stored as field elements. The others are bits.
	WideAux []uint32
}

// The matrices of a system: each row states (A·w)(B·w) = C·w.
const (
	A = iota
	B
	C
)

// A Matrix is in compressed sparse row form: row i is
// Terms[RowStart[i]:RowStart[i+1]]. No variable appears twice in a row.
type Matrix struct {
	RowStart []uint32
	Terms    []Term
}

// A Term is a variable times System.Coefficients[Coefficient]. The CUDA kernels
// read this layout.
type Term struct {
	Ref         Ref
	Coefficient uint32
}

// An Instance places a block in the system.
type Instance struct {
	Block      int
	FirstRow   int
	FirstInput int // index of its first input, which is the same in Witness.Wide
	FirstAux   int // index of its first aux variable
	FirstWide  int // index in Witness.Wide of its first wide aux variable
	// Imports binds the block's Import references to variables allocated
	// earlier. Each is absolute: an Input or a Wide with its index in
	// Witness.Wide, or a Bit with its aux index. Every instance of a block has
	// the same number of them.
	Imports []Ref
}

// A Ref names a variable: its kind in the top two bits, an index in the rest.
type Ref uint32

// The kinds of Ref. Within a block, an index counts from the named field.
const (
	Bit    Ref = 0 << 30 // from Instance.FirstAux
	Wide   Ref = 1 << 30 // from Instance.FirstWide
	Input  Ref = 2 << 30 // from Instance.FirstInput
	Import Ref = 3 << 30 // into Instance.Imports

	// One is the constant input, which every block may use without importing it.
	One Ref = 1<<32 - 1
)

// Kind returns Bit, Wide, Input or Import. Test for One first.
func (r Ref) Kind() Ref { return r & Import }

// Index returns the reference without its kind.
func (r Ref) Index() int { return int(r &^ Import) }

// A Bitmap holds bit i at position i%64 of word i/64. Unused bits are zero.
type Bitmap []uint64

// NewBitmap returns n zero bits.
func NewBitmap(n int) Bitmap { return make(Bitmap, (n+63)/64) }

// Get reports whether bit i is set.
func (b Bitmap) Get(i int) bool { return b[i/64]>>(i%64)&1 == 1 }

// Set sets bit i.
func (b Bitmap) Set(i int) { b[i/64] |= 1 << (i % 64) }

// Count returns the number of set bits.
func (b Bitmap) Count() int {
	n := 0
	for _, word := range b {
		n += bits.OnesCount64(word)
	}
	return n
}
