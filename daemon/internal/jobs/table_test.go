package jobs

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kilnzk/kiln/internal/fil"
)

func TestResultsAreBoundedInNumberAndAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := NewTable(Options{KeepFor: time.Minute, KeepMost: 2, Ended: func(*Job, Result) {}})
		var ids []string
		for range 3 {
			a := table.Submit(Submission{Run: func(context.Context, *Job) (Output, error) { return Output{}, nil }})
			ids = append(ids, a.Job.ID)
			time.Sleep(10 * time.Second)
		}
		assert.Nil(t, table.Find(ids[0]))
		assert.NotNil(t, table.Find(ids[1]))
		time.Sleep(45 * time.Second)
		assert.Nil(t, table.Find(ids[1]))
		assert.NotNil(t, table.Find(ids[2]))
	})
}

// Callers join, leave and cancel at random. Each job must end once, and
// no caller may get the proof of other content.
func TestRandomCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ended sync.Map
		table := NewTable(Options{KeepFor: time.Hour, KeepMost: 10, Ended: func(job *Job, result Result) {
			_, twice := ended.LoadOrStore(job, result.Outcome)
			assert.False(t, twice)
		}})
		var callers sync.WaitGroup
		for seed := range uint64(2000) {
			callers.Go(func() { call(t, table, rand.New(rand.NewPCG(seed, 0))) })
		}
		time.Sleep(90 * time.Second)
		table.Stop(Classes)
		callers.Wait()
		synctest.Wait()

		assert.Empty(t, table.Unfinished())
		outcomes := map[any]bool{}
		for _, outcome := range ended.Range {
			outcomes[outcome] = true
		}
		assert.Len(t, outcomes, 3)
	})
}

func call(t *testing.T, table *Table, random *rand.Rand) {
	upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
	time.Sleep(upTo(100 * time.Second))
	content, work := byte(random.IntN(40)), upTo(3*time.Second)
	a := table.Submit(Submission{
		Spec: Spec{Kind: fil.Kinds()[content%4], RequestID: "same"}, Content: [32]byte{content},
		Run: func(ctx context.Context, _ *Job) (Output, error) {
			select {
			case <-ctx.Done():
				return Output{}, ctx.Err()
			case <-time.After(work):
			}
			if content == 0 {
				return Output{}, errors.New("bad input")
			}
			return Output{Proof: []byte{content}}, nil
		},
	})
	patience, cancel := context.WithTimeout(context.Background(), upTo(4*time.Second))
	defer cancel()
	result, done := a.Job.Wait(patience)
	switch {
	case done && result.Outcome == Completed:
		assert.Equal(t, []byte{content}, result.Proof)
	case done:
		assert.Error(t, result.Err)
		assert.NotErrorIs(t, result.Err, errAbandoned, "cancelled under a caller who was waiting")
	case random.IntN(4) == 0:
		table.Cancel(a.Job)
	}
	table.Leave(a.Job)
}

func TestStoppingAClassAlsoStopsItsLaterJobs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := NewTable(Options{Ended: func(*Job, Result) {}})
		submit := func(kind fil.Kind) *Job {
			return table.Submit(Submission{Spec: Spec{Kind: kind}, Run: func(ctx context.Context, _ *Job) (Output, error) {
				select {
				case <-ctx.Done():
				case <-time.After(time.Minute):
				}
				return Output{}, ctx.Err()
			}}).Job
		}
		before := []*Job{submit(fil.PoRep), submit(fil.WindowPoSt)}
		table.Stop(WindowPoSt)
		for _, job := range append(before, submit(fil.Snap), submit(fil.WinningPoSt)) {
			result, _ := job.Wait(t.Context())
			assert.Equal(t, job.Kind.IsPoSt(), result.Outcome == Completed)
			assert.Equal(t, !job.Kind.IsPoSt(), result.Interrupted())
		}
	})
}
