package gnark

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/big"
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

	// The engine calls a job's methods one after another, so these need no lock. byTape says that the
	// tape solved the last witness, and tapeFailed leaves the next to gnark's solver.
	byTape, tapeFailed bool
	printedLines       printedLines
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
	values, ok := c.curve.viewVector(full.Vector())
	if !ok {
		return nil, fmt.Errorf("the witness is over another field; make it with the scalar field of %v", c.key.Curve)
	}
	public, err := full.Public()
	if err != nil {
		return nil, err
	}
	publicValues, _ := c.curve.viewVector(public.Vector())
	inputs, secrets := len(publicValues)/scalarBytes, (len(values)-len(publicValues))/scalarBytes
	if wantInputs, wantSecrets := len(c.system.Public)-1, len(c.system.Secret); inputs != wantInputs || secrets != wantSecrets {
		return nil, fmt.Errorf("the witness has %d public and %d secret values, and the circuit %d and %d; pass this circuit's full witness",
			inputs, secrets, wantInputs, wantSecrets)
	}
	return &job{circuit: c, full: full, public: public, options: config.SolverOpts, hash: &commitmentHash{curve: c.curve, custom: config.HashToFieldFn}}, nil
}

// Partitions implements frontend.Job.
func (j *job) Partitions() int { return 1 }

// KeyOwner implements frontend.Job.
func (j *job) KeyOwner() any { return j.callerArgs }

// Open implements frontend.Job. The engine checks the points, which UnsafeReadFrom and ReadDump do not.
func (j *job) Open(context.Context, frontend.OpenOptions) (*frontend.Key, error) { return j.key, nil }

// Assign implements frontend.Job. Jobs that share a key have equal circuits.
func (j *job) Assign(ctx context.Context, _ *frontend.Key, _ int, buf []byte, threads int) (_ frontend.Witness, err error) {
	defer withhold(&err)
	defer catch(&err, "gnark's solver")
	s := &solution{job: j, buffer: buf, opened: newCommitments(j.commitments, buf[j.wires()*scalarBytes:])}
	if program := j.compiled.usable(); program != nil && !j.tapeFailed {
		err := s.solveByTape(ctx, program, threads)
		if j.byTape, j.tapeFailed = err == nil, j.compiled.noteSolve(err); j.byTape {
			return s, nil
		}
	}
	if j.byTape = false; ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return s, s.solveByGnark(ctx, threads)
}

// proved is called once the engine has returned a proof.
func (j *job) proved() {
	switch {
	case j.byTape:
		j.compiled.faults.Store(0)
		j.printedLines.write()
	case j.tapeFailed:
		j.compiled.faults.Add(1)
	}
}

// inParallel calls do for ranges of at least minSize of n items, on up to all cores.
func inParallel(n, minSize int, do func(first, end int)) {
	var group sync.WaitGroup
	share := max(minSize, n/runtime.GOMAXPROCS(0)+1)
	for first := 0; first < n; first += share {
		group.Go(func() { do(first, min(first+share, n)) })
	}
	group.Wait()
}

// A solution is a frontend.Witness.
type solution struct {
	*job
	buffer []byte // which starts with the wires
	opened []commitment
}

// Check implements frontend.Witness. gnark's solver checks every constraint. The tape checks none, and
// cannot tell a wrong witness from a fault of its own, so it leaves both to gnark's.
func (s *solution) Check(ctx context.Context) (err error) {
	defer catch(&err, "the hash function")
	for _, c := range s.opened {
		if s.hash.toField(ctx, c.message).Cmp(c.challenge) != 0 {
			return errors.New("the hash function of the options gave two digests for one message")
		}
	}
	if !s.byTape {
		return nil
	}
	satisfied, err := s.key.IsSatisfied(ctx, s.buffer)
	if err == nil && (!satisfied || !s.hasItsInputs() || !s.commitmentsMatchWires()) {
		s.tapeFailed, err = true, frontend.ErrAssignAgain
	}
	return err
}

func (s *solution) hasItsInputs() bool {
	inputs, _ := s.curve.viewVector(s.public.Vector())
	return s.curve.integer(s.buffer).Cmp(big.NewInt(1)) == 0 && bytes.HasPrefix(s.buffer[scalarBytes:], inputs)
}

// Finish implements frontend.Witness.
func (s *solution) Finish(sums [][]byte) (_ []byte, err error) {
	defer catch(&err, "the verifier")
	var points [][]byte
	for _, c := range s.opened {
		points = append(points, c.point)
	}
	knowledge, err := s.foldKnowledge(sums[queryKnowledge:])
	if err != nil {
		return nil, err
	}
	proof, err := s.curve.assemble(s.pk, sums, points, knowledge)
	if err != nil {
		return nil, err
	}
	if err := groth16.Verify(proof, s.keys.verifier, s.public, gnarkbackend.WithVerifierHashToFieldFunction(s.hash.new(context.Background()))); err != nil {
		return nil, err
	}
	var encoded bytes.Buffer
	_, err = proof.WriteRawTo(&encoded)
	return encoded.Bytes(), err
}
