package device

import (
	"slices"
	"sync"
	"time"
)

// A Monitor sees every call into one card's driver. Such a call cannot be interrupted, and only its
// length tells a card that hangs from work that waits for a disk or a lock. The zero value is ready.
type Monitor struct {
	// Inject, if set before the card is used, lets a test delay a call or supply its error.
	Inject func(doing string) error

	mu      sync.Mutex
	started []time.Time // zero where a call has returned
}

// Call makes a call into the driver, unless Inject supplies an error for it.
func (m *Monitor) Call(doing string, call func() error) error {
	defer m.leave(m.enter())
	if m.Inject != nil {
		if err := m.Inject(doing); err != nil {
			return err
		}
	}
	return call()
}

// Always makes a call that waits for work or frees something. It is made whatever Inject answers,
// since the work that was enqueued earlier still runs.
func (m *Monitor) Always(doing string, call func() error) error {
	defer m.leave(m.enter())
	var injected error
	if m.Inject != nil {
		injected = m.Inject(doing)
	}
	if err := call(); err != nil {
		return err
	}
	return injected
}

// Stalled returns how long the oldest call under way has taken, or zero if there is none.
func (m *Monitor) Stalled() (longest time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, start := range m.started {
		if !start.IsZero() {
			longest = max(longest, time.Since(start))
		}
	}
	return longest
}

func (m *Monitor) enter() (place int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if place = slices.IndexFunc(m.started, time.Time.IsZero); place < 0 {
		place, m.started = len(m.started), append(m.started, time.Time{})
	}
	m.started[place] = time.Now()
	return place
}

func (m *Monitor) leave(place int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.started[place] = time.Time{}
}
