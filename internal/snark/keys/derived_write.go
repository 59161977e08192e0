package keys

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"

	"golang.org/x/crypto/blake2b"
	"golang.org/x/sync/errgroup"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/atomicfile"
)

// ioChunk is the size of one read or write of a file's bytes.
const ioChunk = 4 << 20

// WriteDerived derives a key that Open returned, and stores the result as a .derived
// file, which appears checked and whole or not at all. It replaces this key's file of
// version 1; if anything else is at path, the error wraps fs.ErrExist. watcher may be nil.
//
// The work is done in an atomicfile.Partial. If it is stopped, the next call goes on from there.
func (k *ProvingKey) WriteDerived(ctx context.Context, path string, deriver backend.Deriver, watcher backend.DeriveWatcher) error {
	src, err := k.reopen()
	if err != nil {
		return err
	}
	defer src.Close()
	file, err := k.openUnfinished(ctx, path, cmp.Or[backend.DeriveWatcher](watcher, unwatched{}))
	if err != nil {
		return err
	}
	defer file.close()

	header := k.newDerivedHeader()
	// The two slow digests are computed while the card works, which takes longer.
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		header.Key, err = Digest(ctx, src, src.opened.Size(), nil)
		return src.blame(ctx, err)
	})
	group.Go(func() (err error) {
		header.Circuit, err = circuitDigest(ctx, k.sys)
		return err
	})
	group.Go(func() (err error) {
		header.Checksum, err = file.fill(ctx, deriver, backend.DeriveRequest{System: k.sys, Source: src})
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return file.commit(&header, k)
}

type unwatched struct{}

func (unwatched) Progress(_, _ int64) {}

func (unwatched) Notef(string, ...any) {}

// newDerivedHeader leaves out the checksum and the two slow digests.
func (k *ProvingKey) newDerivedHeader() derivedHeader {
	l := derivedLayout(k.sys)
	return derivedHeader{
		Magic: [16]byte([]byte(derivedMagic)), Version: derivedVersion, Points: l.derivedPoints(),
		VerifyingKey: sha256.Sum256(k.vk.Bytes()), Fingerprint: k.sys.Fingerprint(),
	}
}

func (h *derivedHeader) encode() []byte {
	encoded, _ := binary.Append(nil, binary.BigEndian, h) // All its fields have fixed sizes.
	return encoded
}

// commit completes a file that has its points.
func (h *derivedHeader) commit(file *atomicfile.File) error {
	if err := file.Put(h.encode(), 0); err != nil {
		return err
	}
	return file.Commit()
}

// CheckDerived reads both files of a key that OpenDerived returned, and compares them
// with the checksum and the key's digest that were recorded when it was derived.
func (k *ProvingKey) CheckDerived(ctx context.Context, progress func(done, total int64)) error {
	own, err := k.derived.reopen(k.sys)
	if err != nil {
		return err
	}
	defer own.Close()
	checksum, points := newChecksum(), io.NewSectionReader(own, derivedHeaderBytes, own.opened.Size()-derivedHeaderBytes)
	if err := hashAll(ctx, checksum, points, points.Size(), progress); err != nil {
		return own.blame(ctx, err)
	}
	if checksum.Sum32() != k.derived.header.Checksum {
		return withRemedy(snark.BlameKey(k.derived.path, errors.New("damaged: its points do not match their checksum")))
	}
	if k.derived.header.Key == (digest{}) && k.vk.Insecure() {
		return nil // It was made from the trapdoor.
	}
	plain, err := k.reopen()
	if err != nil {
		return err
	}
	defer plain.Close()
	sum, err := Digest(ctx, plain, plain.opened.Size(), progress)
	if err == nil && sum != k.derived.header.Key {
		return withRemedy(snark.BlameKey(k.derived.path, fmt.Errorf("stale: %s has changed since this was derived from it", k.path)))
	}
	return plain.blame(ctx, err)
}

// Digest returns the first half of the BLAKE2b-512 of all that r has, by which Filecoin and
// derived files identify a key. progress, if not nil, is told how many of size bytes are read.
func Digest(ctx context.Context, r io.Reader, size int64, progress func(done, total int64)) ([32]byte, error) {
	h, _ := blake2b.New512(nil) // fails only for a key that is too long
	err := hashAll(ctx, h, r, size, progress)
	return digest(h.Sum(nil)), err
}

func hashAll(ctx context.Context, h hash.Hash, r io.Reader, size int64, progress func(done, total int64)) error {
	buffer := make([]byte, ioChunk)
	for done := int64(0); ctx.Err() == nil; {
		n, err := r.Read(buffer)
		h.Write(buffer[:n])
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if done += int64(n); progress != nil {
			progress(done, size)
		}
	}
	return ctx.Err()
}
