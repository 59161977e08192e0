package keys

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

// A derivedHeader starts a .derived file, in big-endian order. The points of H' and L'
// follow it, encoded as in a .params file.
type derivedHeader struct {
	Magic    [16]byte
	Version  uint32
	Points   [2]uint32 // of H' and L'
	Checksum uint32    // the CRC-32C of the points
	// Key is the first half of the .params file's BLAKE2b-512. That takes a minute, so
	// opening compares VerifyingKey, its SHA-256, which pins the setup just as well.
	Key, VerifyingKey digest
	// Circuit is the circuit's digest. It takes seconds, so opening computes it only if
	// the Fingerprint differs.
	Circuit, Fingerprint digest
}

type digest = [32]byte

const (
	derivedMagic       = "kiln derived key"
	derivedVersion     = 2
	derivedHeaderBytes = 160
)

// ErrDerivedV1 is wrapped by OpenDerived's error for the key's own file of version 1, whose L'
// has K = 0. WriteDerived replaces such a file.
var ErrDerivedV1 = errors.New("a derived key of version 1, which kiln no longer reads; `kiln params derive` replaces it")

// DerivedPath returns where the derived form of a .params file is looked for.
func DerivedPath(keyPath string) string { return strings.TrimSuffix(keyPath, ".params") + ".derived" }

// DerivedSize returns the size of the key's .derived file.
func (k *ProvingKey) DerivedSize() int64 { return derivedLayout(k.sys).size }

func derivedLayout(sys *r1cs.System) layout {
	return newLayout(sys, snark.Derived, snark.L+1, derivedHeaderBytes, 0)
}

// A derivedFile is a .derived file that has been found to belong to a key.
type derivedFile struct {
	path   string
	header derivedHeader
}

// PreferDerived returns the key in the derived form if that is available, and otherwise
// k. A computed key always has that form. A file's is looked for at its DerivedPath,
// and anything there that OpenDerived refuses is an error.
func (k *ProvingKey) PreferDerived(ctx context.Context) (*ProvingKey, error) {
	if k.path == "" {
		return &ProvingKey{sys: k.sys, vk: k.vk, form: snark.Derived}, nil
	}
	path := DerivedPath(k.path)
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return k, nil
	}
	return k.OpenDerived(ctx, path)
}

// DerivedName names, for messages, the source of a derived key's H' and L'.
func (k *ProvingKey) DerivedName() string {
	if k.derived == nil {
		return computedName
	}
	return k.derived.path
}

// OpenDerived returns a file's key in the derived form of the file at path, having checked
// that the file is whole, and made from this key and for its circuit. The points are read
// and checked by Load. Errors other than that of ctx are from snark.BlameKey.
func (k *ProvingKey) OpenDerived(ctx context.Context, path string) (*ProvingKey, error) {
	file, size, err := openRegular(path)
	if err != nil {
		return nil, withRemedy(err)
	}
	defer file.Close()
	header, err := readDerivedHeader(file)
	if err == nil {
		err = k.checkDerivedHeader(ctx, &header, size)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, withRemedy(snark.BlameKey(path, err))
	} else if header.Version == 1 {
		return nil, snark.BlameKey(path, ErrDerivedV1)
	}
	return &ProvingKey{sys: k.sys, vk: k.vk, path: k.path, form: snark.Derived, derived: &derivedFile{path, header}}, nil
}

func withRemedy(err error) error {
	if hostmem.IsShortage(err) {
		return err
	}
	return fmt.Errorf("%w; the file is optional, so remove it, and make it again with `kiln params derive`", err)
}

func readDerivedHeader(file io.ReaderAt) (h derivedHeader, err error) {
	var head [derivedHeaderBytes]byte
	n, err := file.ReadAt(head[:], 0)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return h, err
	case !strings.HasPrefix(derivedMagic, string(head[:min(n, len(derivedMagic))])):
		return h, errors.New("not a derived key")
	case n < len(head):
		return h, fmt.Errorf("cut off: %d bytes, and its header alone has %d", n, len(head))
	}
	if _, err = binary.Decode(head[:], binary.BigEndian, &h); err == nil && h.Version != 1 && h.Version != derivedVersion {
		err = fmt.Errorf("a derived key of version %d, and this kiln reads version %d", h.Version, derivedVersion)
	}
	return h, err
}

func (k *ProvingKey) checkDerivedHeader(ctx context.Context, h *derivedHeader, size int64) error {
	if h.VerifyingKey != sha256.Sum256(k.vk.Bytes()) {
		return fmt.Errorf("derived from another key than %s", k.path)
	}
	l := derivedLayout(k.sys)
	sameCircuit := h.Points == l.derivedPoints()
	if sameCircuit && h.Fingerprint != k.sys.Fingerprint() {
		circuit, err := circuitDigest(ctx, k.sys)
		if err != nil {
			return err
		}
		sameCircuit = h.Circuit == circuit
	}
	switch {
	case !sameCircuit:
		return errors.New("derived for another circuit")
	case size < l.size:
		return fmt.Errorf("cut off: %d of %d bytes", size, l.size)
	case size > l.size:
		return fmt.Errorf("damaged: %d bytes, and it should have %d", size, l.size)
	}
	return nil
}

func (l *layout) derivedPoints() [2]uint32 {
	return [2]uint32{uint32(l.points(snark.H)), uint32(l.points(snark.L))}
}

func circuitDigest(ctx context.Context, sys *r1cs.System) (d digest, err error) {
	text, err := sys.Digest(ctx)
	if err == nil {
		_, err = hex.Decode(d[:], []byte(text))
	}
	return d, err
}

// reopen opens the file again, which may have been replaced since it was checked.
func (d *derivedFile) reopen(sys *r1cs.System) (*fileSource, error) {
	file, _, err := openRegular(d.path)
	if err != nil {
		return nil, err
	}
	src, err := newFileSource(file, derivedLayout(sys))
	if err != nil {
		return nil, err
	}
	header, err := readDerivedHeader(file)
	if !hostmem.IsShortage(err) && (err != nil || header != d.header) {
		err = errors.New("the file has been replaced since it was opened")
	}
	if err != nil {
		return nil, errors.Join(snark.BlameKey(d.path, err), file.Close())
	}
	return src, nil
}

// A derivedSource reads H and L from a .derived file, and the rest from the key's own.
type derivedSource struct{ plain, derived *fileSource }

func (s derivedSource) fileOf(query int) *fileSource {
	if snark.Derived.Replaces(snark.Section(query)) {
		return s.derived
	}
	return s.plain
}

func (s derivedSource) Name(query int) string { return s.fileOf(query).Name(query) }

func (s derivedSource) ReadPoints(ctx context.Context, query, first int, dst []byte) error {
	return s.fileOf(query).ReadPoints(ctx, query, first, dst)
}

func (s derivedSource) DropPages(query, first, count int) {
	s.fileOf(query).DropPages(query, first, count)
}

func (s derivedSource) Identity() string { return s.plain.Identity() + "+" + s.derived.Identity() }

func (s derivedSource) Close() error { return errors.Join(s.plain.Close(), s.derived.Close()) }
