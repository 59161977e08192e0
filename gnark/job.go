package gnark

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"

	gnarkbackend "github.com/consensys/gnark/backend"
	"github.com/consensys/gnark/backend/groth16"
	"github.com/consensys/gnark/backend/witness"
	"github.com/consensys/gnark/constraint/solver"

	"github.com/kilnzk/kiln/frontend"
)

// A job is a frontend.Job of one partition. One that preloads has no witness.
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
		return nil, fmt.Errorf("the witness is over another field; make it with the scalar field of %v", c.key.Curve)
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

// Partitions implements frontend.Job.
func (j *job) Partitions() int { return 1 }

// KeyOwner implements frontend.Job.
func (j *job) KeyOwner() any { return j.given }

// Open implements frontend.Job. The engine checks the points, which UnsafeReadFrom and ReadDump do not.
func (j *job) Open(context.Context, frontend.OpenOptions) (*frontend.Key, error) { return j.key, nil }

// Assign implements frontend.Job. Jobs that share a key have equal circuits.
func (j *job) Assign(ctx context.Context, _ *frontend.Key, _ int, buf []byte, threads int) (_ frontend.Witness, err error) {
	defer withhold(&err)
	defer catch(&err, "gnark's solver")
	wiresEnd, rows := j.wires()*scalarBytes, buf[j.key.Scalars*scalarBytes:]
	s := &solution{j, newCommitments(j.commitments, buf[wiresEnd:])}
	output, err := j.solve(ctx, threads, s.commitHint(ctx, threads))
	if err != nil {
		return nil, err
	}
	wires, a, b, c := j.curve.viewSolution(output)
	size := len(rows) / 3
	for _, part := range [][2][]byte{{buf[:wiresEnd], wires}, {rows[:size], a}, {rows[size : 2*size], b}, {rows[2*size:], c}} {
		to, from := part[0], part[1]
		inParallel(len(to), 4<<20, func(first, end int) { copy(to[first:end], from[first:end]) })
	}
	s.foldKnowledge()
	return s, nil
}

// inParallel calls do for ranges of at least so many of n items, on up to all cores.
func inParallel(n, least int, do func(first, end int)) {
	var group sync.WaitGroup
	share := max(least, n/runtime.GOMAXPROCS(0)+1)
	for first := 0; first < n; first += share {
		group.Go(func() { do(first, min(first+share, n)) })
	}
	group.Wait()
}

// A solution is a frontend.Witness.
type solution struct {
	*job
	opened []commitment
}

// Check implements frontend.Witness. The solver has checked every constraint, so all that the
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

// Finish implements frontend.Witness.
func (s *solution) Finish(sums [][]byte) (_ []byte, err error) {
	defer catch(&err, "the verifier")
	var points [][]byte
	for _, c := range s.opened {
		points = append(points, c.point)
	}
	proof, err := s.curve.assemble(s.pk, sums, points)
	if err != nil {
		return nil, err
	}
	if err := groth16.Verify(proof, s.vk, s.public, gnarkbackend.WithVerifierHashToFieldFunction(s.hash.new(context.Background()))); err != nil {
		return nil, err
	}
	var encoded bytes.Buffer
	_, err = proof.WriteRawTo(&encoded)
	return encoded.Bytes(), err
}
