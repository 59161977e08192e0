package lotusworker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/proof"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
)

func challenges(sectors []abi.SectorNumber) (list []sectorChallenge) {
	for _, number := range sectors {
		list = append(list, sectorChallenge{SectorNumber: number})
	}
	return list
}

func (s *site) windowPoSt(sectors ...abi.SectorNumber) (joined string, skipped []abi.SectorNumber, err error) {
	var result windowPoStResult
	err = s.call("window-post", &result, "GenerateWindowPoSt", 10, 1000, challenges(sectors), 0, []byte{1})
	for _, id := range result.Skipped {
		assert.EqualValues(s.t, 1000, id.Miner)
		skipped = append(skipped, id.Number)
	}
	return string(result.PoStProofs.ProofBytes), skipped, err
}

func (s *site) winningPoSt(sector abi.SectorNumber) (string, error) {
	var proofs []proof.PoStProof
	if err := s.call("winning-post", &proofs, "GenerateWinningPoSt", 0, 1000, challenges([]abi.SectorNumber{sector}), []byte{1}); err != nil {
		return "", err
	}
	return string(proofs[0].ProofBytes), nil
}

// assertHandedOver checks for the broken connection on which Lotus turns to its next worker.
func assertHandedOver(t *testing.T, err error) {
	t.Helper()
	assert.ErrorIs(t, err, io.EOF)
}

func TestOneAnswerNamesEveryBadSectorAndNoOther(t *testing.T) {
	s := newSite(t)
	s.stores["dead"] = "http://" + unusedAddress(t)
	s.files = map[string]string{"main/2": "missing", "main/3": "damaged", "main/4": "empty", "main/5": "endless"}
	s.holders = map[abi.SectorNumber][]string{6: {}, 7: {"dead"}}
	s.serving()
	assert.Contains(t, s.logged(), "cannot reach some sectors")

	_, skipped, err := s.windowPoSt(1, 2, 3, 4, 5, 6, 7, 8)
	require.NoError(t, err)
	assert.Equal(t, []abi.SectorNumber{2, 3, 4, 5, 6, 7}, skipped)
	for _, cause := range []string{"no such file", "does not open comm_r", "is empty", "too large", "no storage path has", "connection refused"} {
		assert.Contains(t, s.logged(), cause)
	}
	_, skipped, err = s.windowPoSt(2, 6)
	require.NoError(t, err)
	assert.Len(t, skipped, 2)

	joined, skipped, err := s.windowPoSt(1, 8)
	require.NoError(t, err)
	assert.Equal(t, "1;8;", joined)
	assert.Empty(t, skipped)

	_, err = s.winningPoSt(3)
	assert.ErrorContains(t, err, "sector 3: does not open comm_r")
	_, err = s.winningPoSt(7)
	assertHandedOver(t, err)
	joined, err = s.winningPoSt(8)
	require.NoError(t, err)
	assert.Equal(t, "8;", joined)
}

func TestASecondCopyRescuesASector(t *testing.T) {
	s := newSite(t)
	s.files = map[string]string{"main/1": "missing", "main/2": "damaged", "main/3": "damaged", "spare/3": "damaged"}
	s.holders = map[abi.SectorNumber][]string{1: {"main", "spare"}, 2: {"main", "spare"}, 3: {"main", "spare"}}
	s.serving()
	joined, skipped, err := s.windowPoSt(1, 2, 4)
	require.NoError(t, err)
	assert.Equal(t, "1;2;4;", joined)
	assert.Empty(t, skipped)
	_, skipped, err = s.windowPoSt(1, 2, 3)
	require.NoError(t, err)
	assert.Equal(t, []abi.SectorNumber{3}, skipped)
}

func TestAMountThatHangsCostsOnlyItsOwnSectors(t *testing.T) {
	s := newSite(t)
	s.timing.window.silence = 2 * time.Second
	var all, hanging []abi.SectorNumber
	for number := range abi.SectorNumber(30 * readsPerStore) { // in turns, a minute of waiting
		if all = append(all, number); number%100 != 99 {
			hanging = append(hanging, number)
			s.holders[number], s.files[fmt.Sprint("spare/", number)] = []string{"spare"}, "hangs"
		}
	}
	s.serving()
	_, skipped, err := s.windowPoSt(all...)
	require.NoError(t, err)
	assert.Equal(t, hanging, skipped)
	assert.Contains(t, s.logged(), "no answer for 2s")
}

func TestAWinningPoStWaitsLongerForItsLastReplica(t *testing.T) {
	s := newSite(t)
	s.timing.winning.silence, s.timing.winning.lastSilence = time.Millisecond, time.Hour
	s.files = map[string]string{"main/1": "hangs", "spare/1": "slow"}
	s.holders[1] = []string{"main", "spare"}
	s.serving()
	joined, err := s.winningPoSt(1)
	require.NoError(t, err)
	assert.Equal(t, "slow", joined)
}

func TestNoSectorIsBlamedForAFaultOfTheIndexOrTheRequest(t *testing.T) {
	s := newSite(t)
	s.holders[2] = []string{"broken index"}
	s.onProve = func(context.Context) error { return fmt.Errorf("%w: other randomness", engine.ErrBadInput) }
	s.serving()
	_, _, err := s.windowPoSt(1, 2)
	assertHandedOver(t, err)
	_, _, err = s.windowPoSt(1)
	assert.ErrorContains(t, err, "other randomness")
	assert.NoError(t, s.call("window-post", nil, "Session"), "bad input says nothing about the prover")
	_, _, err = s.windowPoSt()
	assert.ErrorContains(t, err, "takes 1 to 4096 sectors, not 0")
}

func TestNoSectorIsSkippedForWantOfADescriptor(t *testing.T) {
	s := newSite(t)
	s.stores["main"] = "http://" + unusedAddress(t)
	at, err := s.config.FindMiner()
	require.NoError(t, err)
	w := &worker{Config: s.config, timing: s.timing, miner: newMiner(at)}
	transport := w.miner.http.Transport.(*http.Transport)
	dial := transport.DialContext
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != at.url.Host {
			return nil, &net.OpError{Op: "dial", Err: os.NewSyscallError("socket", syscall.EMFILE)}
		}
		return dial(ctx, network, address)
	}
	call := postCall{challenges: challenges([]abi.SectorNumber{1})}
	bad, err := w.provePoSt(t.Context(), newRole(tasks[1], "", 1), call, s.timing.window, nil)
	assert.Empty(t, bad)
	assert.ErrorIs(t, err, engine.ErrHostShortage)
	assert.ErrorIs(t, err, errHandOver)
}

func TestAPoStIsHandedOverWhenTheProverGoesAway(t *testing.T) {
	s := newSite(t)
	s.timing.winning.outage = 0
	s.onProve = func(ctx context.Context) error {
		s.with(func() { s.notReady = errors.New("the daemon is frozen") })
		return untilCancelled(ctx)
	}
	s.serving()
	_, err := s.winningPoSt(1)
	assertHandedOver(t, err)
	for _, task := range Tasks() {
		s.refusal(task, "the daemon is frozen")
	}
}

func TestAWinningPoStEndsWithItsEpoch(t *testing.T) {
	s := newSite(t)
	s.timing.winning.total, s.onProve = 50*time.Millisecond, untilCancelled
	s.serving()
	_, err := s.winningPoSt(1)
	assertHandedOver(t, err)
	assert.Contains(t, s.logged(), "no proof after 50ms")
}

func TestAPoStWaitsForRoom(t *testing.T) {
	s := newSite(t)
	var tries atomic.Int64
	s.onProve = func(context.Context) error {
		if tries.Add(1) < 5 {
			return engine.ErrOverloaded
		}
		return nil
	}
	s.serving()
	joined, _, err := s.windowPoSt(1)
	require.NoError(t, err)
	assert.Equal(t, "1;", joined)
}

func TestAStopLetsARunningPoStEnd(t *testing.T) {
	s := newSite(t)
	stop := s.serving()
	s.with(func() {
		s.onProve = func(ctx context.Context) error {
			go stop()
			s.refusal("window-post", "connection refused")
			return ctx.Err()
		}
	})
	joined, err := s.winningPoSt(1)
	require.NoError(t, err)
	assert.Equal(t, "1;", joined)
}
