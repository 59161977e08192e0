package fetch

import (
	"cmp"
	"encoding/json"
	"os"
	"slices"
	"sync"

	"github.com/kilnzk/kiln/internal/sys/atomicfile"
)

// An unfinished download is two hidden files beside its future name: the bytes, each at its
// final offset in atomicfile.PartialPath, and a ledger of the pieces that are on the disk.

func ledgerPath(path string) string { return atomicfile.PartialPath(path) + ".json" }

func nextLedgerPath(path string) string { return ledgerPath(path) + ".new" }

func removePartial(path string) {
	_ = os.Remove(nextLedgerPath(path))
	_ = os.Remove(ledgerPath(path))
	_ = os.Remove(atomicfile.PartialPath(path))
}

type ledger struct {
	Version    int     `json:"version"`
	Digest     string  `json:"digest"`
	Size       int64   `json:"size"`
	PieceBytes int64   `json:"piece_bytes"`
	Pieces     []int64 `json:"pieces"`
}

// loadLedger returns an empty ledger unless there is one of this very download, with its bytes.
func loadLedger(d download, pieceBytes int64) ledger {
	var stored ledger
	text, _ := os.ReadFile(ledgerPath(d.path))
	info, err := os.Stat(atomicfile.PartialPath(d.path))
	if err != nil || json.Unmarshal(text, &stored) != nil || info.Size() != stored.Size ||
		stored.Version != 1 || stored.Digest != d.Digest || stored.PieceBytes != pieceBytes {
		return ledger{Version: 1, Digest: d.Digest, PieceBytes: pieceBytes}
	}
	return stored
}

// resized returns the ledger of a file of another size. It keeps the pieces that are whole in both.
func (l ledger) resized(size int64) ledger {
	if size != l.Size {
		whole := min(size, l.Size) / l.PieceBytes
		l.Size, l.Pieces = size, slices.DeleteFunc(slices.Clone(l.Pieces), func(piece int64) bool { return piece >= whole })
	}
	return l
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
	have := l.Size
	for _, piece := range l.lacking() {
		start, end := l.span(piece)
		have -= end - start
	}
	return have
}

// A partial is an unfinished download that is open. mu guards the ledger's pieces.
type partial struct {
	*os.File
	path   string // of the finished file
	mu     sync.Mutex
	ledger ledger
}

// openPartial gives the file the ledger's size, and the owner and mode of any that it will replace.
func openPartial(d download, l ledger) (*partial, error) {
	file, err := openOwned(atomicfile.PartialPath(d.path), os.O_WRONLY|os.O_CREATE, fileMode)
	if err != nil {
		return nil, err
	}
	if d.damaged != nil {
		atomicfile.SetAccess(file, d.damaged, d.damaged.Mode().Perm()|0o200) // a resumed fetch writes to it
	}
	p := &partial{File: file, path: d.path, ledger: l}
	if err = p.Truncate(l.Size); err == nil {
		err = p.record()
	}
	if err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

// record enters pieces in the ledger once their bytes would survive a power cut.
func (p *partial) record(pieces ...int64) error {
	if err := p.Sync(); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ledger.Pieces = append(p.ledger.Pieces, pieces...)
	text, _ := json.Marshal(p.ledger) // strings and integers always encode
	file, err := openOwned(nextLedgerPath(p.path), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, fileMode)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err := cmp.Or(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), ledgerPath(p.path))
}

// close removes a download that has no finished piece.
func (p *partial) close() {
	_ = p.Close() // what counts has been synced
	if len(p.ledger.Pieces) == 0 {
		removePartial(p.path)
	}
}
