// Package params knows the keys that Filecoin published: where nodes keep them,
// their digests, and where they are served.
package params

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/blake2b"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/snark/keys"
	"github.com/kilnzk/kiln/internal/snark/snarkpack"
	"github.com/kilnzk/kiln/internal/sys/infile"
)

// ErrNotPublished means that a key comes from another setup than Filecoin's. It
// may be sound, but the network rejects its proofs.
var ErrNotPublished = errors.New("not the key that Filecoin published")

// ErrDamaged means that a file lacks the digest that was published for it.
var ErrDamaged = errors.New("damaged")

// An Origin says whose setup a sound key or SRS comes from. That of a bad file is empty.
type Origin string

// The origins.
const (
	Published   Origin = "published"
	Insecure    Origin = "insecure" // kiln's development setup, whose secrets are public
	Unpublished Origin = "unpublished"
)

// A Depth says how much of a file that seems to be the published one is compared with the manifest.
type Depth int

const (
	// Head reads only a key's verifying key.
	Head Depth = iota
	// Remembered hashes the whole file. That a large one passed is remembered in the user's cache
	// folder until the file changes.
	Remembered
	// Afresh always hashes it, and so finds damage that the file system does not know of.
	Afresh
)

// Identify compares a .params, .vk or .srs file with the manifest's entry for its name. The error
// is nil only if the origin is Published. For the other two it wraps ErrNotPublished and says why.
// Errors other than that of ctx are from snark.BlameKey. progress, if not nil, is told the bytes
// hashed.
//
// A key from another setup is told by its verifying key, at once, so a damaged copy of the
// published one is bad. The SRS has a digest only as a whole, so a damaged copy may be Unpublished.
func Identify(ctx context.Context, path string, depth Depth, progress func(done, total int64)) (Origin, error) {
	return newChecker(depth).identify(ctx, path, progress)
}

type checker struct {
	manifest string
	cache    digestCache
	// rememberFrom is the least size whose result is remembered. Smaller files
	// hash in a fraction of a second.
	rememberFrom int64
	depth        Depth
}

func newChecker(depth Depth) *checker {
	return &checker{manifest: published, cache: userDigestCache(), rememberFrom: 256 << 20, depth: depth}
}

func (c *checker) identify(ctx context.Context, path string, progress func(done, total int64)) (Origin, error) {
	file, origin, err := c.identifyHead(path)
	if err != nil || c.depth == Head {
		return origin, err
	}
	switch err := c.checkDigest(ctx, path, file.Digest, progress); {
	case err == nil:
		return Published, nil
	case errors.Is(err, ctx.Err()):
		return "", err
	case errors.Is(err, ErrDamaged) && file == SRS:
		return Unpublished, notPublished(path, "it comes from another setup, or is "+err.Error())
	case errors.Is(err, ErrDamaged):
		return "", snark.BlameKey(path, fmt.Errorf("%w; fetch it again", err))
	default:
		return "", snark.BlameKey(path, err)
	}
}

// identifyHead also returns the manifest's entry.
func (c *checker) identifyHead(path string) (File, Origin, error) {
	if filepath.Base(path) == SRSFile {
		if srs, err := snarkpack.Open(path); err != nil {
			return SRS, "", err
		} else if srs.Insecure() {
			return SRS, Insecure, notPublished(path, "it is an insecure development SRS")
		}
		return SRS, Published, nil
	}
	file, want := lookUp(c.manifest, filepath.Base(path))
	vk, err := keys.ReadVerifyingKey(path)
	if err != nil {
		return file, "", err
	}
	switch sum := blake2b.Sum512(vk.Bytes()); {
	case vk.Insecure():
		return file, Insecure, notPublished(path, "it is an insecure development key")
	case want.Digest == "":
		return file, Unpublished, notPublished(path, "the manifest has no file of that name")
	case shorten(sum[:]) != want.Digest:
		return file, Unpublished, notPublished(path, "it comes from another setup or circuit")
	}
	return file, Published, nil
}

func notPublished(path, reason string) error {
	return snark.BlameKey(path, fmt.Errorf("%w: %s", ErrNotPublished, reason))
}

// Suspect takes an error from using the file at path for circuit c. If that may mean that a copy of
// the published file is damaged, it forgets that the file passed, and adds the command that mends
// it. Other errors are returned as they are.
func Suspect(err error, c fil.Circuit, path string) error {
	return newChecker(Head).suspect(err, c, path)
}

func (c *checker) suspect(err error, circuit fil.Circuit, path string) error {
	if !errors.Is(err, snark.ErrBadKey) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, ErrNotPublished) {
		return err
	}
	command := MendCommand(filepath.Dir(path), circuit)
	if text := err.Error(); strings.Contains(text, command) || strings.Contains(text, keys.DerivedPath(path)) {
		return err
	}
	if _, _, headErr := c.identifyHead(path); errors.Is(headErr, ErrNotPublished) {
		return err
	}
	c.cache.forget(path)
	return fmt.Errorf("%w; `%s` checks the file and mends it", err, command)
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
	if large && c.depth != Afresh && c.cache.holds(stamp) {
		return nil
	}
	sum, err := keys.Digest(ctx, file, stamp.Size, progress)
	if err != nil {
		return err
	}
	if got := shorten(sum[:]); got != want {
		c.cache.forget(path)
		return fmt.Errorf("%w: its digest is %s, and the published one is %s", ErrDamaged, got, want)
	}
	if large {
		c.cache.keep(stamp)
	}
	return nil
}

// shorten returns a BLAKE2b-512 sum as the manifest has it.
func shorten(sum []byte) string { return hex.EncodeToString(sum[:16]) }
