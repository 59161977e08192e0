package fetch

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/kilnzk/kiln/internal/sys/atomicfile"
)

// An unfinished download is two hidden files beside its future name: the bytes, each at its
// final offset, and a ledger of the pieces that are on the disk.

func partialPath(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".partial")
}

func ledgerPath(path string) string { return partialPath(path) + ".json" }

func removePartial(path string) {
	_ = os.Remove(ledgerPath(path))
	_ = os.Remove(partialPath(path))
}

type ledgerHeader struct {
	Version    int    `json:"version"`
	Digest     string `json:"digest"`
	Size       int64  `json:"size"`
	PieceBytes int64  `json:"piece_bytes"`
}

type ledger struct {
	ledgerHeader
	Pieces []int64 `json:"pieces"`
}

// loadLedger returns an empty ledger unless there is one of this very download, with its bytes,
// and the gateway can send the rest alone.
func loadLedger(d *download, pieceBytes int64) ledger {
	empty := ledger{ledgerHeader: ledgerHeader{1, d.Digest, d.size, pieceBytes}}
	var stored ledger
	text, _ := os.ReadFile(ledgerPath(d.path))
	info, err := os.Stat(partialPath(d.path))
	if !d.ranges || err != nil || info.Size() != d.size || json.Unmarshal(text, &stored) != nil || stored.ledgerHeader != empty.ledgerHeader {
		return empty
	}
	return stored
}

// span returns the offsets of a piece.
func (l ledger) span(piece int64) (start, end int64) {
	return piece * l.PieceBytes, min((piece+1)*l.PieceBytes, l.Size)
}

func (l ledger) lacking() (pieces []int64) {
	for piece := int64(0); piece*l.PieceBytes < l.Size; piece++ {
		if !slices.Contains(l.Pieces, piece) {
			pieces = append(pieces, piece)
		}
	}
	return pieces
}

// bytes returns the size of the pieces that are on the disk.
func (l ledger) bytes() int64 {
	have := max(0, l.Size)
	for _, piece := range l.lacking() {
		start, end := l.span(piece)
		have -= end - start
	}
	return have
}

// A partial is an unfinished download that is open. mu guards the ledger's pieces.
type partial struct {
	*os.File
	ledgerPath string
	mu         sync.Mutex
	ledger     ledger
}

func openPartial(d *download, pieceBytes int64) (*partial, error) {
	p := &partial{ledgerPath: ledgerPath(d.path), ledger: loadLedger(d, pieceBytes)}
	if len(p.ledger.Pieces) == 0 {
		removePartial(d.path)
	}
	var err error
	if p.File, err = os.OpenFile(partialPath(d.path), os.O_WRONLY|os.O_CREATE, 0o666); err != nil {
		return nil, err
	}
	if d.ranges {
		if err := p.Truncate(d.size); err != nil {
			_ = p.Close()
			return nil, err
		}
	}
	return p, nil
}

// record enters a piece in the ledger once its bytes would survive a power cut.
func (p *partial) record(piece int64) error {
	if err := p.Sync(); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ledger.Pieces = append(p.ledger.Pieces, piece)
	text, _ := json.Marshal(p.ledger) // strings and integers always encode
	return atomicfile.WriteFile(p.ledgerPath, text)
}
