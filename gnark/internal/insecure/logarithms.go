package insecure

import (
	"math/big"
	"math/bits"
	"slices"

	"github.com/consensys/gnark/constraint"
)

type element[E any] interface {
	*E
	Add(x, y *E) *E
	Sub(x, y *E) *E
	Mul(x, y *E) *E
	Div(x, y *E) *E
	Exp(x E, k *big.Int) *E
	SetUint64(v uint64) *E
	SetBytes(e []byte) *E
	IsZero() bool
}

// logarithms are the discrete logarithms of a key's points, to the groups' generators.
type logarithms[E any] struct {
	alphaBeta    []E
	a, b         []E // the wires' polynomials at τ, but for those that are zero
	zeroA, zeroB []bool
	z            []E // τ^i (τ^n - 1), in bit-reversed order
	// βa + αb + c of each wire is in one of these three.
	public, private []E
	committed       [][]E

	hashed [][]int // the verifying key's PublicAndCommitmentCommitted
}

func newLogarithms[E any, P element[E]](system *constraint.System, coefficients []E, root E, n uint64, invert func([]E) []E) *logarithms[E] {
	var tau, alpha, beta, vanishing E
	P(&tau).SetBytes([]byte("an insecure key has this for its tau"))
	P(&alpha).SetBytes([]byte("an insecure key has this for its alpha"))
	P(&beta).SetBytes([]byte("an insecure key has this for its beta"))
	P(&vanishing).Sub(P(&vanishing).Exp(tau, new(big.Int).SetUint64(n)), P(new(E)).SetUint64(1))

	s := &logarithms[E]{alphaBeta: []E{alpha, beta}, z: make([]E, n)}
	for i, power := uint64(0), vanishing; i < n; i++ {
		s.z[bits.Reverse64(i)>>(64-bits.TrailingZeros64(n))] = power
		P(&power).Mul(&power, &tau)
	}
	s.z = s.z[:n-1]

	// Row i's Lagrange polynomial at τ is (τ^n - 1)/n · 1/(τ/root^i - 1).
	var one, scale, step E
	P(&one).SetUint64(1)
	P(&scale).Div(&vanishing, P(new(E)).SetUint64(n))
	P(&step).Div(&one, &root)
	lagrange := make([]E, system.NbConstraints)
	for i, x := 0, tau; i < len(lagrange); i++ {
		P(&lagrange[i]).Sub(&x, &one)
		P(&x).Mul(&x, &step)
	}
	lagrange = invert(lagrange)
	for i := range lagrange {
		P(&lagrange[i]).Mul(&lagrange[i], &scale)
	}

	a, b, c := evaluate[E, P](system, coefficients, lagrange)
	var term E
	for wire := range c {
		P(&c[wire]).Add(&c[wire], P(&term).Mul(&a[wire], &beta))
		P(&c[wire]).Add(&c[wire], P(&term).Mul(&b[wire], &alpha))
	}
	s.distribute(system, c)
	s.a, s.zeroA = dropZeros[E, P](a)
	s.b, s.zeroB = dropZeros[E, P](b)
	return s
}

// evaluate returns each wire's three polynomials at τ.
func evaluate[E any, P element[E]](system *constraint.System, coefficients, lagrange []E) (a, b, c []E) {
	wires := len(system.Public) + len(system.Secret) + system.NbInternalVariables
	a, b, c = make([]E, wires), make([]E, wires), make([]E, wires)
	var product E
	add := func(sums []E, terms constraint.LinearExpression, weight *E) {
		for _, t := range terms {
			P(&sums[t.VID]).Add(&sums[t.VID], P(&product).Mul(&coefficients[t.CID], weight))
		}
	}
	rows := system.GetR1CIterator()
	for i := range lagrange {
		row := rows.Next()
		add(a, row.L, &lagrange[i])
		add(b, row.R, &lagrange[i])
		add(c, row.O, &lagrange[i])
	}
	return a, b, c
}

// distribute gives each wire's value to the verifier, to a commitment or else to the prover.
func (s *logarithms[E]) distribute(system *constraint.System, values []E) {
	commitments, public := system.CommitmentInfo.(constraint.Groth16Commitments), len(system.Public)
	s.hashed = commitments.GetPublicAndCommitmentCommitted(commitments.CommitmentIndexes(), public)
	s.public = slices.Clone(values[:public])
	given := make([]bool, len(values))
	for _, commitment := range commitments {
		s.public, given[commitment.CommitmentIndex] = append(s.public, values[commitment.CommitmentIndex]), true
		basis := make([]E, len(commitment.PrivateCommitted))
		for i, wire := range commitment.PrivateCommitted {
			basis[i], given[wire] = values[wire], true
		}
		s.committed = append(s.committed, basis)
	}
	s.private = values[:0]
	for wire := public; wire < len(values); wire++ {
		if !given[wire] {
			s.private = append(s.private, values[wire])
		}
	}
}

// dropZeros works in place.
func dropZeros[E any, P element[E]](values []E) (kept []E, zero []bool) {
	kept, zero = values[:0], make([]bool, len(values))
	for i := range values {
		if zero[i] = P(&values[i]).IsZero(); !zero[i] {
			kept = append(kept, values[i])
		}
	}
	return kept, zero
}
