package gpu

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/backend/grouping"
	"github.com/kilnzk/kiln/internal/snark"
)

// A party is the enqueued runs of one job, over a key whose bits all stream.
type party struct {
	*fixture
	t    *testing.T
	key  backend.Key
	runs []backend.Run
	// held keeps the pass from reading B2, and so from ending.
	held atomic.Bool
}

func newParty(t *testing.T, size int) *party {
	p := &party{fixture: newFixture(t, 9, size), t: t}
	k := loadKey(t, openTest(t, 0), p.request()).(*key)
	for a := range k.arrays() {
		if a.isBits {
			k.drop(&a.allocation)
			k.allocations = slices.DeleteFunc(k.allocations, func(b *allocation) bool { return b == &a.allocation })
		}
	}
	require.Equal(t, 4, k.Placement().MaxGroupSize)
	hook := func(section snark.Section) {
		for section == snark.B2 && p.held.Load() {
			time.Sleep(time.Millisecond)
		}
	}
	p.onRead.Store(&hook)
	t.Cleanup(func() { p.held.Store(false) })
	p.key = k
	for _, sample := range p.samples {
		p.runs = append(p.runs, k.Enqueue(sample.Witness.Buffer, backend.RunOptions{Grouping: grouping.Rule{Job: 1, JobSize: size}}))
	}
	return p
}

// leavePending computes some runs while the pass cannot end.
func (p *party) leavePending(indexes ...int) {
	p.t.Helper()
	p.held.Store(true)
	defer p.held.Store(false)
	for _, i := range indexes {
		require.NoError(p.t, p.runs[i].Upload())
		require.ErrorIs(p.t, p.runs[i].Compute(p.t.Context(), backend.ComputeOptions{}), backend.ErrPending)
	}
}

func (p *party) await(i int) bool {
	p.t.Helper()
	finished, err := p.runs[i].Await(p.t.Context())
	require.NoError(p.t, err)
	return finished
}

func (p *party) collect(i int) {
	p.t.Helper()
	got, err := p.runs[i].Collect()
	require.NoError(p.t, err)
	p.runs[i].Release()
	requireSums(p.t, p.want[i], got)
}

func (p *party) finish(i int) {
	p.t.Helper()
	require.NoError(p.t, p.runs[i].Upload())
	require.NoError(p.t, p.runs[i].Compute(p.t.Context(), backend.ComputeOptions{}))
}

func TestOnePassServesAWholeJob(t *testing.T) {
	p := newParty(t, 3)
	p.leavePending(0, 1)
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	_, err := p.runs[0].Await(ctx)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	p.finish(2)
	var moved int64
	for i, r := range p.runs {
		require.True(t, i == 2 || p.await(i))
		require.Equal(t, uint64(1), r.Pass())
		moved += movedBytes(r.Spans())
		p.collect(i)
	}
	require.Equal(t, p.check(t, p.key).moved, moved, "three runs move what one does")
}

func TestAPendingRunFinishesAPassThatTheOthersLeave(t *testing.T) {
	p := newParty(t, 4)
	p.leavePending(0, 1)
	p.runs[2].Release()
	p.runs[3].Release()
	require.False(t, p.await(1))
	require.NoError(t, p.runs[1].Compute(t.Context(), backend.ComputeOptions{}))
	require.True(t, p.await(0))
	p.collect(0)
	p.collect(1)
}

func TestAPassThatLosesTheWorkspaceGoesOn(t *testing.T) {
	for name, lose := range map[string]func(p *party){
		"to an urgent run with B1": func(p *party) {
			w := p.samples[2].Witness
			urgent := stageWith(p.t, p.key, w, backend.RunOptions{SumUnused: true, Grouping: grouping.Rule{Urgency: 1}})
			requireSums(p.t, prove(p.t, loadKey(p.t, cpu.Open(), p.request()), w), finish(p.t, urgent, backend.ComputeOptions{}))
		},
		"to another key": func(p *party) {
			other := newFixture(p.t, 5, 1)
			other.check(p.t, loadKey(p.t, p.key.(*key).device, other.request()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newParty(t, 3)
			p.leavePending(0)
			pass := p.runs[0].(*run).pass
			lose(p)
			p.leavePending(1)
			require.Same(t, pass, p.key.(*key).workspace.pass)
			p.finish(2)
			for i := range p.runs {
				require.True(t, i == 2 || p.await(i))
				p.collect(i)
			}
		})
	}
}

func TestAPassThatFailsStartsOver(t *testing.T) {
	p := newParty(t, 3)
	p.leavePending(0)
	require.NoError(t, p.runs[2].Upload())
	p.cutOff.Store(new(snark.B2))   // Only the pass streams it.
	p.runs[1].(*run).pending = true // So the third does not leave the pass to the second.
	require.ErrorIs(t, p.runs[2].Compute(t.Context(), backend.ComputeOptions{}), snark.ErrBadKey)
	p.runs[2].Release()
	p.cutOff.Store(nil)
	require.False(t, p.await(0))
	require.ErrorIs(t, p.runs[0].Compute(t.Context(), backend.ComputeOptions{}), backend.ErrPending)
	p.finish(1)
	require.True(t, p.await(0))
	p.collect(0)
	p.collect(1)
}

func TestARunIsNotReleasedWhileAPassUploadsItsBits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newParty(t, 2)
		k, proceed, released := p.key.(*key), make(chan struct{}), make(chan struct{})
		pass, _ := p.runs[0].(*run).nextPass(true)
		k.device.card.Monitor().Inject = func(doing string) error {
			if doing == "wait for the card" {
				<-proceed
			}
			return nil
		}
		go func() { assert.NoError(t, pass.uploadBitmaps(nil)) }()
		synctest.Wait()
		go func() {
			p.runs[1].Release()
			close(released)
		}()
		synctest.Wait()
		select {
		case <-released:
			t.Error("its witness could be reused while the card reads it")
		default:
		}
		close(proceed)
		<-released
		synctest.Wait()
		p.finish(0)
		p.collect(0)
	})
}

func TestARunDoesNotWaitForCompanyThatIsNotEnqueued(t *testing.T) {
	p := newParty(t, 2)
	p.runs[1].Release()
	p.finish(0)
	require.Zero(t, p.runs[0].Pass())
	p.collect(0)
}

func TestRunsWithAndWithoutB1ShareAPass(t *testing.T) {
	p := newParty(t, 2)
	p.runs[1].Release()
	p.runs[1] = p.key.Enqueue(p.samples[1].Witness.Buffer, backend.RunOptions{SumUnused: true, Grouping: grouping.Rule{Job: 1, JobSize: 2}})
	p.want[1] = prove(t, loadKey(t, cpu.Open(), p.request()), p.samples[1].Witness)
	p.leavePending(0)
	p.finish(1)
	require.True(t, p.await(0))
	p.collect(0)
	p.collect(1)
}

func TestALaterPassOverResidentBitsWaitsForAnotherJob(t *testing.T) {
	for _, resident := range []bool{false, true} {
		p := newParty(t, 2)
		if resident {
			p.runs[0].Release()
			p.runs[1].Release()
			p.key, p.runs = loadKey(t, openTest(t, 0), p.request()), nil
		}
		enqueueJob := func() {
			rule := grouping.Rule{Job: uint64(1 + len(p.runs)/2), JobSize: 2}
			for _, sample := range p.samples {
				p.runs = append(p.runs, p.key.Enqueue(sample.Witness.Buffer, backend.RunOptions{Grouping: rule}))
			}
		}
		if resident {
			enqueueJob()
		}
		// The card is busy with a run that needs no pass.
		busy := &run{key: p.key.(*key)}
		require.Equal(t, resident, busy.key.enqueued.nextGroup(busy, false) == nil)
		require.Len(t, busy.key.enqueued.nextGroup(p.runs[0].(*run), false), 2, "no run waits for its own pass")
		enqueueJob()
		require.Len(t, busy.key.enqueued.nextGroup(busy, false), 4)

		p.want = slices.Concat(p.want, p.want)
		for _, r := range p.runs {
			require.NoError(t, r.Upload())
			if err := r.Compute(t.Context(), backend.ComputeOptions{}); err != nil {
				require.ErrorIs(t, err, backend.ErrPending)
			} else {
				require.NoError(t, r.(*run).runner.Finish())
				r.(*run).releaseResults()
			}
		}
		for i, r := range p.runs {
			require.True(t, p.await(i))
			require.Equal(t, uint64(1), r.Pass())
			p.collect(i)
		}
	}
}
