package gpu

import (
	"context"
	"errors"
	"sync"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// A heldKey is the points of a key that has no file and does not fit its card, in host
// memory. It stands in for the file, and cards share it.
type heldKey struct {
	form     snark.Form
	names    [snark.Sections]string
	buf      []byte
	sections [snark.Sections][]byte
	release  func() // of the host's budget

	mu    sync.Mutex
	users int
}

// hold reads all of a request's source. The result has one user.
func hold(ctx context.Context, req backend.KeyRequest, progress func(bytes int)) (_ *heldKey, err error) {
	h := &heldKey{form: req.Form, release: func() {}, users: 1}
	size := func(s snark.Section) int { return req.Form.Points(s, req.System) * s.PointBytes() }
	total := 0
	for section := range snark.Sections {
		total += size(section)
	}
	if req.ReserveHost != nil {
		if h.release, err = req.ReserveHost(int64(total)); err != nil {
			return nil, err
		}
	}
	h.buf, err = hostmem.Alloc(total)
	var reporting sync.Mutex
	for section, rest := snark.H, h.buf; section < snark.Sections && err == nil; section++ {
		points := rest[:size(section)]
		h.names[section], h.sections[section], rest = req.Source.Name(section), points, rest[len(points):]
		err = parallel.Chunks(ctx, len(points), defaultTuning.pieceBytes, func(first, end int) error {
			err := req.Source.ReadPoints(ctx, section, first/section.PointBytes(), points[first:end])
			reporting.Lock()
			defer reporting.Unlock()
			progress(end - first)
			return err
		})
	}
	if err != nil {
		return nil, errors.Join(err, h.close())
	}
	return h, nil
}

// heldByPeer returns the points that a peer holds for this form of the key, or nil.
func heldByPeer(req backend.KeyRequest) *heldKey {
	for _, peer := range req.Peers {
		if other, ok := peer.(*key); ok && other.file != nil {
			if held, ok := other.file.source.(*heldKey); ok && held.form == req.Form {
				return held
			}
		}
	}
	return nil
}

// share adds a user, unless the last has gone.
func (h *heldKey) share() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.users > 0 {
		h.users++
	}
	return h.users > 0
}

func (h *heldKey) Name(section snark.Section) string { return h.names[section] }

func (h *heldKey) ReadPoints(_ context.Context, section snark.Section, first int, dst []byte) error {
	copy(dst, h.sections[section][first*section.PointBytes():])
	return nil
}

// close removes a user. The memory goes with the last.
func (h *heldKey) close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.users--; h.users == 0 {
		hostmem.Free(h.buf)
		h.release()
	}
	return nil
}
