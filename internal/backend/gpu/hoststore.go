package gpu

import (
	"sync"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

// A hostStore holds the points that a key streams, decoded and pinned. Cards that
// stream no more than it holds share it.
type hostStore struct {
	card    device.Card
	buf     []byte
	points  arrays // Host holds each array's points from Resident on
	release func() // of the host's budget

	mu       sync.Mutex
	users    int
	pinned   bool
	pinError error
}

// newHostStore allocates room for the streamed points. It has one user.
func newHostStore(card device.Card, points arrays, reserve func(int64) (func(), error)) (*hostStore, error) {
	_, bytes := points.bytes()
	s := &hostStore{card: card, points: points, release: func() {}, users: 1}
	if bytes == 0 {
		return s, nil
	}
	var err error
	if reserve != nil {
		if s.release, err = reserve(int64(bytes)); err != nil {
			return nil, err
		}
	}
	if s.buf, err = hostmem.Alloc(bytes); err != nil {
		s.release()
		return nil, err
	}
	rest := s.buf
	s.points.each(func(_ snark.Section, _ int, p *device.Points) {
		size := (p.Count - p.Resident) * p.Group.AffineBytes()
		p.Host, rest = rest[:size], rest[size:]
	})
	hostmem.Touch(s.buf)
	s.pinError = s.setPinned(true)
	return s, nil
}

// peerStore returns a peer's store that has all the streamed points, if any has.
func peerStore(peers []backend.Key, own *placement) *hostStore {
	if _, streamed := own.points.bytes(); streamed == 0 {
		return nil
	}
	for _, peer := range peers {
		other, covers := peer.(*key)
		covers = covers && other.form == own.form
		own.points.each(func(section snark.Section, part int, p *device.Points) {
			covers = covers && other.host.points[section][part].Resident <= p.Resident
		})
		if covers {
			return other.host
		}
	}
	return nil
}

// share adds a user, unless the last has gone.
func (s *hostStore) share() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users == 0 {
		return false
	}
	s.users++
	return true
}

// serve points each array's Host into the store.
func (s *hostStore) serve(points *arrays) {
	points.each(func(section snark.Section, part int, p *device.Points) {
		stored := &s.points[section][part]
		p.Host = stored.Host[(p.Resident-stored.Resident)*p.Group.AffineBytes():]
	})
}

func (s *hostStore) setPinned(pinned bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if pinned == s.pinned || len(s.buf) == 0 {
		return nil
	}
	if !pinned {
		s.card.Unpin(s.buf)
	} else if err := s.card.Pin(s.buf); err != nil {
		return err
	}
	s.pinned = pinned
	return nil
}

// leave removes a user. The memory goes with the last.
func (s *hostStore) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users--; s.users > 0 {
		return
	}
	if s.pinned {
		s.card.Unpin(s.buf)
	}
	hostmem.Free(s.buf)
	s.release()
}
