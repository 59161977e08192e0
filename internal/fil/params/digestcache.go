package params

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/kilnzk/kiln/internal/sys/atomicfile"
)

// A stamp records that a file, with this inode, size and times, had a digest. Changed
// is the inode's change time, which every write moves and no program can set.
type stamp struct {
	Version  int    `json:"version"`
	Path     string `json:"path"`
	Inode    uint64 `json:"inode"`
	Size     int64  `json:"size"`
	Modified int64  `json:"modified_ns"`
	Changed  int64  `json:"changed_ns"`
	Digest   string `json:"digest"`
}

func stampOf(file *os.File, digest string) (*stamp, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		return nil, err
	}
	path, err := filepath.Abs(file.Name())
	return &stamp{1, path, stat.Ino, stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano(), digest}, err
}

// A digestCache remembers which key files have been hashed. It is the path of a folder
// of stamps, or empty if there is none. It only saves time, so its failures are
// ignored.
type digestCache string

// unwritten holds, by path, the stamps that no folder took. A prover opens a key again after each
// eviction, and a WindowPoSt would wait for the hashing every time.
var unwritten sync.Map

// userDigestCache returns the cache in the user's cache folder. It is not kept beside
// the keys, whose folder is often read-only or shared.
func userDigestCache() digestCache {
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return digestCache(filepath.Join(dir, "kiln", "checked-keys"))
}

func (c digestCache) path(file string) string {
	sum := sha256.Sum256([]byte(file))
	return filepath.Join(string(c), hex.EncodeToString(sum[:16])+".json")
}

func (s *stamp) encode() []byte {
	data, _ := json.Marshal(s) // strings and integers always encode
	return append(data, '\n')
}

func (c digestCache) holds(s *stamp) bool {
	if kept, _ := unwritten.Load(s.Path); kept == *s {
		return true
	}
	if c == "" {
		return false
	}
	data, err := os.ReadFile(c.path(s.Path))
	return err == nil && bytes.Equal(data, s.encode())
}

func (c digestCache) keep(s *stamp) {
	if c == "" || os.MkdirAll(string(c), 0o700) != nil || atomicfile.WriteFile(c.path(s.Path), s.encode()) != nil {
		unwritten.Store(s.Path, *s)
	}
}

func (c digestCache) forget(file string) {
	file, err := filepath.Abs(file)
	if unwritten.Delete(file); err == nil && c != "" {
		_ = os.Remove(c.path(file))
	}
}
