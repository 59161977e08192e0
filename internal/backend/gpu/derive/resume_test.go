package derive

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/r1cs/testcircuit"
	"github.com/kilnzk/kiln/internal/snark"
)

var errKilled = errors.New("killed")

// Each step is killed once just before its checkpoint, and all that it wrote is lost. So every run
// starts from another checkpoint, and a step that wrote over its own input could not be taken again.
func TestAKillInEveryStepLosesOnlyThatStep(t *testing.T) {
	t.Parallel()
	card, key := devicetest.Card(t), newSampleKey(testcircuit.New(t, 1, 1).System, nil)
	for pieces, steps := range map[int]int{1: 3, 2: 14, 4: 28} {
		t.Run(fmt.Sprint(pieces), func(t *testing.T) {
			t.Parallel()
			var killedAt uint32
			var done, total int64
			file := &memoryFile{progress: func(d, all int64) { done, total = d, all }}
			file.beforeRecord = func(next backend.Checkpoint) error {
				if next.Steps <= killedAt {
					return nil
				}
				for _, write := range file.unflushed {
					clear(write)
				}
				killedAt, file.unflushed = next.Steps, nil
				return errKilled
			}
			for step := range steps {
				_, err := key.derive(t.Context(), t, card, 13, pieces, file)
				require.ErrorIs(t, err, errKilled)
				require.EqualValues(t, step, file.checkpoint.Steps)
			}
			// The second of these has only the check left.
			for range 2 {
				got, err := key.derive(t.Context(), t, card, 13, pieces, file)
				require.NoError(t, err)
				require.True(t, slices.Equal(key.derived(), got))
				require.True(t, file.checkpoint.Complete)
				require.Equal(t, total, done)
			}
			require.NotContains(t, file.notes, "Starting over")
		})
	}
}

// stoppedAfter returns the file of a derivation that was killed after so many steps.
func (k *sampleKey) stoppedAfter(t *testing.T, steps uint32, window, pieces int) *memoryFile {
	file := &memoryFile{beforeRecord: func(next backend.Checkpoint) error {
		if next.Steps > steps {
			return errKilled
		}
		return nil
	}}
	_, err := k.derive(t.Context(), t, devicetest.Card(t), window, pieces, file)
	require.ErrorIs(t, err, errKilled)
	file.beforeRecord, file.notes = nil, ""
	return file
}

func TestACheckpointKeepsItsPiecesIfTheyFit(t *testing.T) {
	t.Parallel()
	card, key := devicetest.Card(t), newSampleKey(longColumns(t, 8), nil)
	for _, c := range []struct {
		before, room, window, after int
		note                        string
	}{
		{before: 4, room: 1, window: 16, after: 4, note: "Going on from"},
		{before: 2, room: 4, window: 16, after: 4, note: "Starting over: sample.partial"},
		{before: 2, room: 2, window: 8, after: 2, note: "Starting over: sample.partial"},
	} {
		file := key.stoppedAfter(t, 9, 16, c.before)
		got, err := key.derive(t.Context(), t, card, c.window, c.room, file)
		require.NoError(t, err)
		require.True(t, slices.Equal(key.derived(), got))
		require.EqualValues(t, c.after, file.checkpoint.Pieces)
		require.Contains(t, file.notes, c.note)
	}
}

func TestDamageToAnEarlierRunsWorkIsFound(t *testing.T) {
	t.Parallel()
	card, key := devicetest.Card(t), newSampleKey(longColumns(t, 2), nil)
	s := newShape(key.sys, 8)
	s.pieces = 2
	r, onTheCurve := s.regions(), key.sections[snark.H][:pointBytes]
	for _, c := range []struct {
		steps  uint32
		region region
		point  []byte
		cause  string
	}{
		{2, r.rows, make([]byte, pointBytes), fmt.Sprint("point ", r.rows+1, " of sample.partial was damaged")},
		{2, r.rows, onTheCurve, "section h does not agree"},
		{6, r.l, onTheCurve, "section l does not agree"},
		{13, r.h, onTheCurve, "section h does not agree"}, // which no step reads again
	} {
		file := key.stoppedAfter(t, c.steps, 8, 2)
		copy(file.data[c.region.offset(1):], c.point)
		_, err := key.derive(t.Context(), t, card, 8, 2, file)
		require.ErrorIs(t, err, backend.ErrWrongPoints)
		require.ErrorContains(t, err, c.cause)
		require.NotErrorIs(t, err, snark.ErrBadKey)
	}

	file := &memoryFile{data: key.derived(), checkpoint: backend.Checkpoint{Complete: true}}
	copy(file.data[len(file.data)-pointBytes:], onTheCurve)
	_, err := key.derive(t.Context(), t, card, 8, 1, file)
	require.ErrorContains(t, err, "section l does not agree")
}
