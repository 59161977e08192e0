// Package params knows the keys that Filecoin published: where nodes keep them,
// their digests, and where they are served.
package params

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"golang.org/x/crypto/blake2b"

	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/snark/keys"
	"github.com/kilnzk/kiln/internal/sys/infile"
)

// ErrNotPublished means that a key comes from another setup than Filecoin's. It
// may be sound, but the network rejects its proofs.
var ErrNotPublished = errors.New("not the key that Filecoin published")

// ErrDamaged means that a file lacks the digest that was published for it.
var ErrDamaged = errors.New("damaged")

// CheckPublished compares a .params or .vk file with the manifest's entry for
// its name. Errors other than that of ctx are from snark.BlameKey. A key from
// another setup is told by its verifying key, at once, and also wraps
// ErrNotPublished; a damaged copy of the published key does not.
//
// That a large file passed is remembered in the user's cache folder until the
// file changes. progress, if not nil, is told the bytes hashed.
func CheckPublished(ctx context.Context, path string, progress func(done, total int64)) error {
	return newChecker().check(ctx, path, progress)
}

// RecheckPublished is CheckPublished, but always hashes the file, and so finds damage
// that the file system does not know of.
func RecheckPublished(ctx context.Context, path string, progress func(done, total int64)) error {
	c := newChecker()
	c.afresh = true
	return c.check(ctx, path, progress)
}

// CheckOrigin is the quick half of CheckPublished: it reads only the verifying key.
func CheckOrigin(path string) error { return newChecker().checkOrigin(path) }

type checker struct {
	manifest string
	cache    digestCache
	// rememberFrom is the least size whose result is remembered. Smaller files
	// hash in a fraction of a second.
	rememberFrom int64
	afresh       bool
}

func newChecker() *checker {
	return &checker{manifest: published, cache: userDigestCache(), rememberFrom: 256 << 20}
}

func (c *checker) check(ctx context.Context, path string, progress func(done, total int64)) error {
	if err := c.checkOrigin(path); err != nil {
		return err
	}
	file, _ := lookUp(c.manifest, filepath.Base(path))
	err := c.checkDigest(ctx, path, file.Digest, progress)
	if err == nil || errors.Is(err, ctx.Err()) {
		return err
	}
	return snark.BlameKey(path, err)
}

func (c *checker) checkOrigin(path string) error {
	vk, err := keys.ReadVerifyingKey(path)
	if err != nil {
		return err
	}
	_, want := lookUp(c.manifest, filepath.Base(path))
	var reason string
	switch sum := blake2b.Sum512(vk.Bytes()); {
	case vk.Insecure():
		reason = "it is an insecure development key"
	case want.Digest == "":
		reason = "the manifest has no file of that name"
	case shorten(sum[:]) != want.Digest:
		reason = "it comes from another setup or circuit"
	default:
		return nil
	}
	return snark.BlameKey(path, fmt.Errorf("%w: %s", ErrNotPublished, reason))
}

func (c *checker) checkDigest(ctx context.Context, path, want string, progress func(done, total int64)) error {
	file, _, err := infile.OpenRegular(path)
	if err != nil {
		return err
	}
	defer file.Close()
	// The stamp is taken first, so that a write during the hashing invalidates it.
	stamp, err := stampOf(file, want)
	if err != nil {
		return err
	}
	large := stamp.Size >= c.rememberFrom
	if large && !c.afresh && c.cache.holds(stamp) {
		return nil
	}
	got, err := digest(ctx, file, stamp.Size, progress)
	if err != nil {
		return err
	}
	if got != want {
		c.cache.forget(stamp)
		return fmt.Errorf("%w: its digest is %s, and the published one is %s; fetch it again", ErrDamaged, got, want)
	}
	if large {
		c.cache.keep(stamp)
	}
	return nil
}

func digest(ctx context.Context, r io.Reader, size int64, progress func(done, total int64)) (string, error) {
	hash, err := blake2b.New512(nil)
	if err != nil {
		return "", err
	}
	buffer := make([]byte, 4<<20)
	for done := int64(0); ctx.Err() == nil; {
		n, err := r.Read(buffer)
		hash.Write(buffer[:n])
		if errors.Is(err, io.EOF) {
			return shorten(hash.Sum(nil)), nil
		} else if err != nil {
			return "", err
		}
		if done += int64(n); progress != nil {
			progress(done, size)
		}
	}
	return "", ctx.Err()
}

// shorten returns a BLAKE2b-512 sum as the manifest has it.
func shorten(sum []byte) string { return hex.EncodeToString(sum[:16]) }
