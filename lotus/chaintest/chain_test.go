package chaintest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/lotus/chain/actors/builtin/miner"
	"github.com/filecoin-project/lotus/storage/sealer/sealtasks"
	"github.com/filecoin-project/lotus/storage/sealer/storiface"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/daemon/client"
	"github.com/kilnzk/kiln/filecoin"
)

// A site is a chain, and the daemon that both routes prove through.
type site struct {
	*chain
	daemon *process
	socket string

	sealed []abi.SectorNumber
	proved miner.SubmitWindowedPoStParams
}

// TestChain has few proofs do much: an aggregate takes four seal proofs, and each route makes two.
func TestChain(t *testing.T) {
	s := &site{socket: "unix://" + filepath.Join(t.TempDir(), "socket")}
	settings := filepath.Join(t.TempDir(), "kiln.toml")
	require.NoError(t, os.WriteFile(settings, []byte("[limits]\nmax_queued_jobs = 1\n"), 0o600)) // so two proofs find it full
	s.daemon = start(t, "daemon", nil, "kiln", "daemon", "--config", settings, "--listen", s.socket, "--backend", "cpu",
		"--params", *keyDir, "--allow-unpublished-keys", "--memory-budget", "4GiB")
	s.chain = newChain(t)

	steps(t,
		step{"PoStsByWorker", s.alone(s.testWorkersPoSts)},
		step{"PoStsByAdapter", s.alone(s.testAdaptersPoSts)},
		step{"ReplayedWindowPoSt", s.alone(func(t *testing.T) { s.testReplayedWindowPoSt(t, s.proved) })},
		step{"SealsByWorkerThroughKills", s.testWorkersSeals},
		step{"SealsByAdapter", s.alone(s.testAdaptersSeals)},
		step{"Aggregate", func(t *testing.T) { s.testAggregate(t, s.sealed) }},
	)
	if *snap {
		steps(t, step{"SnapDealsByWorker", s.alone(func(t *testing.T) {
			s.loadKey(t, filecoin.Update)
			s.kilnWorker(t, "snap-worker", 4000, t.TempDir(), "--addr", s.socket, "--tasks", "window-post,snap")
			s.activate(t, s.sealed[0]) // and the next, which shares its partition
			s.testUpdate(t, s.sealed[0])
		})}, step{"SnapDealsByAdapter", s.alone(func(t *testing.T) {
			s.patchedWorker(t, "patched-snap", 4002, s.socket, "--no-default", "--prove-replica-update2")
			s.testUpdate(t, s.sealed[1])
		})})
	}
}

type step struct {
	name string
	run  func(*testing.T)
}

// steps stops at the first failure, as each goes on from the chain that the last one left.
func steps(t *testing.T, all ...step) {
	for _, s := range all {
		if !t.Run(s.name, s.run) {
			t.FailNow()
		}
	}
}

// alone has a step wait until the miner has noticed that the last step's workers are gone.
func (s *site) alone(run func(*testing.T)) func(*testing.T) {
	return func(t *testing.T) {
		await(t, "only the miner's own worker", func() bool {
			enabled := 0
			for _, stats := range must(s.miner.WorkerStats(t.Context()))(t) {
				if stats.Enabled {
					enabled++
				}
			}
			return enabled == 1
		})
		run(t)
	}
}

func (s *site) kilnWorker(t *testing.T, name string, port int, state string, flags ...string) *process {
	return start(t, name, []string{"MINER_API_INFO=" + s.apiInfo}, "kiln",
		append([]string{"lotus-worker", "--allow-unpublished-keys", "--listen", fmt.Sprint(":", port), "--state", state}, flags...)...)
}

func (s *site) patchedWorker(t *testing.T, name string, port int, prover string, flags ...string) *process {
	env := []string{"MINER_API_INFO=" + s.apiInfo, "LOTUS_WORKER_PATH=" + filepath.Join(t.TempDir(), "repo"), "KILN_PROVER=" + prover, "KILN_ALLOW_UNPUBLISHED_KEYS=1"}
	return start(t, name, env, "patched-worker", append([]string{"run", "--name", name, "--listen", fmt.Sprint("127.0.0.1:", port), "--no-local-storage"}, flags...)...)
}

// worker returns the worker of a name, if the miner would use it.
func (s *site) worker(t *testing.T, name string) (storiface.WorkerStats, bool) {
	for _, stats := range must(s.miner.WorkerStats(t.Context()))(t) {
		if stats.Info.Hostname == name && stats.Enabled {
			return stats, true
		}
	}
	return storiface.WorkerStats{}, false
}

func (s *site) sessions(t *testing.T, names ...string) (ids []string) {
	for id, stats := range must(s.miner.WorkerStats(t.Context()))(t) {
		if slices.Contains(names, stats.Info.Hostname) {
			ids = append(ids, id.String())
		}
	}
	return ids
}

func (s *site) awaitWorker(t *testing.T, name string, enabled bool) {
	await(t, fmt.Sprintf("%s to be enabled: %v", name, enabled), func() bool { _, found := s.worker(t, name); return found == enabled })
}

// loadKey has the daemon load a key, and cuts short the trial proof that follows, which on a CPU
// costs as much as a real one.
func (s *site) loadKey(t *testing.T, kind filecoin.Kind) {
	daemon := must(client.New(client.Config{Address: s.socket, AllowUnpublishedKeys: true}))(t)
	defer daemon.Close()
	await(t, "the daemon", func() bool { return daemon.Ready(t.Context()) == nil })
	ended := make(chan error, 1)
	go func() {
		_, err := daemon.Preload(t.Context(), kind, 2<<10)
		ended <- err
	}()
	await(t, "the key", func() bool { return len(ended) > 0 || s.daemon.log.count("warm-up-"+kind.KeyName(2<<10)) > 0 })
}

// freeze stops the daemon as a hung card or host would, until thaw or the end of the test.
func (s *site) freeze(t *testing.T) (thaw func()) {
	s.daemon.signal(syscall.SIGSTOP)
	thaw = func() { s.daemon.signal(syscall.SIGCONT) }
	t.Cleanup(thaw)
	return thaw
}

// failedAttempts freezes the daemon beside a worker that needs none, and mines three blocks. It
// leaves out the attempts that failed only because this machine is too busy for that worker.
func (s *site) failedAttempts(t *testing.T, port int) int {
	standby := s.kilnWorker(t, "standby", port, t.TempDir(), "--tasks", "winning-post", "--backend", "cpu", "--params", *keyDir)
	s.awaitWorker(t, fmt.Sprint("kiln-winning-post@127.0.0.1:", port), true)
	s.freeze(t)
	withWinningPoSts(t)
	failed := 0
	for range 3 {
		failed += s.mineWithRetries(t)
	}
	return failed - standby.log.count("no proof after")
}

func (s *site) testWorkersPoSts(t *testing.T) {
	const winning, window = "kiln-winning-post@127.0.0.1:3460", "kiln-window-post@127.0.0.1:3460"
	worker := s.kilnWorker(t, "worker", 3460, t.TempDir(), "--addr", s.socket, "--tasks", "winning-post,window-post")
	s.awaitWorker(t, winning, true)
	s.awaitWorker(t, window, true)
	steps(t,
		step{"WinningPoSt", s.testWinningPoSt},
		step{"OneOfTwoCannotProve", func(t *testing.T) {
			log := s.log.marked()
			assert.Zero(t, s.failedAttempts(t, 3461))
			s.awaitWorker(t, winning, false)
			log.await(t, "takes no work", s.socket)
		}},
		step{"WindowPoStAfterAnOutage", func(t *testing.T) {
			log, thaw := s.log.marked(), s.freeze(t)
			s.awaitWorker(t, window, false)
			before := s.sessions(t, winning, window)
			s.proved = s.testWindowPoSt(t, func() {
				log.await(t, "generateWindowPost", `"index": 1`)
				thaw()
			})
			s.awaitWorker(t, winning, true)
			assert.ElementsMatch(t, before, s.sessions(t, winning, window), "Lotus panics if it drops a worker that a PoSt has yet to try")
		}},
		step{"BadSectors", s.testBadSectors},
	)
	token, _, _ := strings.Cut(s.apiInfo, ":")
	assert.Zero(t, worker.log.count(token[len(token)-20:]))
}

func (s *site) testWorkersSeals(t *testing.T) {
	s.loadKey(t, filecoin.Seal)
	sectors, state := s.precommit(t), t.TempDir()
	for run := 1; ; run++ {
		worker := s.kilnWorker(t, "seal-worker", 3462, state, "--addr", s.socket, "--tasks", "porep")
		if run > 3 { // as many errors would have Lotus seal the sectors again
			s.checkSealProofs(t, sectors)
			assert.Equal(t, 2, worker.log.count("resuming a job"))
			break
		}
		await(t, "both proofs to start", func() bool {
			return len(must(filepath.Glob(filepath.Join(state, "*", fmt.Sprintf("*.%d.job", run))))(t)) == 2 && s.running(t) == 2
		})
		worker.kill()
	}
	s.sealed = sectors
}

// running returns the number of seal proofs whose call id Lotus has.
func (s *site) running(t *testing.T) (n int) {
	for _, jobs := range must(s.miner.WorkerJobs(t.Context()))(t) {
		for _, job := range jobs {
			if job.Task == sealtasks.TTCommit2 && job.ID != storiface.UndefCall {
				n++
			}
		}
	}
	return n
}

func (s *site) testAdaptersPoSts(t *testing.T) {
	s.patchedWorker(t, "patched-winning", 3470, s.socket, "--winningpost")
	s.patchedWorker(t, "patched-window", 3471, s.socket, "--windowpost")
	s.awaitWorker(t, "patched-winning", true)
	s.awaitWorker(t, "patched-window", true)
	steps(t,
		step{"MistypedSocket", func(t *testing.T) {
			s.patchedWorker(t, "patched-mistyped", 3472, s.socket+"-mistyped", "--winningpost").log.await(t, "kiln cannot prove yet", "socket-mistyped")
			_, registered := s.worker(t, "patched-mistyped")
			assert.False(t, registered)
		}},
		step{"WinningPoSt", s.testWinningPoSt},
		step{"WindowPoSt", func(t *testing.T) { s.testWindowPoSt(t, nil) }},
		step{"BadSectors", s.testBadSectors},
		step{"OneOfTwoCannotProve", func(t *testing.T) {
			log := s.log.marked()
			assert.LessOrEqual(t, s.failedAttempts(t, 3473), 2) // of ten seconds each, in a round of thirty
			s.awaitWorker(t, "patched-winning", false)
			log.await(t, "kiln cannot prove", s.socket)
		}},
	)
}

func (s *site) testAdaptersSeals(t *testing.T) {
	sectors := s.precommit(t)
	s.patchedWorker(t, "patched-seal", 3474, s.socket, "--no-default", "--commit")
	s.checkSealProofs(t, sectors)
	s.sealed = slices.Concat(s.sealed, sectors)

	s.awaitWorker(t, "patched-seal", true)
	stats, _ := s.worker(t, "patched-seal")
	assert.EqualValues(t, 1<<30, stats.Info.Resources.ResourceSpec(abi.RegisteredSealProof_StackedDrg32GiBV1_1, sealtasks.TTCommit2).MaxMemory)
}
