package keys

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/sys/atomicfile"
)

// A checkpointHeader starts an unfinished file, in big-endian order and followed by its CRC-32C. It
// has the place of the derivedHeader, within one sector, so a write replaces it whole or not at all.
type checkpointHeader struct {
	Magic   [16]byte
	Version uint32
	// These are a derivedHeader's. The steps depend on the circuit's blocks, which its digest ignores.
	VerifyingKey, Fingerprint digest
	backend.Checkpoint
}

const checkpointMagic = "kiln derive step"

func (h checkpointHeader) encode() []byte {
	encoded, _ := binary.Append(nil, binary.BigEndian, h) // All its fields have fixed sizes.
	checksum := newChecksum()
	checksum.Write(encoded)
	return checksum.Sum(encoded)
}

// An unfinishedFile is a backend.UnfinishedFile whose offsets count from the end of the header.
type unfinishedFile struct {
	partial *atomicfile.Partial
	header  checkpointHeader
	watcher backend.DeriveWatcher
}

// openUnfinished locks the unfinished file for a path, and reads its checkpoint.
func (k *ProvingKey) openUnfinished(ctx context.Context, path string, watcher backend.DeriveWatcher) (*unfinishedFile, error) {
	_, inTheWay := k.OpenDerived(ctx, path)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	partial, err := atomicfile.Resume(path, errors.Is(inTheWay, ErrDerivedV1))
	if err != nil {
		return nil, err
	}
	own := k.newDerivedHeader()
	f := &unfinishedFile{partial: partial, watcher: watcher, header: checkpointHeader{
		Magic: [16]byte([]byte(checkpointMagic)), Version: backend.CheckpointVersion, VerifyingKey: own.VerifyingKey, Fingerprint: own.Fingerprint,
	}}
	var head [derivedHeaderBytes]byte
	n, err := partial.ReadAt(head[:], 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, errors.Join(fmt.Errorf("%w; check the disk, or remove that unfinished file", err), partial.Close())
	}
	if n == 0 {
		return f, nil
	}
	if f.header.Checkpoint, err = f.header.checkpointIn(head[:]); err != nil {
		watcher.Notef("Starting over: %s %v", f.Name(), err)
	}
	return f, nil
}

// checkpointIn returns the checkpoint at the start of a file, if it is for h's key and circuit.
func (h checkpointHeader) checkpointIn(head []byte) (backend.Checkpoint, error) {
	var found checkpointHeader
	_, _ = binary.Decode(head, binary.BigEndian, &found) // head is long enough.
	switch finished, err := readDerivedHeader(bytes.NewReader(head)); {
	case err == nil && finished.Version == derivedVersion: // The last run lacked only the renaming.
		found.VerifyingKey, found.Fingerprint, found.Checkpoint = finished.VerifyingKey, finished.Fingerprint, backend.Checkpoint{Complete: true}
	case found.Magic == h.Magic && found.Version != h.Version:
		return backend.Checkpoint{}, fmt.Errorf("has a checkpoint of version %d, and this kiln reads version %d", found.Version, h.Version)
	case found.Magic != h.Magic || !bytes.HasPrefix(head, found.encode()):
		return backend.Checkpoint{}, errors.New("has a damaged checkpoint")
	}
	switch {
	case found.VerifyingKey != h.VerifyingKey:
		return backend.Checkpoint{}, errors.New("was begun for another key")
	case found.Fingerprint != h.Fingerprint:
		return backend.Checkpoint{}, errors.New("was begun for another circuit, or by a kiln that compiles it differently")
	}
	return found.Checkpoint, nil
}

func (f *unfinishedFile) Name() string { return f.partial.Name() }

func (f *unfinishedFile) ReadAt(dst []byte, offset int64) (int, error) {
	n, err := f.partial.ReadAt(dst, derivedHeaderBytes+offset)
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: %s was cut off while it was in use", backend.ErrWrongPoints, f.Name())
	}
	return n, err
}

func (f *unfinishedFile) WriteAt(data []byte, offset int64) (int, error) {
	return f.partial.WriteAt(data, derivedHeaderBytes+offset)
}

func (f *unfinishedFile) Resize(bytes int64) error {
	return f.partial.Resize(derivedHeaderBytes + bytes)
}

func (f *unfinishedFile) Checkpoint() backend.Checkpoint { return f.header.Checkpoint }

func (f *unfinishedFile) Record(c backend.Checkpoint) error {
	next := f.header
	next.Checkpoint = c
	if err := f.partial.Flush(); err != nil {
		return err
	}
	if _, err := f.partial.WriteAt(next.encode(), 0); err != nil {
		return err
	}
	f.header = next
	return f.partial.Flush()
}

// fill has the deriver complete the points, and returns their checksum. If they turn out wrong, the
// checkpoint is dropped, and work that an earlier run had a part in is done once more.
func (f *unfinishedFile) fill(ctx context.Context, deriver backend.Deriver, req backend.DeriveRequest) (uint32, error) {
	resumed, checksum := f.Checkpoint().HasWork(), newChecksum()
	req.File, req.Checked, req.Watcher = f, checksum, f.watcher
	err := deriver.Derive(ctx, req)
	if !errors.Is(err, backend.ErrWrongPoints) {
		return checksum.Sum32(), err
	}
	if f.header.Checkpoint = (backend.Checkpoint{}); !resumed {
		return 0, err
	}
	f.watcher.Notef("Starting over: the work that was kept in %s is damaged", f.Name())
	if err := f.Record(backend.Checkpoint{}); err != nil {
		return 0, err
	}
	return f.fill(ctx, deriver, req)
}

// commit turns a file whose points have been checked into the derived key.
func (f *unfinishedFile) commit(header *derivedHeader, k *ProvingKey) error {
	if err := f.partial.Resize(k.DerivedSize()); err != nil {
		return err
	}
	if _, err := f.partial.WriteAt(header.encode(), 0); err != nil {
		return err
	}
	f.partial.Resemble(k.path) // whoever proves with the key must be able to read this
	if err := f.partial.Commit(); err != nil {
		return err
	}
	f.header.Checkpoint = backend.Checkpoint{}
	return nil
}

// close keeps the file if another run can go on from it.
func (f *unfinishedFile) close() {
	if !f.Checkpoint().HasWork() || !f.partial.HasItsName() {
		f.partial.Discard()
		return
	}
	f.watcher.Notef("The work so far is kept in %s. Run the same command to go on, or remove that file.", f.Name())
	_ = f.partial.Close() // What counts has been flushed.
}
