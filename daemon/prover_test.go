package daemon

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kilnzk/kiln/daemon/internal/child"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/fake"
	"github.com/kilnzk/kiln/internal/cuzk"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/circuits"
	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/testhook"
)

// A realDaemon has the real engine, on the given cards or the CPU.
type realDaemon struct {
	*testDaemon
	prover child.Filecoin
	env    child.Environment
}

func startReal(t *testing.T, settings map[string]string, cards ...backend.Device) *realDaemon {
	t.Helper()
	return startWrapped(t, settings, cards, func(p child.Filecoin) child.Engine { return p })
}

func startWrapped(t *testing.T, settings map[string]string, cards []backend.Device, wrap func(child.Filecoin) child.Engine) *realDaemon {
	t.Helper()
	d, opened := new(realDaemon), make(chan error, 1)
	d.testDaemon = start(t, settings, inProcess(func(ctx context.Context, env child.Environment) (child.Engine, error) {
		p, err := child.OpenFilecoin(testhook.With(ctx, &testhook.Hooks{Devices: cards, SkipSelfTest: true}), env)
		d.prover, _ = p.(child.Filecoin)
		d.env = env
		opened <- err
		return wrap(d.prover), err
	}))
	require.NoError(t, <-opened)
	return d
}

func simulated(t *testing.T, id string, spec simulate.Spec) (*pb.SubmitProofRequest, *task.Task) {
	t.Helper()
	req, err := simulate.Request(t.Context(), spec)
	require.NoError(t, err)
	parsed, err := task.Parse(t.Context(), req)
	require.NoError(t, err)
	return cuzk.NewSubmitProofRequest(id, req), parsed
}

// madeKeys holds the file of each circuit's key, which takes seconds to make.
var madeKeys sync.Map

func developmentKeyDir(t *testing.T, list ...fil.Circuit) string {
	t.Helper()
	dir := t.TempDir()
	for _, circuit := range list {
		path := filepath.Join(dir, circuit.ParamsFile())
		if made, ok := madeKeys.Load(circuit); ok {
			require.NoError(t, os.WriteFile(path, made.([]byte), 0o600))
			continue
		}
		compiled, err := circuits.Compile(circuit)
		require.NoError(t, err)
		key, err := groth16.DevelopmentKey(t.Context(), compiled)
		require.NoError(t, err)
		require.NoError(t, key.WriteFile(t.Context(), path))
		made, err := os.ReadFile(path)
		require.NoError(t, err)
		madeKeys.Store(circuit, made)
	}
	return dir
}

func TestRealProver(t *testing.T) {
	circuit := fil.Circuit{Kind: fil.WindowPoSt, Size: fil.Size2KiB}
	dir := developmentKeyDir(t, circuit)

	t.Run("an unpublished key is refused unless allowed", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "kiln.toml")
		require.NoError(t, os.WriteFile(file, []byte("srs.preload = ['wpost-2k']\ngpus.backend = 'cpu'"), 0o600))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		err := Run(ctx, Options{ConfigFile: file, Settings: map[string]string{"daemon.listen": "127.0.0.1:0", "srs.param_cache": dir}, Ready: cancel})
		require.ErrorIs(t, err, params.ErrNotPublished)
		assert.ErrorContains(t, err, circuit.ParamsFile())
		assert.ErrorContains(t, err, "--allow-unpublished-keys")
	})

	t.Run("with no preload, a PoSt key in the folder is checked unasked", func(t *testing.T) {
		d := startReal(t, map[string]string{"srs.param_cache": dir})
		d.waitForLog(t, "a PoSt key in the folder cannot be used.*wpost-2k.*--allow-unpublished-keys")
		d.waitForState(t, ready)
	})

	var broken atomic.Bool
	inject := func(op fake.Op) error {
		if op == fake.Batch && broken.Load() {
			return fmt.Errorf("%w: fell off the bus", device.ErrFault)
		}
		return nil
	}
	cards := []*fake.Device{fake.New(fake.Options{Inject: inject}), fake.New(fake.Options{Ordinal: 1, Inject: inject})}
	d := startReal(t, map[string]string{
		"srs.param_cache": dir, "srs.allow_unpublished_keys": "true", "srs.preload": "wpost-2k", "gpus.post_devices": "1",
	}, cards[0], cards[1])
	d.waitForState(t, ready)
	assert.Equal(t, []int{1, 1}, []int{cards[0].Stats().Runs, cards[1].Stats().Runs}, "warm-up proofs")
	flush := func() { require.NoError(t, d.prover.Engine().Flush(t.Context())) }
	flush()
	d.waitForLog(t, "(?i)WARN.*insecure")

	t.Run("two partitions with one id", func(t *testing.T) {
		verifier, err := filecoin.NewVerifier(filecoin.Config{KeyDir: dir, AllowUnpublishedKeys: true})
		require.NoError(t, err)
		const id = "wdpost-1000-0-[1 2 3 4 5 6 7 8]"
		reqA, taskA := simulated(t, id, simulate.Spec{Proof: circuit.Usual(), MinerID: 1000, SectorNumber: 1})
		reqB, taskB := simulated(t, id, simulate.Spec{Proof: circuit.Usual(), MinerID: 1000, SectorNumber: 3})
		waitA, waitB := d.goProve(t.Context(), reqA), d.goProve(t.Context(), reqB)
		a, errA := waitA()
		b, errB := waitB()
		require.NoError(t, errA)
		require.NoError(t, errB)
		_, err = verifier.Verify(t.Context(), taskA, a.GetProof())
		require.NoError(t, err)
		_, err = verifier.Verify(t.Context(), taskB, b.GetProof())
		require.NoError(t, err)
		_, err = verifier.Verify(t.Context(), taskA, b.GetProof())
		require.ErrorIs(t, err, groth16.ErrInvalidProof)

		assert.Positive(t, a.GetGpuComputeMs())
		flush()
		d.waitForLog(t, ",GPU_END,"+a.GetJobId()+`_wdpost-1000-0-%5B1\+2`)
		_, metrics := d.get(t, "/metrics")
		assert.Contains(t, metrics, `kiln_stage_duration_seconds_count{proof_kind="window_post",stage="verify"} 4`)
	})

	t.Run("failures name their cause", func(t *testing.T) {
		otherRandomness, _ := simulated(t, "", simulate.Spec{Proof: circuit.Usual(), SectorNumber: 77})
		otherRandomness.Randomness = make([]byte, 32)
		damaged, _ := simulated(t, "", simulate.Spec{Proof: circuit.Usual(), SectorNumber: 77})
		damaged.VanillaProofs[0][8] ^= 1 // in comm_r, after the sector's number
		noRandomness, _ := simulated(t, "", simulate.Spec{Proof: circuit.Usual()})
		noRandomness.Randomness = nil
		noKey, _ := simulated(t, "", simulate.Spec{Proof: fil.Circuit{Kind: fil.WinningPoSt, Size: fil.Size64GiB}.Usual()})
		nonInteractive, _ := simulated(t, "", simulate.Spec{Proof: fil.Circuit{Kind: fil.PoRep, Size: fil.Size2KiB}.Versions()[3]})
		for want, req := range map[string]*pb.SubmitProofRequest{
			"sector 77": damaged, "check the randomness": otherRandomness, "the randomness has 0 bytes": noRandomness,
			"no key for 64GiB winning-post": noKey, "no SRS to aggregate with": nonInteractive, "no vanilla proof": {ProofKind: pb.ProofKind_SNAP_DEALS_UPDATE},
		} {
			result := d.await(t, d.mustSubmit(t, req))
			assert.Equal(t, pb.AwaitProofResponse_FAILED, result.GetStatus())
			assert.Contains(t, result.GetErrorMessage(), want)
		}
		_, err := d.client.PreloadSRS(t.Context(), &pb.PreloadSrsRequest{CircuitId: "porep-32g"})
		assert.Equal(t, codes.NotFound, status.Code(err))
	})

	t.Run("the Go client", func(t *testing.T) { testClientProves(t, d.testDaemon) })

	t.Run("evict", func(t *testing.T) {
		keys := d.snapshot().Keys
		require.Len(t, keys, 1)
		for _, want := range []*pb.EvictSrsResponse{{WasLoaded: true, FreedBytes: uint64(keys[0].Device + keys[0].Host)}, {}} {
			got, err := d.client.EvictSRS(t.Context(), &pb.EvictSrsRequest{CircuitId: "wpost-2k"})
			require.NoError(t, err)
			assert.EqualExportedValues(t, want, got)
			assert.Empty(t, d.snapshot().Keys)
		}
	})

	t.Run("the daemon exits when its cards have failed", func(t *testing.T) {
		broken.Store(true)
		req, _ := simulated(t, "", simulate.Spec{Proof: circuit.Usual()})
		for d.currentState() == ready {
			result, _ := d.goProve(t.Context(), req)()
			require.Empty(t, result.GetProof())
		}
		require.ErrorIs(t, d.wait(), engine.ErrNoDevice)
		assert.Regexp(t, "card 0: .*fell off the bus.*card 1: .*fell off the bus", d.wait())
		assert.Equal(t, unhealthy, d.currentState())
	})
}
