package client

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
)

// A simulated daemon fails each attempt until the time that it is back.
type simulated struct {
	connection
	back    time.Time
	failure error
	attempt time.Duration // until the answer, whatever that is
	state   string        // until it is back: one of the protocol's, "absent" or "frozen"
}

func (d simulated) Send(ctx context.Context, _ *pb.SubmitProofRequest) (*pb.ProveResponse, error) {
	select {
	case <-time.After(d.attempt):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if time.Now().Before(d.back) {
		return nil, d.failure
	}
	return &pb.ProveResponse{Result: &pb.AwaitProofResponse{Proof: []byte("proof")}}, nil
}

func (d simulated) Status(ctx context.Context) (*pb.GetStatusResponse, error) {
	switch {
	case !time.Now().Before(d.back):
		d.state = "ready"
	case d.state == "absent":
		return nil, ErrUnavailable
	case d.state == "frozen":
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return &pb.GetStatusResponse{Daemon: &pb.DaemonStatus{State: d.state}}, nil
}

func TestHowLongACallWaits(t *testing.T) {
	const (
		seal, update    = pb.ProofKind_POREP_SEAL_COMMIT, pb.ProofKind_SNAP_DEALS_UPDATE
		window, winning = pb.ProofKind_WINDOW_POST_PARTITION, pb.ProofKind_WINNING_POST
		day             = 24 * time.Hour
	)
	absent, full := simulated{failure: ErrUnavailable, state: "absent"}, simulated{failure: engine.ErrOverloaded}
	holding := func(state string) simulated { return simulated{attempt: day, state: state} }
	for name, c := range map[string]struct {
		kind                      pb.ProofKind
		daemon                    simulated
		outage, maxWait, deadline time.Duration
		want                      error
		ends, slack               time.Duration
	}{
		"a seal outlasts any outage":        {kind: seal, daemon: absent, outage: day, ends: day, slack: longestBulkPause},
		"an update waits for room":          {kind: update, daemon: full, outage: day, ends: day, slack: longestBulkPause},
		"a WindowPoSt waits for room":       {kind: window, daemon: full, outage: 9 * time.Minute, ends: 9 * time.Minute, slack: longestBulkPause},
		"a WindowPoSt gives up":             {kind: window, daemon: absent, outage: day, want: ErrUnavailable, ends: 10 * time.Minute},
		"the queue stays full":              {kind: window, daemon: full, outage: day, want: engine.ErrOverloaded, ends: 10 * time.Minute},
		"a WinningPoSt outlasts a blip":     {kind: winning, daemon: absent, outage: 8 * time.Second, ends: 8 * time.Second, slack: time.Second / 2},
		"a WinningPoSt gives up":            {kind: winning, daemon: absent, outage: day, want: ErrUnavailable, ends: 10 * time.Second},
		"however long MaxWait is":           {kind: winning, daemon: absent, outage: day, maxWait: time.Hour, want: ErrUnavailable, ends: 10 * time.Second},
		"and on a daemon without a prover":  {kind: winning, daemon: holding("down"), outage: day, want: ErrUnavailable, ends: 10 * time.Second, slack: time.Second},
		"and on a frozen one":               {kind: winning, daemon: holding("frozen"), outage: day, want: ErrUnavailable, ends: 10 * time.Second, slack: 2 * time.Second},
		"and on one that is starting":       {kind: winning, daemon: holding("starting"), outage: day, want: ErrUnavailable, ends: 10 * time.Second, slack: time.Second},
		"a held WindowPoSt gives up":        {kind: window, daemon: holding("down"), outage: day, want: ErrUnavailable, ends: 10 * time.Minute, slack: askEvery},
		"but waits for a slow start":        {kind: window, daemon: holding("starting"), outage: day, ends: day},
		"and for a prover that is back":     {kind: window, daemon: holding("down"), outage: 9 * time.Minute, ends: day},
		"a held seal waits":                 {kind: seal, daemon: holding("down"), outage: day, ends: day},
		"a slow WinningPoSt is not cut off": {kind: winning, daemon: simulated{attempt: time.Minute}, ends: time.Minute},
		"a deadline replaces the limit":     {kind: winning, daemon: absent, outage: day, deadline: time.Minute, want: context.DeadlineExceeded, ends: time.Minute},
		"MaxWait limits seal work":          {kind: seal, daemon: absent, outage: day, maxWait: time.Hour, want: ErrUnavailable, ends: time.Hour},
		"MaxWait counts dropped uploads":    {kind: seal, daemon: simulated{failure: ErrUnavailable, attempt: time.Minute}, outage: day, maxWait: 10 * time.Second, want: ErrUnavailable, ends: 2 * time.Minute, slack: time.Second},
		"MaxWait cuts no proof short":       {kind: seal, daemon: simulated{failure: ErrUnavailable, attempt: time.Hour}, outage: 90 * time.Minute, maxWait: time.Second, ends: 2 * time.Hour, slack: time.Second},
		"a job's own failure is the end":    {kind: seal, daemon: simulated{failure: engine.ErrBadInput}, outage: day, want: engine.ErrBadInput},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start, ctx := time.Now(), t.Context()
				if c.deadline != 0 {
					limited, cancel := context.WithTimeout(ctx, c.deadline)
					defer cancel()
					ctx = limited
				}
				c.daemon.back = start.Add(c.outage)
				client := &Client{daemon: c.daemon, maxWait: c.maxWait, log: slog.New(slog.DiscardHandler), open: t.Context()}
				proof, err := client.prove(ctx, &pb.SubmitProofRequest{ProofKind: c.kind})
				require.ErrorIs(t, err, c.want)
				assert.Equal(t, err == nil, string(proof) == "proof")
				assert.WithinRange(t, time.Now(), start.Add(c.ends), start.Add(c.ends+c.slack))
			})
		})
	}
}

func TestALongWaitIsLoggedEveryFiveMinutes(t *testing.T) {
	const outage = 12 * time.Minute
	for cause, daemon := range map[string]simulated{
		"no such file": {failure: fmt.Errorf("%w: no such file", ErrUnavailable)},
		"it is down":   {attempt: outage, state: "down"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var log strings.Builder
			daemon.back = time.Now().Add(outage)
			client := &Client{daemon: daemon, log: slog.New(slog.NewTextHandler(&log, nil)), open: t.Context()}
			_, err := client.prove(t.Context(), &pb.SubmitProofRequest{ProofKind: pb.ProofKind_POREP_SEAL_COMMIT})
			require.NoError(t, err)
			synctest.Wait()
			assert.Equal(t, 3, strings.Count(log.String(), cause))
		})
	}
}
