package keys

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/sys/atomicfile"
)

type deriverFunc func(context.Context, backend.DeriveRequest) error

func (f deriverFunc) Derive(ctx context.Context, req backend.DeriveRequest) error { return f(ctx, req) }

var halfway = backend.Checkpoint{Pieces: 2, Window: 8, Steps: 7}

// A stoppedKey has an unfinished file that a full disk has left halfway. It watches its derivations.
type stoppedKey struct {
	*ProvingKey
	unwatched
	target, partial string
	want            []byte
	notes           string
}

func (s *stoppedKey) Notef(format string, args ...any) { s.notes += fmt.Sprintf(format+"\n", args...) }

func newStoppedKey(t *testing.T) *stoppedKey {
	key, path, want := withDerived(t)
	require.NoError(t, os.Remove(path))
	s := &stoppedKey{ProvingKey: key, target: path, partial: filepath.Join(filepath.Dir(path), ".sample.derived.partial"), want: want}
	require.ErrorIs(t, s.derive(t, func(req backend.DeriveRequest) error {
		require.NoError(t, req.File.Resize(2*key.DerivedSize()))
		require.NoError(t, req.File.Record(halfway))
		return syscall.ENOSPC
	}), syscall.ENOSPC)
	require.NoFileExists(t, path)
	require.Contains(t, s.notes, "kept in "+s.partial)
	s.notes = ""
	return s
}

// derive writes the right points, unless first fails.
func (s *stoppedKey) derive(t *testing.T, first func(backend.DeriveRequest) error) error {
	return s.WriteDerived(t.Context(), s.target, deriverFunc(func(ctx context.Context, req backend.DeriveRequest) error {
		if err := first(req); err != nil {
			return err
		}
		return trapdoorDeriver{}.Derive(ctx, req)
	}), s)
}

func (s *stoppedKey) requireFinished(t *testing.T) {
	t.Helper()
	got, err := os.ReadFile(s.target)
	require.NoError(t, err)
	require.True(t, bytes.Equal(s.want, got))
	require.NoFileExists(t, s.partial)
}

func TestOnlyASoundCheckpointOfThisKeyIsResumed(t *testing.T) {
	changed := func(change func(*checkpointHeader)) func(*stoppedKey, []byte) []byte {
		return func(s *stoppedKey, _ []byte) []byte {
			own := s.newDerivedHeader()
			h := checkpointHeader{[16]byte([]byte(checkpointMagic)), backend.CheckpointVersion, own.VerifyingKey, own.Fingerprint, halfway}
			change(&h)
			return h.encode()
		}
	}
	const stepsAt = 95
	for name, c := range map[string]struct {
		contents func(s *stoppedKey, left []byte) []byte // nil for no file
		want     backend.Checkpoint
		note     string
	}{
		"as it was left":     {func(_ *stoppedKey, left []byte) []byte { return left }, halfway, ""},
		"deleted":            {nil, backend.Checkpoint{}, ""},
		"all but renamed":    {func(s *stoppedKey, _ []byte) []byte { return s.want }, backend.Checkpoint{Complete: true}, ""},
		"another's finished": {func(s *stoppedKey, _ []byte) []byte { return flipped(s.want, verifyingKeyAt) }, backend.Checkpoint{}, "another key"},
		"a flipped bit":      {func(_ *stoppedKey, left []byte) []byte { return flipped(left, stepsAt) }, backend.Checkpoint{}, "damaged checkpoint"},
		"cut off":            {func(_ *stoppedKey, left []byte) []byte { return left[:40] }, backend.Checkpoint{}, "damaged checkpoint"},
		"a later version":    {changed(func(h *checkpointHeader) { h.Version++ }), backend.Checkpoint{}, "version 2"},
		"another key":        {changed(func(h *checkpointHeader) { h.VerifyingKey[0]++ }), backend.Checkpoint{}, "another key"},
		"another circuit":    {changed(func(h *checkpointHeader) { h.Fingerprint[0]++ }), backend.Checkpoint{}, "another circuit"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStoppedKey(t)
			left, err := os.ReadFile(s.partial)
			require.NoError(t, err)
			require.NoError(t, os.Remove(s.partial))
			if c.contents != nil {
				require.NoError(t, os.WriteFile(s.partial, c.contents(s, left), 0o600))
			}
			var found backend.Checkpoint
			require.NoError(t, s.derive(t, func(req backend.DeriveRequest) error {
				found = req.File.Checkpoint()
				return nil
			}))
			require.Equal(t, c.want, found)
			s.requireFinished(t)
			if c.note == "" {
				require.Empty(t, s.notes)
			} else {
				require.Regexp(t, "^Starting over: .*partial .*"+c.note, s.notes)
			}
		})
	}
}

func TestWrongPointsOfAnEarlierRunAreMadeAgainOnce(t *testing.T) {
	for _, failures := range []int{1, 2} {
		s, found := newStoppedKey(t), []backend.Checkpoint{}
		err := s.derive(t, func(req backend.DeriveRequest) error {
			if found = append(found, req.File.Checkpoint()); len(found) > failures {
				return nil
			}
			_, _ = req.Checked.Write([]byte("must not count in the checksum"))
			require.NoError(t, req.File.Record(backend.Checkpoint{Complete: true}))
			return backend.ErrWrongPoints
		})
		require.Equal(t, []backend.Checkpoint{halfway, {}}, found)
		require.Equal(t, "Starting over: the work that was kept in "+s.partial+" is damaged\n", s.notes)
		if failures == 1 {
			require.NoError(t, err)
			s.requireFinished(t)
		} else {
			require.ErrorIs(t, err, backend.ErrWrongPoints)
			require.NoFileExists(t, s.target)
			require.NoFileExists(t, s.partial)
		}
	}
}

func TestASecondDerivationLeavesTheFirstAlone(t *testing.T) {
	s := newStoppedKey(t)
	require.NoError(t, s.derive(t, func(backend.DeriveRequest) error {
		require.ErrorIs(t, s.WriteDerived(t.Context(), s.target, trapdoorDeriver{}, nil), atomicfile.ErrBusy)
		return nil
	}))
	s.requireFinished(t)
}
