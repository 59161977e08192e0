package device

// MaxLogSize bounds transforms and MSMs, whose indexes share 32 bits with flags.
const MaxLogSize = 28

// An MSMPlanner chooses Pippenger windows for one card. Package msm implements it.
type MSMPlanner interface {
	// Plan returns the cheapest plan whose scratch fits the given bytes, or an error
	// that wraps ErrOutOfMemory.
	Plan(problem MSMProblem, scratchBytes int) (MSMPlan, error)
	// PlanMerging is Plan for the scalars of a circuit's witnesses, in which values may repeat. It
	// adds the points of equal scalars first, for as long as that pays. Its jobs have no Scalars.B,
	// and their Prepared is not Scalars.A.
	PlanMerging(problem MSMProblem, scratchBytes int) (MSMPlan, error)
	// PlanCopies returns the cheapest plan that uses precomputed multiples, or copies, of a problem's
	// resident points. Those and its scratch fit the given bytes. It returns nil if no such plan is
	// clearly cheaper than `plain`. The plan also sums so many appended points, which lie elsewhere.
	PlanCopies(problem MSMProblem, appended int, plain MSMPlan, bytes int) (CopiedPlan, error)
	// PlanSubsets plans the plain sums of some subsets of a problem's points, in one pass over them. The
	// problem must have a Chunk. A window takes up to perWindow subsets, at most MaxSubsets, and has a bucket
	// for each choice among those.
	PlanSubsets(problem MSMProblem, subsets, perWindow int) (SubsetPlan, error)
}

// An MSMProblem is an MSM to plan.
type MSMProblem struct {
	Group Group
	Count int
	// Chunk is zero if the points are resident; batches then use the same buckets one after another.
	// Otherwise points are visited once, this many at a time, so the buckets of all windows exist together.
	Chunk int
	// ZeroShare is the share of the scalars that is expected to be zero. Only the speed depends on it.
	ZeroShare float64
	// Bits, if not zero, is the length that the longest scalar is expected to have. Only the speed depends on it.
	Bits int
	// Uniform says that most scalars are of full length and few are short, zeros aside, which lets a plan
	// take Eisenstein digits. Those are fewer for a long scalar, but a short one has twice as many, and
	// they fall into few buckets. Only the speed depends on it.
	Uniform bool
}

// An MSMPlan is a choice of windows for a problem.
type MSMPlan interface {
	// ScratchBytes is the device memory that the plan needs, scalars and points aside.
	ScratchBytes() int
	// Steps begins with the one step that reads the job's scalars.
	Steps(job *MSMJob) []Step
}

// A CopiedPlan also reads precomputed multiples of the points, which let several windows share their
// buckets. Its jobs have Copies. With appended points they have Appended too, no Scalars.B, and a
// Scalars.A that is their Prepared and has the PreparedBytes of both counts.
type CopiedPlan interface {
	MSMPlan
	CopyBytes() int
	// CopySteps fill the copies, which include the appended points. They use the plan's scratch, and each
	// is short.
	CopySteps(stream Stream, points, appended, copies, scratch Ptr) []Step
}

// PreparedBytes returns the size of count prepared scalars.
func PreparedBytes(count int) int { return (count + 31) / 32 * 32 * ScalarBytes }

// An MSMJob is the memory and the streams on which a plan runs.
type MSMJob struct {
	Name   string // of its spans
	Stream Stream
	Trace  *Trace
	// Points has them all if the problem has no Chunk, and otherwise Feed brings them.
	Points Ptr
	Feed   Feed
	// Copies are those of a CopiedPlan, and Appended has the scalars of its appended points.
	Copies   Ptr
	Appended Scalars
	// Disposable says that the job may overwrite the chunks that Feed brings.
	Disposable bool
	// Skip leaves out the first points. It must be a whole number of chunks: the total of Step.Points
	// over this plan's first steps.
	Skip    int
	Scalars Scalars
	// Prepared has PreparedBytes, and may be Scalars.A if that has no selection.
	// Scratch has the plan's ScratchBytes, and may be Scalars.B.
	Prepared, Scratch Ptr
	// Sum receives the result, on top of what it holds.
	Sum *Sum
}

// A Feed returns the address of a chunk of points once that is on the card. It is called as a Step's
// Await, for each chunk in turn, so it may reuse the memory of the chunk before last.
type Feed func(first, count int, interrupt func() error) (Ptr, error)

// MaxSubsets is the most that one window sums.
const MaxSubsets = 20

// A SubsetPlan sums subsets of points as Pippenger windows.
type SubsetPlan interface {
	ScratchBytes() int
	Steps(job *SubsetJob) []Step
}

// A SubsetJob is the memory and the stream on which a SubsetPlan runs.
type SubsetJob struct {
	Name    string // of its spans
	Stream  Stream
	Trace   *Trace
	Feed    Feed
	Skip    int // as an MSMJob's
	Scratch Ptr
	// Subsets describes a range of the points, and may enqueue the upload of their bitmaps. Like Feed, it may
	// reuse the memory of the chunk before last.
	Subsets func(first, count int) Subsets
	// Sums receive the result of each subset, on top of what they hold.
	Sums []Sum
}

// An NTTPlanner lays out the tables of one card's transforms. Package ntt implements it.
type NTTPlanner interface {
	// TableBytes returns the device memory that Tabulate fills.
	TableBytes(curve Curve, logSize int) int
	// Tabulate enqueues the making of tables for sizes up to 2^logSize, which is within
	// the curve's MaxLogTransform.
	Tabulate(stream Stream, curve Curve, memory Ptr, logSize int) Transforms
}

// Transforms enqueue NTTs of 2^logSize values, in place. With coset, the points are the
// roots of x^n + 1, not of x^n - 1. They may write to their tables' memory, so they serve
// one stream at a time.
type Transforms interface {
	// Forward takes coefficients to values in bit-reversed order.
	Forward(stream Stream, values Ptr, logSize int, coset bool)
	// Inverse takes those back to n times the coefficients. It first multiplies the
	// values by factors, unless that is zero.
	Inverse(stream Stream, values Ptr, logSize int, coset bool, factors Ptr)
	// Differentiate replaces the values of P on the domain, in natural order, by those
	// of n x P'(x). Only BLS12381 has it.
	Differentiate(stream Stream, values Ptr, logSize int)
	// DifferentiatePart replaces a part of those values by its share of the result; see Part.Folds.
	// A vector of over 2^18 values must have parts of at least that size.
	DifferentiatePart(stream Stream, values Ptr, part Part)
}
