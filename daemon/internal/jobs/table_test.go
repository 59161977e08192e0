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
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil"
)

func TestResultsAreBoundedInNumberAndAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := NewTable(Options{PerClass: 1, KeepFor: time.Minute, KeepMost: 2, Ended: func(*Job, Result) {}})
		var ids []string
		for range 3 {
			a, err := table.Submit(Submission{Run: func(context.Context, *Job) (Output, error) { return Output{}, nil }})
			require.NoError(t, err)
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

// Callers join, leave and cancel at random. Each job must end once, within its
// class's bound, and no caller may get the proof of other content.
func TestRandomCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const perClass = 5
		var ended sync.Map
		table := NewTable(Options{PerClass: perClass, KeepFor: time.Hour, KeepMost: 10, Ended: func(job *Job, result Result) {
			_, twice := ended.LoadOrStore(job, result.Outcome)
			assert.False(t, twice)
		}})
		var callers sync.WaitGroup
		for seed := range uint64(2000) {
			callers.Go(func() { call(t, table, rand.New(rand.NewPCG(seed, 0))) })
		}
		time.Sleep(90 * time.Second)
		table.Drain(time.Second, time.Second)
		callers.Wait()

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
	a, err := table.Submit(Submission{
		Kind: fil.Kinds()[content%4], RequestID: "same", Content: [32]byte{content},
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
	if err != nil {
		assert.True(t, errors.Is(err, ErrFull) || errors.Is(err, ErrDraining))
		return
	}
	assert.LessOrEqual(t, len(table.Unfinished()), int(Classes)*table.opts.PerClass)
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

func TestADrainGivesWinningPoStsOvertime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, start := NewTable(Options{PerClass: 8, Ended: func(*Job, Result) {}}), time.Now()
		submit := func(kind fil.Kind, takes time.Duration) (*Job, error) {
			a, err := table.Submit(Submission{Kind: kind, Run: func(ctx context.Context, _ *Job) (Output, error) {
				select {
				case <-ctx.Done():
				case <-time.After(takes):
				}
				return Output{}, ctx.Err()
			}})
			return a.Job, err
		}
		seal, _ := submit(fil.PoRep, time.Hour)
		go table.Drain(time.Minute, 5*time.Second)
		time.Sleep(59 * time.Second)
		quick, _ := submit(fil.WinningPoSt, 3*time.Second)
		slow, _ := submit(fil.WinningPoSt, time.Hour)
		for i, job := range []*Job{seal, quick, slow} {
			result, _ := job.Wait(t.Context())
			assert.Equal(t, []Outcome{Cancelled, Completed, Cancelled}[i], result.Outcome)
			assert.Equal(t, []float64{60, 62, 65}[i], time.Since(start).Seconds())
		}
		_, err := submit(fil.WinningPoSt, 0)
		assert.ErrorIs(t, err, ErrDraining)
	})
}
