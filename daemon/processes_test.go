package daemon

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/daemon/client"
	"github.com/kilnzk/kiln/daemon/internal/child"
	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/fake"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/conformance"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/r1cs/testcircuit"
	"github.com/kilnzk/kiln/synth"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
)

const addressVariable, roleVariable = "KILN_TEST_DAEMON", "KILN_TEST_ROLE"

// roles gives the reference's cases that each client process proves, all at once.
func roles() map[string][]string {
	return map[string][]string{
		"sealer":  {"porep-2KiB-v1", "porep-2KiB-v1_1", "porep-2KiB-synthetic"},
		"updater": {"snap-2KiB"},
		"winner":  {"winning-post-2KiB"},
	}
}

// TestAsAClient is a process that TestThreeProcessesShareADaemon starts.
func TestAsAClient(t *testing.T) {
	if os.Getenv(addressVariable) == "" {
		t.Skip("another test starts it")
	}
	c := newClient(t, client.Config{Address: os.Getenv(addressVariable), AllowUnpublishedKeys: true})
	var calls sync.WaitGroup
	for _, name := range roles()[os.Getenv(roleVariable)] {
		known := conformance.CaseNamed(t, name)
		payloads, want := known.Payloads(t), known.Proof(t)
		calls.Go(func() {
			got, err := proveCase(t, c, known, payloads)
			assert.NoError(t, err)
			assert.Equal(t, want, got)
		})
	}
	calls.Wait()
}

func proveCase(t *testing.T, c *client.Client, known conformance.Case, payloads [][]byte) ([]byte, error) {
	switch known.Type {
	case "porep":
		return c.SealCommitPhase2(t.Context(), payloads[0], abi.SectorNumber(known.SectorNumber), abi.ActorID(known.MinerID))
	case "snap":
		return c.GenerateUpdateProofWithVanilla(t.Context(), abi.RegisteredUpdateProof(known.RegisteredProof),
			cidOf(t, fil.Sealed(), known.CommROld), cidOf(t, fil.Sealed(), known.CommRNew), cidOf(t, fil.Unsealed(), known.CommDNew), payloads)
	}
	list, err := c.GenerateWinningPoStWithVanilla(t.Context(), abi.RegisteredPoStProof(known.RegisteredProof), 1000, known.Randomness[:], payloads)
	if err != nil {
		return nil, err
	}
	return list[0].ProofBytes, nil
}

// A standIn validates a request and gives it its priority as the real prover does. The real
// engine then proves a tiny circuit in its place, since a seal would take a CPU minutes, and the
// answer is the reference's proof.
type standIn struct {
	child.Filecoin
	seal, winning engine.Job
	proofs        map[fil.Registered][]byte
}

func (s standIn) Prepare(ctx context.Context, req *pb.SubmitProofRequest) (child.ProveFunc, error) {
	t, err := task.Parse(ctx, cuzk.Request(req))
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, owner *child.Job) (jobs.Output, error) {
		job := s.seal
		if t.Proof.Kind == fil.WinningPoSt {
			job = s.winning
		}
		job.Tag, job.Priority = owner, s.Job(t).Priority
		_, err := s.Engine().Prove(ctx, job)
		return jobs.Output{Proof: s.proofs[t.Proof]}, err
	}, nil
}

func tinyJob(t *testing.T, name string) (engine.Job, *r1cs.System) {
	define := func(b *synth.Builder) { b.Inputize(b.Mul(b.Num(fr.NewElement(3)), b.Num(fr.NewElement(5)))) }
	sample := testcircuit.Build(t, define)
	key, err := groth16.DevelopmentKey(t.Context(), sample.Circuit)
	require.NoError(t, err)
	open := func(context.Context) (*synth.Circuit, *groth16.ProvingKey, error) { return sample.Circuit, key, nil }
	return engine.Job{Key: engine.Key{Name: name, Open: open}, Partitions: []engine.Partition{{Define: define}}}, sample.System
}

// startStandIn returns a daemon whose one card takes longer than the test's patience for a
// seal, until hurry is set.
func startStandIn(t *testing.T, hurry *atomic.Bool) *realDaemon {
	const slowBatch = 10 * time.Millisecond
	p := standIn{proofs: map[fil.Registered][]byte{}}
	for _, known := range conformance.Cases(t) {
		parsed, err := task.Parse(t.Context(), task.Request{Payloads: known.Payloads(t), Randomness: known.Randomness[:]})
		require.NoError(t, err)
		p.proofs[parsed.Proof] = known.Proof(t)
	}
	var sealSystem *r1cs.System
	p.seal, sealSystem = tinyJob(t, "seal")
	p.winning, _ = tinyJob(t, "winning")
	card := fake.New(fake.Options{
		Model: func(key *frontend.KeySpec) fake.Costs {
			if backend.SystemOf(key) == sealSystem {
				return fake.Costs{Batches: int(2 * patience / slowBatch)}
			}
			return fake.Costs{Batches: 1, Small: true}
		},
		Inject: func(op fake.Op) error {
			if op == fake.Batch && !hurry.Load() {
				time.Sleep(slowBatch)
			}
			return nil
		},
	})
	return startWrapped(t, map[string]string{"daemon.listen": filepath.Join(t.TempDir(), "k")}, []backend.Device{card}, func(opened child.Filecoin) child.Engine {
		p.Filecoin = opened
		return p
	})
}

func TestThreeProcessesShareADaemon(t *testing.T) {
	var hurry atomic.Bool
	d := startStandIn(t, &hurry)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	spawn := func(role string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, os.Args[0], "-test.run=^TestAsAClient$")
		cmd.Env = append(os.Environ(), addressVariable+"="+d.address, roleVariable+"="+role)
		cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
		require.NoError(t, cmd.Start())
		return cmd
	}
	sealer, updater := spawn("sealer"), spawn("updater")
	const sealJobs = 4
	eventually(t, func() bool {
		return len(d.prover.Status().Jobs) == sealJobs && slices.ContainsFunc(d.jobs.Unfinished(), (*jobs.Job).Started)
	})

	require.NoError(t, spawn("winner").Wait())
	assert.Len(t, d.jobs.Unfinished(), sealJobs, "the WinningPoSt came last and ended first")
	assert.Positive(t, d.prover.Status().Counters.Preemptions)

	hurry.Store(true)
	assert.NoError(t, sealer.Wait())
	assert.NoError(t, updater.Wait())
	_, metrics := d.get(t, "/metrics")
	assert.Contains(t, metrics, "cuzk_proofs_completed_total 5\n")
}
