package lotusworker

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/google/uuid"
	"github.com/ipfs/go-cid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/cuzk"
)

func (s *site) seal(phase1 string) (id callID) {
	s.t.Helper()
	sector := sectorRef{ID: abi.SectorID{Miner: 1000, Number: 7}}
	require.NoError(s.t, s.call("porep", &id, "SealCommit2", sector, []byte(phase1)))
	require.Equal(s.t, sector.ID, id.Sector)
	return id
}

func (s *site) resultOf(id callID) (r result) {
	s.t.Helper()
	s.await("a result", func() (ok bool) { r, ok = s.results[id]; return ok })
	return r
}

func (s *site) spooled() []string {
	files, err := filepath.Glob(filepath.Join(s.config.StateDir, "f01000", "*"))
	require.NoError(s.t, err)
	return files
}

func TestOnlyBadInputFailsAJob(t *testing.T) {
	s := newSite(t)
	troubles := []error{engine.ErrOverloaded, engine.ErrBadKey, engine.ErrDeviceFault, engine.ErrOutOfMemory, os.ErrDeadlineExceeded, nil, engine.ErrBadInput}
	var tries atomic.Int64
	s.onProve = func(context.Context) error { return troubles[tries.Add(1)-1] }
	s.serving()
	assert.Equal(t, result{proof: []byte("c1")}, s.resultOf(s.seal("c1")))
	assert.Equal(t, result{failure: &callError{Message: "kiln: " + engine.ErrBadInput.Error()}}, s.resultOf(s.seal("c1")))
	s.await("an empty spool", func() bool { return len(s.spooled()) == 0 })
}

func TestAJobThatTheDiskDidNotTakeIsGivenBackAtAStop(t *testing.T) {
	s := newSite(t)
	s.onProve = untilCancelled
	stop := s.serving()
	require.NoError(t, os.RemoveAll(s.config.StateDir))
	id := s.seal("c1")
	stop()
	require.Contains(t, s.results, id, "Lotus would wait for ever")
	assert.Contains(t, s.results[id].failure.Message, "could not keep the job")
}

func TestJobsOutlastRestartsOfBothSides(t *testing.T) {
	s := newSite(t)
	s.onProve = untilCancelled
	stop := s.serving()
	seal, aborted := s.seal("c1"), s.seal("another")
	var update callID
	require.NoError(t, s.call("snap", &update, "ProveReplicaUpdate2", sectorRef{ProofType: 5}, cid.Undef, cid.Undef, cid.Undef, [][]byte{{'a'}, {'b'}}))
	s.await("proving", func() bool { return s.proofs == 3 })
	stop()
	assert.Empty(t, s.results)

	s.with(func() {
		s.results[aborted] = result{}
		s.onProve = func(context.Context) error {
			s.with(func() { s.away = true })
			return nil
		}
		s.keys[filecoin.Seal], s.keys[filecoin.Update] = engine.ErrBadKey, engine.ErrBadKey
	})
	s.start()
	s.refusal("snap", engine.ErrBadKey.Error())
	s.with(func() { clear(s.keys) })
	s.awaitLog("keeping a result")
	s.await("proving", func() bool { return s.proofs == 6 && s.away })
	s.with(func() { s.onProve = nil })
	s.await("an empty spool", func() bool { s.away = false; return len(s.spooled()) == 0 })
	assert.Equal(t, result{proof: []byte("c1")}, s.resultOf(seal))
	assert.Equal(t, result{proof: []byte("ab")}, s.resultOf(update))
}

func TestAJobThatKeepsEndingTheWorkerFailsAlone(t *testing.T) {
	s := newSite(t)
	s.config.Tasks, s.onProve = []string{"porep"}, untilCancelled
	stop := s.serving()
	id := s.seal("c1")
	for run := range maxStarts {
		s.await("proving", func() bool { return s.proofs > run })
		stop()
		stop = s.start()
	}
	assert.Contains(t, s.resultOf(id).failure.Message, "stopped 10 times")
	s.with(func() { s.onProve = nil })
	assert.Nil(t, s.resultOf(s.seal("c1")).failure)
}

func TestJobsThatManyRunsHaveBegunTakeTurns(t *testing.T) {
	s := newSite(t)
	s.config.Tasks, s.onProve = []string{"porep"}, untilCancelled
	stop := s.serving()
	s.seal("one")
	s.seal("another")
	begun := 0
	for run := range maxStarts {
		if begun++; run < aloneAfter {
			begun++
		}
		s.await("proving", func() bool { return s.proofs >= begun })
		stop()
		if run == maxStarts-1 {
			require.Equal(t, begun, s.proofs)
			s.with(func() { s.onProve = nil })
		}
		stop = s.start()
	}
	s.await("both results", func() bool { return len(s.results) == 2 })
	assert.Contains(t, s.logged(), "msg=proved")
}

func TestAJobThatKeepsEndingADaemonsProverIsGivenBack(t *testing.T) {
	s := newSite(t)
	var tries atomic.Int64
	s.onProve = func(context.Context) error {
		if tries.Add(1) > cuzk.CrashTries {
			return nil
		}
		return cuzk.ErrKillsProver
	}
	s.serving()
	assert.Equal(t, result{failure: &callError{Message: "kiln: " + cuzk.ErrKillsProver.Error()}}, s.resultOf(s.seal("c1")))
	tries.Store(1)
	assert.Equal(t, result{proof: []byte("c1")}, s.resultOf(s.seal("c1")))
}

// The first file is as version 1 of the spool wrote it.
func TestWhatAnEarlierRunLeft(t *testing.T) {
	s := newSite(t)
	s.config.Tasks = []string{"porep"}
	dir := filepath.Join(s.config.StateDir, "f01000")
	require.NoError(t, os.Mkdir(dir, 0o700))
	leave := func(version int, task, request string) callID {
		id := callID{abi.SectorID{Miner: 1000, Number: 7}, uuid.New()}
		text := fmt.Sprintf(`{"Version":%d,"Task":%q,"Call":{"Sector":{"Miner":1000,"Number":7},"ID":"%v"}}`+"\n%s", version, task, id.ID, request)
		require.NoError(t, os.WriteFile(filepath.Join(dir, id.ID.String()+".1.job"), []byte(text), 0o600))
		return id
	}
	request := `{"jsonrpc":"2.0","id":9,"method":"Filecoin.SealCommit2","params":[{"ID":{"Miner":1000,"Number":7},"ProofType":5},"YzE="]}`
	sound, cut, unserved, newer := leave(1, "porep", request), leave(1, "porep", request[:50]), leave(1, "snap", request), leave(2, "porep", request)
	s.serving()
	assert.Equal(t, result{proof: []byte("c1")}, s.resultOf(sound))
	assert.Contains(t, s.resultOf(cut).failure.Message, "damaged")
	assert.Contains(t, s.resultOf(unserved).failure.Message, "without this task")
	assert.Contains(t, s.logged(), newer.ID.String()+".1.job: this kiln knows no job of version 2")
	s.await("only the newer file", func() bool { return len(s.spooled()) == 1 })
}

func TestAJobIsProvedThoughItCannotBeKept(t *testing.T) {
	s := newSite(t)
	s.serving()
	require.NoError(t, os.RemoveAll(s.config.StateDir))
	assert.Equal(t, result{proof: []byte("c1")}, s.resultOf(s.seal("c1")))
	assert.Contains(t, s.logged(), "a restart would lose this job")
}

func TestTheBacklogIsBounded(t *testing.T) {
	s := newSite(t)
	s.config.Jobs, s.onProve = 1, untilCancelled
	s.serving()
	for held := range maxHeldPerJob {
		assert.Equal(t, held < 2, s.call("porep", nil, "Session") == nil, held)
		s.seal("c1")
	}
	assert.ErrorContains(t, s.call("porep", nil, "SealCommit2", sectorRef{}, []byte("c1")), "8 proofs are waiting already")
	assert.NoError(t, s.call("window-post", nil, "Session"))
}
