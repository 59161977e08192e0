package tape

import (
	"math/big"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/consensys/gnark-crypto/ecc"
	blsfr "github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	bn254fr "github.com/consensys/gnark-crypto/ecc/bn254/fr"
	"github.com/consensys/gnark/backend/witness"
	"github.com/consensys/gnark/constraint"
	blscs "github.com/consensys/gnark/constraint/bls12-381"
	bn254cs "github.com/consensys/gnark/constraint/bn254"
	"github.com/consensys/gnark/constraint/solver"
	"github.com/consensys/gnark/frontend/cs"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/gnark/internal/samples"
)

func onBothCurves(t *testing.T, test func(*testing.T, ecc.ID)) {
	for _, curve := range []ecc.ID{ecc.BLS12_381, ecc.BN254} {
		t.Run(curve.String(), func(t *testing.T) { test(t, curve) })
	}
}

// full reports whether to run the cases that take minutes on two cores.
func full() bool { return os.Getenv("KILN_GNARK_FULL") != "" }

// elementsOf views a vector of either curve.
func elementsOf(vector any) []Element {
	if v, ok := vector.(bn254fr.Vector); ok {
		return frontend.Values[Element](frontend.Bytes(v))
	}
	return frontend.Values[Element](frontend.Bytes(vector.(blsfr.Vector)))
}

// A subject is a system and its program. Its commitments and their masks are constants, so that two
// solvers can agree.
type subject struct {
	*Program
	ccs     constraint.ConstraintSystem
	options []solver.Option
}

func systemOf(ccs constraint.ConstraintSystem) (*constraint.System, []Element) {
	if r1cs, ok := ccs.(*bn254cs.R1CS); ok {
		return &r1cs.System, elementsOf(bn254fr.Vector(r1cs.Coefficients))
	}
	r1cs := ccs.(*blscs.R1CS)
	return &r1cs.System, elementsOf(blsfr.Vector(r1cs.Coefficients))
}

func challenge(number int64) *big.Int {
	return new(big.Int).Exp(big.NewInt(number+3), big.NewInt(150), nil)
}

func newSubject(t testing.TB, curve ecc.ID, sample samples.Sample, options ...solver.Option) *subject {
	t.Helper()
	ccs, err := sample.Compile(curve)
	require.NoError(t, err)
	system, coefficients := systemOf(ccs)
	require.NoError(t, Check(curve, system, coefficients))
	program, err := Compile(curve, system, coefficients)
	require.NoError(t, err)
	options = append(options, solver.OverrideHint(solver.GetHintID(cs.Bsb22CommitmentComputePlaceholder), func(_ *big.Int, inputs, outputs []*big.Int) error {
		outputs[0].Set(challenge(inputs[0].Int64()))
		return nil
	}))
	for id, name := range system.MHintsDependencies {
		if strings.HasSuffix(name, "hints.Randomize") {
			options = append(options, solver.OverrideHint(id, func(_ *big.Int, _, outputs []*big.Int) error {
				outputs[0].Set(challenge(100))
				return nil
			}))
		}
	}
	return &subject{program, ccs, options}
}

// gnarksWires solves on one task. On several, gnark races with itself over a table that grows between queries.
func (s *subject) gnarksWires(full witness.Witness) ([]Element, error) {
	solution, err := s.ccs.Solve(full, append(slices.Clip(s.options), solver.WithNbTasks(1))...)
	if err != nil {
		return nil, err
	}
	if solution, ok := solution.(*bn254cs.R1CSSolution); ok {
		return elementsOf(solution.W), nil
	}
	return elementsOf(solution.(*blscs.R1CSSolution).W), nil
}

// call returns one whose wires are dirty, as a reused buffer's are.
func (s *subject) call(t testing.TB, full witness.Witness, threads int) Call {
	config, err := solver.NewConfig(s.options...)
	require.NoError(t, err)
	return Call{
		Witness: elementsOf(full.Vector()), Wires: slices.Repeat([]Element{{1, 2, 3, 4}}, s.wires), Hints: config.HintFunctions, Threads: threads,
		Commit: func(number int) (*big.Int, error) { return challenge(int64(number)), nil },
	}
}

// requireGnarksWires also checks that each commitment finds its wires solved.
func (s *subject) requireGnarksWires(t *testing.T, full witness.Witness, threads ...int) {
	t.Helper()
	want, err := s.gnarksWires(full)
	require.NoError(t, err)
	for _, n := range threads {
		call := s.call(t, full, n)
		call.Commit = func(number int) (*big.Int, error) {
			info := s.ccs.GetCommitments().(constraint.Groth16Commitments)[number]
			for _, wire := range slices.Concat(info.PublicAndCommitmentCommitted, info.PrivateCommitted) {
				if call.Wires[wire] != want[wire] {
					t.Errorf("commitment %d came before wire %d", number, wire)
					break
				}
			}
			return challenge(int64(number)), nil
		}
		require.NoError(t, s.Solve(t.Context(), call))
		for wire := range want {
			if want[wire] != call.Wires[wire] {
				t.Fatalf("on %d threads, wire %d of %d is %x, and gnark's %x", n, wire, len(want), s.toNatural(&call.Wires[wire]), s.toNatural(&want[wire]))
			}
		}
	}
}

func witnessOf(t testing.TB, curve ecc.ID, sample samples.Sample, seed uint64) witness.Witness {
	full, err := sample.Witness(curve, seed)
	require.NoError(t, err)
	return full
}
