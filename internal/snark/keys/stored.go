package keys

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

// A computedKey is the source of a development key's points. Cards read a key again and again, so
// the first that loads it has it computed into a store, which lasts while any card holds the key.
type computedKey struct {
	key *ProvingKey
	// multiplying, if set, does the work in place of the device that loads the key.
	multiplying backend.Device

	mu     sync.Mutex // never held during the computation, whose card might hang
	stored *store
}

// ComputeOn has dev do the multiplications, if spec is that of a development key.
func ComputeOn(dev backend.Device, spec *frontend.KeySpec) {
	if c, ok := spec.Source.(*computedKey); ok {
		c.multiplying = dev
	}
}

func (c *computedKey) Open(context.Context) (frontend.Reader, error) {
	return nil, errors.New("only a device can compute a development key")
}

// Compute implements backend.Computed.
func (c *computedKey) Compute(ctx context.Context, dev backend.Device, req backend.KeyRequest) (frontend.Reader, error) {
	c.mu.Lock()
	stored := c.stored
	c.mu.Unlock()
	if stored != nil && stored.share() {
		return stored, nil
	}
	release, err := req.Reserve(scalarBytes(c.key.sys, c.key.form))
	if err != nil {
		return nil, err
	}
	multiplying := cmp.Or(c.multiplying, dev)
	src, err := newComputedSource(c.key.sys, c.key.form, multiplying, release)
	if err != nil || !dev.Info().GPU { // The CPU reads a key once, and in order.
		return src, err
	}
	defer src.Close()
	if stored, err = c.newStore(req); err != nil {
		return nil, err
	}
	scan := backend.Scan{Key: req.Key, Reader: src, Chunk: chunkFor(multiplying), Progress: req.Progress}
	if err := scan.Run(ctx, stored.put); err != nil {
		return nil, errors.Join(err, stored.Close())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stored = stored
	return stored, nil
}

// StoreDir returns the folder for a development key that the memory budget cannot hold. It is not
// /tmp, which is often in RAM.
func StoreDir() string { return cmp.Or(os.Getenv("TMPDIR"), "/var/tmp") }

// A store holds a key's points in RAM if the budget allows, and otherwise in a file without a name.
type store struct {
	layout layout
	file   *os.File

	mu      sync.RWMutex
	users   int
	memory  []byte
	release func()
}

// newStore returns a store that has one user.
func (c *computedKey) newStore(req backend.KeyRequest) (s *store, err error) {
	s = &store{users: 1, layout: newLayout(c.key.sys, c.key.form, snark.Sections, 0, 0)}
	if s.release, err = req.Reserve(s.layout.size); err == nil {
		if s.memory, err = hostmem.Alloc(int(s.layout.size)); err != nil {
			s.release()
		}
		return s, err
	}
	if s.file, err = os.CreateTemp(StoreDir(), "kiln-key-"); err != nil {
		return nil, s.noRoom(err)
	}
	if err = os.Remove(s.file.Name()); err != nil {
		return nil, errors.Join(s.noRoom(err), s.file.Close())
	}
	return s, nil
}

// noRoom returns an error for which hostmem.IsShortage holds, so that the key is not blamed.
func (s *store) noRoom(cause error) error {
	return fmt.Errorf("%w: a development key of %s fits neither the memory budget nor %s (%s); set TMPDIR to a disk that has room",
		syscall.ENOMEM, bytesize.Format(s.layout.size), StoreDir(), cause.Error())
}

func (s *store) put(query, first int, data []byte) error {
	if s.file == nil {
		copy(s.memory[s.layout.offset(query, first):], data)
	} else if _, err := s.file.WriteAt(data, s.layout.offset(query, first)); err != nil {
		return s.noRoom(err)
	}
	return nil
}

// share adds a user, unless the last has gone.
func (s *store) share() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users > 0 {
		s.users++
	}
	return s.users > 0
}

func (s *store) Name(int) string  { return computedName }
func (s *store) Identity() string { return "" }

func (s *store) ReadPoints(_ context.Context, query, first int, dst []byte) error {
	if s.file != nil {
		if _, err := s.file.ReadAt(dst, s.layout.offset(query, first)); err != nil {
			return snark.BlameKey(computedName, err)
		}
		return nil
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.users == 0 {
		return os.ErrClosed
	}
	copy(dst, s.memory[s.layout.offset(query, first):])
	return nil
}

// Close removes a user. The points go with the last.
func (s *store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch s.users--; {
	case s.users > 0:
	case s.file != nil:
		return s.file.Close()
	default:
		hostmem.Free(s.memory)
		s.release()
	}
	return nil
}
