package daemon

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/metadata"

	"github.com/kilnzk/kiln/daemon/client"
	"github.com/kilnzk/kiln/daemon/internal/child"
	"github.com/kilnzk/kiln/daemon/internal/fallback"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
)

// startPair returns two daemons that name each other, once the second has found the first.
func startPair(t *testing.T, second *fakeProver, secondsSettings ...string) (healthy, covering *testDaemon) {
	t.Helper()
	a, b := filepath.Join(t.TempDir(), "a"), filepath.Join(t.TempDir(), "b")
	healthy = startSupervised(t, map[string]string{"daemon.listen": a, "daemon.fallback": b, "srs.allow_unpublished_keys": "true"})
	settings := map[string]string{"daemon.listen": b, "daemon.fallback": a, "srs.allow_unpublished_keys": "true"}
	for i := 1; i < len(secondsSettings); i += 2 {
		settings[secondsSettings[i-1]] = secondsSettings[i]
	}
	covering = startWith(t, settings, second, true)
	eventually(t, func() bool { return covering.usableFallback() != nil })
	return healthy, covering
}

func TestAHostThatNeverHadACardServesThroughItsFallback(t *testing.T) {
	cardless := newFakeProver()
	cardless.openError.Store(new(func(child.Environment) error { return engine.ErrNoDevice }))
	healthy, d := startPair(t, cardless)
	close(healthy.fake.finish)
	for _, kind := range fil.Kinds() {
		d.goExpectProof(t, request(kind, "id", []byte("vanilla")))()
	}
	result, err := d.goProve(t.Context(), request(fil.WindowPoSt, "", []byte("damaged")))()
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(result.GetErrorMessage(), "move each named sector's sealed file"))

	assert.Equal(t, covered, d.currentState())
	d.assertHealth(t, serving, http.StatusOK)
	d.assertSamples(t, `kiln_fallback_proofs_total{proof_kind="winning_post"} 1`, "kiln_fallback_up 1", "kiln_prover_up 0", "cuzk_proofs_completed_total 4")
	healthy.assertSamples(t, "kiln_fallback_up 0") // or the two would vouch for each other
}

// Lotus's workers offer no task until its key has loaded.
func TestAHostWithoutACardPreloadsAtItsFallback(t *testing.T) {
	cardless := newFakeProver()
	cardless.openError.Store(new(func(child.Environment) error { return engine.ErrNoDevice }))
	healthy, d := startPair(t, cardless)
	node, err := client.New(client.Config{Address: d.address})
	require.NoError(t, err)
	defer node.Close()
	preload := func() error {
		_, err := node.Preload(t.Context(), filecoin.WindowPoSt, 2048)
		return err
	}
	healthy.fake.warm <- engine.ErrBadKey
	require.ErrorIs(t, preload(), engine.ErrBadKey)
	healthy.fake.warm <- nil
	require.NoError(t, preload())

	healthy.fake.setStatus(engine.Status{Keys: []engine.KeyStatus{{Name: "wpost-2k"}}})
	require.NoError(t, preload())
	assert.EqualValues(t, 2, healthy.fake.preloads.Load())

	forwarded := metadata.AppendToOutgoingContext(t.Context(), fallback.Header, "1")
	_, err = d.client.PreloadSRS(forwarded, &pb.PreloadSrsRequest{CircuitId: "wpost-2k"})
	assert.ErrorContains(t, err, "there is no prover")
}

func TestAPreloadUnderWayGoesToTheFallbackWhenTheCardsFail(t *testing.T) {
	healthy, d := startPair(t, newFakeProver())
	healthy.fake.warm <- nil
	preloaded := make(chan error, 1)
	go func() {
		preloaded <- errorOf(d.client.PreloadSRS(t.Context(), &pb.PreloadSrsRequest{CircuitId: "wpost-2k"}))
	}()
	eventually(t, func() bool { return d.fake.preloads.Load() == 1 })
	d.fake.breakCards()
	require.NoError(t, <-preloaded)
	assert.EqualValues(t, 1, healthy.fake.preloads.Load())
}

func TestTwoHostsWithoutCardsMakeNoLoop(t *testing.T) {
	a, b := startPair(t, newFakeProver())
	eventually(t, func() bool { return a.usableFallback() != nil })
	same := request(fil.WindowPoSt, "same", nil)
	mendB := b.fake.breakCards()
	atB := b.goExpectProof(t, same)
	a.waitForRuns(t, 1)
	atA := a.goExpectProof(t, same)
	a.waitForRuns(t, 2)

	a.fake.breakCards()
	a.waitForLog(t, "job cancelled.*forwarded=true.*forwards no forwarded job")
	a.waitForState(t, down)
	b.waitForState(t, down)
	assert.NotRegexp(t, "sent to the fallback.*forwarded=true", a.output()+b.output())

	close(b.fake.finish)
	mendB()
	atA()
	atB()
	for _, d := range []*testDaemon{a, b} {
		d.assertSamples(t, `kiln_jobs_cancelled_by_kind_total{proof_kind="window_post"} 0`, "cuzk_proofs_failed_total 0")
	}
}

func TestTheFirstProofWins(t *testing.T) {
	slow, d := startPair(t, newFakeProver())
	mend := d.fake.breakCards()
	expect := d.goExpectProof(t, request(fil.PoRep, "", nil))
	slow.waitForRuns(t, 1)
	close(d.fake.finish)
	mend()
	expect()
	eventually(t, func() bool { return len(slow.jobs.Unfinished()) == 0 })
	slow.assertSamples(t, `kiln_jobs_cancelled_by_kind_total{proof_kind="porep_c2"} 0`)
}

func TestOnlyAWinningPoStGoesToTheFallbackInAShortGap(t *testing.T) {
	healthy, d := startPair(t, newFakeProver())
	close(healthy.fake.finish)
	close(d.fake.finish)
	opened := make(chan error)
	d.fake.openError.Store(new(func(child.Environment) error { return <-opened }))
	d.fake.crash()
	eventually(t, func() bool { return d.provers.State().Restarts == 1 })
	seal := d.goExpectProof(t, request(fil.PoRep, "", nil))
	eventually(t, func() bool { return len(d.jobs.Unfinished()) == 1 })
	d.goExpectProof(t, request(fil.WinningPoSt, "", nil))()
	close(opened)
	seal()
	assert.EqualValues(t, 1, healthy.fake.runs.Load())
}

func TestAJobThatFailsHereIsOfferedToTheFallback(t *testing.T) {
	healthy, d := startPair(t, newFakeProver(), "srs.plain_keys", "true") // so its fake has no keys
	close(healthy.fake.finish)
	d.goExpectProof(t, request(fil.WindowPoSt, "", nil))()
	assert.Regexp(t, "failed on this host.*the disk has gone", d.output())

	result, err := d.goProve(t.Context(), request(fil.PoRep, "", []byte("bad")))()
	require.NoError(t, err)
	assert.Contains(t, result.GetErrorMessage(), "sector 7")
	assert.Equal(t, 1, strings.Count(d.output(), "sent to the fallback"))
}

func TestAFallbacksUnpublishedKeyIsRefused(t *testing.T) {
	healthy, d := startPair(t, newFakeProver(), "srs.plain_keys", "true", "srs.allow_unpublished_keys", "false")
	close(healthy.fake.finish)
	result, err := d.goProve(t.Context(), request(fil.WindowPoSt, "", nil))()
	require.NoError(t, err)
	assert.Empty(t, result.GetProof())
	assert.Contains(t, result.GetErrorMessage(), "the disk has gone")
	assert.Contains(t, d.output(), "a key that Filecoin did not publish")
}

func TestAMistypedFallbackIsReportedBeforeItIsNeeded(t *testing.T) {
	d := startSupervised(t, map[string]string{"daemon.fallback": filepath.Join(t.TempDir(), "mistyped")})
	d.waitForLog(t, "WARN.*the fallback cannot prove.*mistyped")
	d.assertSamples(t, "kiln_fallback_up 0")
}

func TestAWinningPoStThatIsLateGoesToTheFallbackToo(t *testing.T) {
	hung := newFakeProver()
	hung.outage = time.Millisecond
	healthy, d := startPair(t, hung)
	close(healthy.fake.finish)
	d.mustSubmit(t, request(fil.WindowPoSt, "", nil))
	d.goExpectProof(t, request(fil.WinningPoSt, "", nil))()
	assert.EqualValues(t, 1, healthy.fake.runs.Load())
}

func TestAFallbackCanBeNamedAfterTheCardsHaveFailed(t *testing.T) {
	healthy, d := startSupervised(t, nil), startSupervised(t, map[string]string{"srs.allow_unpublished_keys": "true"})
	close(healthy.fake.finish)
	d.waitForState(t, ready)
	d.fake.breakCards()
	d.waitForState(t, down)
	expect := d.goExpectProof(t, request(fil.WindowPoSt, "", nil))
	d.configure(t, fmt.Sprintf("daemon.fallback = %q", healthy.address))
	assert.ErrorContains(t, d.goReload(t.Context())(), "the new daemon.fallback is in force")
	expect()
}

func TestTwoFullHostsThatBothFailDoNotWaitForEachOther(t *testing.T) {
	a, b := startPair(t, newFakeProver())
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var answers []func() (*pb.AwaitProofResponse, error)
	for _, d := range []*testDaemon{a, b} {
		d.configure(t, "limits.max_queued_jobs = 1")
		require.NoError(t, d.goReload(ctx)())
		d.fake.jobError.Store(new(engine.ErrBadKey))
		answers = append(answers, d.goProve(ctx, request(fil.PoRep, "", nil)))
		d.waitForRuns(t, 1)
	}
	eventually(t, func() bool { return a.usableFallback() != nil && b.usableFallback() != nil })
	close(a.fake.finish)
	b.waitForWaitingCalls(t, fil.PoRep, 1)
	close(b.fake.finish)
	for _, answer := range answers {
		result, err := answer()
		require.NoError(t, err)
		assert.Equal(t, engine.ErrBadKey.Error(), result.GetErrorMessage())
	}
}

func TestAJobThatFailsAtTheFallbackIsSentAgain(t *testing.T) {
	healthy, d := startPair(t, newFakeProver())
	healthy.fake.jobError.Store(new(engine.ErrHostShortage))
	close(healthy.fake.finish)
	d.fake.breakCards()
	id := d.mustSubmit(t, request(fil.WindowPoSt, "", nil))
	d.waitForLog(t, "the fallback gave no proof")
	healthy.fake.jobError.Store(nil)
	assert.Equal(t, pb.AwaitProofResponse_COMPLETED, d.await(t, id).GetStatus())
}

func TestAJobThatFailsHereOutlastsReloadsAtBothEnds(t *testing.T) {
	first, second := startSupervised(t, nil), startSupervised(t, nil)
	d := startSupervised(t, map[string]string{"srs.plain_keys": "true", "srs.allow_unpublished_keys": "true"})
	name := func(peer *testDaemon) {
		d.configure(t, fmt.Sprintf("daemon.fallback = %q", peer.address))
		require.NoError(t, d.goReload(t.Context())())
	}
	name(first)
	eventually(t, func() bool { return d.usableFallback() != nil })
	forwarded := d.goExpectProof(t, request(fil.WindowPoSt, "", nil))
	first.waitForRuns(t, 1)

	opened := make(chan error)
	second.fake.openError.Store(new(func(child.Environment) error { return <-opened }))
	reloaded := second.goReload(t.Context())
	eventually(t, func() bool { return second.provers.State().PID == 0 })
	name(second)
	inTheGap := d.goExpectProof(t, request(fil.WindowPoSt, "", nil))
	d.waitForLog(t, "the fallback cannot prove")
	eventually(t, func() bool { return d.fake.failures.Load() == 2 })
	close(opened)
	require.NoError(t, reloaded())
	close(second.fake.finish)
	forwarded()
	inTheGap()
}

func TestAWindowPoStThatIsOverdueGoesToTheFallbackToo(t *testing.T) {
	hung := newFakeProver()
	hung.outage, hung.overdue = time.Hour, time.Millisecond
	healthy, d := startPair(t, hung)
	close(healthy.fake.finish)
	d.mustSubmit(t, request(fil.PoRep, "", nil))
	assert.Equal(t, pb.AwaitProofResponse_COMPLETED, d.await(t, d.mustSubmit(t, request(fil.WindowPoSt, "", nil))).GetStatus())
	assert.EqualValues(t, 1, healthy.fake.runs.Load())
}
