package keys

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"

	"golang.org/x/crypto/blake2b"
	"golang.org/x/sync/errgroup"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/atomicfile"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// ioChunk is the size of one read or write of a file's bytes.
const ioChunk = 4 << 20

func newChecksum() hash.Hash32 { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) }

// WriteDerived derives a key that Open returned, and stores the result as a .derived
// file, which appears checked and whole or not at all. It replaces this key's file of
// version 1; if anything else is at path, the error wraps fs.ErrExist. progress is a
// backend.DeriveRequest's.
func (k *ProvingKey) WriteDerived(ctx context.Context, path string, deriver backend.Deriver, progress func(done, total int64)) error {
	l := derivedLayout(k.sys)
	file, err := k.createDerived(ctx, path)
	if err != nil {
		return err
	}
	defer file.Discard()
	file.Resemble(k.path) // whoever proves with the key must be able to read this
	src, err := k.reopen()
	if err != nil {
		return err
	}
	defer src.Close()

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
	checksum, written := newChecksum(), int64(derivedHeaderBytes)
	write := func(encoded []byte) error {
		checksum.Write(encoded)
		start := written
		written += int64(len(encoded))
		return parallel.Chunks(ctx, len(encoded), ioChunk, func(first, end int) error {
			return file.Put(encoded[first:end], start+int64(first))
		})
	}
	group.Go(func() error {
		return deriver.Derive(ctx, backend.DeriveRequest{
			System: k.sys, Source: src, Write: write, Scratch: file, ScratchOffset: l.start[snark.L], Progress: progress,
		})
	})
	if err := group.Wait(); err != nil {
		return err
	}
	header.Checksum = checksum.Sum32()
	return header.commit(file)
}

// newDerivedHeader leaves out the checksum and the two slow digests.
func (k *ProvingKey) newDerivedHeader() derivedHeader {
	l := derivedLayout(k.sys)
	return derivedHeader{
		Magic: [16]byte([]byte(derivedMagic)), Version: derivedVersion, Points: l.derivedPoints(),
		VerifyingKey: sha256.Sum256(k.vk.Bytes()), Fingerprint: k.sys.Fingerprint(),
	}
}

// commit completes a file that has its points.
func (h *derivedHeader) commit(file *atomicfile.File) error {
	head, err := binary.Append(nil, binary.BigEndian, h)
	if err == nil {
		err = file.Put(head, 0)
	}
	if err != nil {
		return err
	}
	return file.Commit()
}

func (k *ProvingKey) createDerived(ctx context.Context, path string) (*atomicfile.File, error) {
	if _, err := k.OpenDerived(ctx, path); errors.Is(err, ErrDerivedV1) {
		return atomicfile.Create(path, k.DerivedSize())
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return atomicfile.CreateNew(path, k.DerivedSize())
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
