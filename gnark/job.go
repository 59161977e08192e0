package gnark

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	gnarkbackend "github.com/consensys/gnark/backend"
	"github.com/consensys/gnark/backend/groth16"
	"github.com/consensys/gnark/backend/witness"
	"github.com/consensys/gnark/constraint/solver"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/scheme"
	"github.com/kilnzk/kiln/internal/backend/solved"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// A job is a scheme.Job of one partition, or without a witness of none.
type job struct {
	*circuit
	full, public witness.Witness
	options      []solver.Option
	hash         *commitmentHash
}

func newJob(c *circuit, full witness.Witness, opts []gnarkbackend.ProverOption) (_ *job, err error) {
	defer catch(&err, "reading the witness or the options")
	config, err := gnarkbackend.NewProverConfig(opts...)
	if err != nil {
		return nil, fmt.Errorf("a prover option failed: %w", err)
	}
	if isNil(full) {
		return nil, errors.New("the witness is nil")
	}
	values, ok := c.curve.length(full.Vector())
	if !ok {
		return nil, fmt.Errorf("the witness is over another field; make it with the scalar field of %v", c.points.Curve)
	}
	public, err := full.Public()
	if err != nil {
		return nil, err
	}
	inputs, _ := c.curve.length(public.Vector())
	if wantInputs, wantSecrets := len(c.system.Public)-1, len(c.system.Secret); inputs != wantInputs || values-inputs != wantSecrets {
		return nil, fmt.Errorf("the witness has %d public and %d secret values, and the circuit %d and %d; pass this circuit's full witness",
			inputs, values-inputs, wantInputs, wantSecrets)
	}
	return &job{c, full, public, config.SolverOpts, &commitmentHash{curve: c.curve, custom: config.HashToFieldFn}}, nil
}

// Partitions implements scheme.Job.
func (j *job) Partitions() int {
	if j.full == nil {
		return 0
	}
	return 1
}

// Open implements scheme.Job. UnsafeReadFrom and ReadDump check no point.
func (j *job) Open(ctx context.Context, _ []backend.Device) (scheme.Key, error) {
	return j.circuit, j.points.Check(ctx)
}

// Assign implements scheme.Job. Jobs that share a key have equal circuits.
func (j *job) Assign(ctx context.Context, _ scheme.Key, _ int, buf []byte, threads int) (_ scheme.Witness, err error) {
	defer withhold(&err)
	defer catch(&err, "gnark's solver")
	s := &solution{job: j, values: j.points.WitnessIn(buf)}
	s.opened = newCommitments(j.commitments, s.values.Committed)
	output, err := j.solve(ctx, threads, s.commitHint(ctx, threads))
	if err != nil {
		return nil, err
	}
	wires, a, b, c := j.curve.viewSolution(output)
	for _, part := range [][2][]byte{{s.values.Wires, wires}, {s.values.A, a}, {s.values.B, b}, {s.values.C, c}} {
		to, from := part[0], part[1]
		err := parallel.Chunks(ctx, len(to), 4<<20, func(first, end int) error {
			copy(to[first:end], from[first:end])
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	s.foldKnowledge()
	return s, nil
}

// A solution is a scheme.Witness.
type solution struct {
	*job
	values *solved.Witness
	opened []commitment
}

// Stage implements scheme.Witness.
func (s *solution) Stage(key backend.Key, grouping backend.Grouping) backend.Run {
	return key.Stage(s.values, backend.StageOptions{Grouping: grouping})
}

// Collect implements scheme.Witness.
func (s *solution) Collect(run backend.Run) (scheme.Result, error) {
	sums, err := run.CollectSolved()
	return &result{s, sums}, err
}

// Check implements scheme.Witness. The solver has checked every constraint, so all that the
// caller can still have got wrong is the hash function.
func (s *solution) Check(ctx context.Context) (err error) {
	defer catch(&err, "the hash function")
	for _, c := range s.opened {
		if s.hash.toField(ctx, c.message).Cmp(c.challenge) != 0 {
			return errors.New("the hash function of the options gave two digests for one message")
		}
	}
	return nil
}

// A result is a scheme.Result.
type result struct {
	*solution
	sums solved.Sums
}

// Finish implements scheme.Result.
func (r *result) Finish() (_ []byte, err error) {
	defer catch(&err, "the verifier")
	random, err := newBlinding(r.points.Curve.Order())
	if err != nil {
		return nil, err
	}
	var points [][]byte
	for _, c := range r.opened {
		points = append(points, c.point)
	}
	proof := r.curve.assemble(r.pk, &r.sums, points, random)
	if err := groth16.Verify(proof, r.vk, r.public, gnarkbackend.WithVerifierHashToFieldFunction(r.hash.new(context.Background()))); err != nil {
		return nil, err
	}
	var encoded bytes.Buffer
	_, err = proof.WriteRawTo(&encoded)
	return encoded.Bytes(), err
}

// Equal implements scheme.Result.
func (r *result) Equal(other scheme.Result) bool { return r.sums.Equal(&other.(*result).sums) }
