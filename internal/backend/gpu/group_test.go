package gpu

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/frontend"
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

// enqueueSecondJob adds a run for each of the first job's witnesses.
func (p *party) enqueueSecondJob() {
	for _, sample := range p.samples {
		p.runs = append(p.runs, p.key.Enqueue(sample.Witness.Buffer, backend.RunOptions{Grouping: grouping.Rule{Job: 2, JobSize: len(p.samples)}}))
	}
	p.want = slices.Concat(p.want, p.want)
}

// finishInOnePass computes the last run, and collects them all. The others must be pending.
func (p *party) finishInOnePass() {
	p.t.Helper()
	last := len(p.runs) - 1
	p.finish(last)
	var moved int64
	for i, r := range p.runs {
		require.True(p.t, i == last || p.await(i))
		require.Equal(p.t, uint64(1), r.Pass())
		moved += movedBytes(r.Spans())
		p.collect(i)
	}
	require.Equal(p.t, p.check(p.t, p.key).moved, moved, "all the runs move what one does")
}

func TestOnePassServesAWholeJob(t *testing.T) {
	p := newParty(t, 3)
	p.leavePending(0, 1)
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	_, err := p.runs[0].Await(ctx)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	p.finishInOnePass()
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

func TestAPassReadsNoWitnessAfterItsRunIsReleased(t *testing.T) {
	p := newParty(t, 4)
	p.leavePending(0)
	witness := slices.Clone(p.samples[1].Witness.Buffer)
	p.runs[1].(*run).witness = witness
	var reused sync.WaitGroup
	reused.Go(func() { // The race detector reports a later read.
		p.runs[1].Release()
		clear(witness)
	})
	p.leavePending(2)
	reused.Wait()
	p.finish(3)
	for _, i := range []int{0, 2, 3} {
		require.True(t, i == 3 || p.await(i))
		p.collect(i)
	}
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

func TestOnePassServesTheJobsThatWaitWhenTheFirstComputes(t *testing.T) {
	p := newParty(t, 2)
	k := p.key.(*key)
	// The card is busy with a run that needs no pass.
	pass, _ := (&run{key: k}).nextPass(false)
	require.Nil(t, pass)
	p.enqueueSecondJob()
	p.leavePending(0, 1, 2)
	p.finishInOnePass()
}

func TestTheBitsOfEveryChunkFitTheWidest(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		d := density{Query: &frontend.Query{}, private: 64 * (1 + random.IntN(20))}
		for range d.private / 64 {
			d.isWide = append(d.isWide, random.Uint64()&random.Uint64())
			d.PrivateHasPoint = append(d.PrivateHasPoint, random.Uint64()*uint64(random.IntN(2)))
		}
		_, count := d.counts()
		chunk, scalars, widest := 1+random.IntN(200), d.bitScalars(), 0
		for first := 0; first < count; first += chunk {
			widest = max(widest, 8*(scalars.item(min(first+chunk, count)-1, true)/64+1-scalars.item(first, true)/64))
		}
		require.Equal(t, widest, d.widestChunk(chunk))
	}
}

func TestASlowPassThatHasBarelyBegunStartsAgainForANewJob(t *testing.T) {
	for lastPass, passes := range map[time.Duration]uint64{24 * time.Hour: 1, time.Nanosecond: 2} {
		p := newParty(t, 2)
		k := p.key.(*key)
		k.enqueued.lastPass = lastPass
		p.leavePending(0)
		p.enqueueSecondJob()
		if passes == 1 {
			p.leavePending(1, 2)
			// Starting again woke the pending runs. Each goes back to waiting, as it does in the engine.
			ended, cancel := context.WithCancel(t.Context())
			cancel()
			for _, r := range p.runs[:2] {
				_, err := r.Await(ended)
				require.ErrorIs(t, err, context.Canceled)
			}
		} else {
			p.finish(1)
			p.runs[1].(*run).releaseResults()
			p.leavePending(2)
		}
		p.finish(3)
		require.Equal(t, passes, k.device.passes.Load())
		require.Less(t, k.enqueued.lastPass, time.Hour)
		for i := range p.runs {
			require.True(t, p.await(i))
			p.collect(i)
		}
	}
}

func TestAPassDoesNotStartAgainWithoutOneOfItsMembers(t *testing.T) {
	p := newParty(t, 1)
	k := p.key.(*key)
	k.enqueued.lastPass = 24 * time.Hour
	enqueue := func(job uint64, size, count int) {
		for range count {
			p.runs = append(p.runs, k.Enqueue(p.samples[0].Witness.Buffer, backend.RunOptions{Grouping: grouping.Rule{Job: job, JobSize: size}}))
			p.want = append(p.want, p.want[0])
		}
	}
	// The first run stands for the end of a long job, whose size counts partitions of earlier passes.
	p.runs[0].(*run).JobSize = 3
	enqueue(2, 1, 1)
	p.leavePending(0)
	enqueue(3, 2, 2)
	p.finish(1)
	require.True(t, p.await(0), "it needs no second pass")
	p.collect(0)
	p.collect(1)
	p.runs[2].Release()
	p.runs[3].Release()
}
