package device

import "github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

// Kernels mirror the launching functions of kiln_cuda.h. A zero Ptr leaves out
// an optional argument. A kernel that is given no Curve, Group or RootTable is BLS12381's, as are
// those that decode, encode, multiply a fixed base, differentiate or make a tensor pass.
type Kernels interface {
	ProbeField(curve Curve, field Field, results, pairs Ptr, count int)
	ProbeWide(curve Curve, tensor bool, results, operands Ptr, count int)
	ProbeDivstep(cases Ptr, count int)
	ProbeInverse(field Field, values Ptr, count int)
	ProbeWarp(results, values Ptr, count int)
	ProbeMatrices(product, factors Ptr)

	DecodePoints(Decoding)
	EncodePoints(group Group, points Ptr, count int)
	FixedBaseTable(group Group, table, bases Ptr, bits int)
	FixedBaseMultiply(group Group, dst, scalars Ptr, count int, table Ptr, bits int, scratch Ptr)

	FillTwiddles(twiddles RootTable, root Scalar)
	NTT(values Ptr, transform Transform)
	Differentiate(values Ptr, part Part, twiddles RootTable)
	Multiply(curve Curve, values, factors Ptr, count int)
	TensorPass(TensorPass)
	BitReverse(curve Curve, values Ptr, logSize int, scale Scalar)

	SparseProduct(curve Curve, values Ptr, logSize int, matrix SparseMatrix, scalars Ptr)
	Evaluate(values Ptr, reversal int, block Block, witness Witness)
	ProductRule(da, db Ptr, a, b Block, witness Witness)
	FoldRows(values Ptr, fold Fold, block Block, witness Witness)
	FoldedProductRule(da, db Ptr, fold Fold, a, b Block, witness Witness)

	GatherScalars(dst, src, selection Ptr, count int)
	MergeScalars(curve Curve, bundles Bundles, scalars, table Ptr, span int, scratch Ptr)
	MergePoints(group Group, bundles Bundles, points, table Ptr)

	LoadPool(pool, points Ptr, first, count, reversal int)
	StorePool(points, pool Ptr, count int)
	MultiplyInPool(pool Ptr, dst int, products Ptr, count int, coefficients Ptr)
	AddInPool(pool, totals Ptr, count int, entries Ptr)
	PointDFT(pass DFTPass)

	PrepareScalars(curve Curve, dst Ptr, scalars Scalars, bias [4]uint64)
	PrepareEisenstein(curve Curve, dst Digits, scalars Scalars, radix Radix)
	SortBatch(group Group, batch Batch, digits Digits, scratch Ptr) Sorted
	Accumulate(group Group, batch Batch, work Accumulation)
	Reduce(group Group, batch Batch, pieces, buckets, scratch Ptr)
	SumPlanes(group Group, batch Batch, planes, pieces, scratch Ptr)
	CopyPoints(group Group, dst, points Ptr, count, factor int, scratch Ptr)
	SubsetDigits(dst Ptr, subsets Subsets, bits int)
}

// A Field is one that ProbeField can exercise.
type Field int

// The fields.
const (
	Fr Field = iota
	Fp
	Fp2
)

// A Decoding describes the conversion of the points of a key file numbered from First.
type Decoding struct {
	Group              Group
	Encoded, Selection Ptr
	First, Count       int
	Members, Others    PointRange
	Identities         bool
	FirstBad           Ptr
}

// A PointRange is the memory for the points of ranks First to End.
type PointRange struct {
	Points     Ptr
	First, End int
}

// A RootTable is a table of roots of unity in two levels, and of the twists of 2^TwistBits nodes.
// cuda/src/ntt/twiddles.cuh defines those.
type RootTable struct {
	Curve                        Curve
	Table                        Ptr
	LowBits, HighBits, TwistBits int
}

// TwistsTogether is the number of nodes whose twists are interleaved.
const TwistsTogether = 16

// A Transform describes an NTT, or its levels for the index bits from FirstBit up.
type Transform struct {
	LogSize, FirstBit int
	Inverse, Coset    bool
	Twiddles          RootTable
	Factors           Ptr
}

// A TensorPass is nine levels of an NTT on the tensor cores.
type TensorPass struct {
	Values                          Ptr
	Kind                            TensorPassKind
	Inverse, ByExponents            bool
	FirstNode, LogNodes, LogColumns int
	Twiddles                        RootTable
	Scratch                         Ptr
}

// A TensorPassKind says how a pass's values lie, and whether its columns have factors.
type TensorPassKind int

// The kinds of tensor pass.
const (
	Strided TensorPassKind = iota
	Twisted
	Adjacent
)

// A Block is one matrix of a block of constraints (an r1cs.Block, not a CUDA block), with the block's instances.
type Block struct {
	RowStart, Terms, Instances, Imports, Coefficients Ptr
	Rows, InstanceCount, ImportCount                  int
	// With TruthTables, the matrix has only the OtherCount rows that OtherRows lists.
	TruthTables, OtherRows Ptr
	OtherCount             int
}

// A Witness is a kiln_witness.
type Witness struct {
	Wide, Bits, Window Ptr
	First, Count       int
}

// Bundles are lists of indexes whose scalars are equal, and a range of Count scalars.
type Bundles struct {
	Members, Ends, Order, Tallies   Ptr
	MostMembers, MostBundles, Count int
}

// A Tally counts the members of some bundles, and those bundles.
type Tally struct{ Members, Bundles uint32 }

// The limits of merging. A span needs SpanScratchBytes for each of its scalars.
const (
	LargestBundle    = 16
	ShortestSpan     = 16
	LongestSpan      = 1 << 21
	SpanScratchBytes = 12
)

// PoolPointBytes is the size of a Jacobian point of G1.
const PoolPointBytes = 144

// A DFTPass is a range of the items of one pass of a DFT of points.
type DFTPass struct {
	Points            Ptr
	Kind              DFTPassKind
	LogSize, LogBlock int
	First, Count      int
	Scalar            fr.Element
}

// A DFTPassKind says what a pass does.
type DFTPassKind int

// The kinds of pass.
const (
	Mirror DFTPassKind = iota
	Reverse
	Weigh
	Twiddle
	Butterfly
	Rotate
)

// Scalars describes the values A[i]*AScale + B[i]*BScale for i below Count, or
// for those i in Selection.
type Scalars struct {
	A, B, Selection Ptr
	Count           int
	AScale, BScale  Scalar
}

// Digits are prepared scalars. Eisenstein digits may take more than eight words, and the further ones are
// in Spill.
type Digits struct {
	Prepared, Spill Ptr
	SpillWords      int
}

// Sorted says where SortBatch left its results.
type Sorted struct {
	Entries, Begins, Order, Places, Diagonals Ptr
}

// An Accumulation is the memory of one call of Accumulate. A joined batch has Copies, and takes a
// call for each Share below its Windows. An affine batch has no Buckets, and cannot Resume.
type Accumulation struct {
	Points, Copies, Buckets, Scratch Ptr
	Resume                           bool
	Share                            int
	// Appended counts a joined batch's last points, which are not in Points but ahead of the Copies.
	Appended int
}

// Subsets describes one bitmap for each subset over the items of Selection, and the range of Selection's
// members to process.
type Subsets struct {
	Selection, Bitmaps   Ptr
	Subsets, StrideBytes int
	First, Count         int
	FirstWord, Words     int
}

// A SparseMatrix is a kiln_sparse_matrix.
type SparseMatrix struct {
	Words, Starts, Coefficients Ptr
	Rows, Which                 int
}
