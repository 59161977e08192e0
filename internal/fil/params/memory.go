package params

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/kilnzk/kiln/internal/sys/atomicfile"
)

// A stamp says that one state of a file had a digest. Changed is the inode's
// change time, which every write moves and no program can set.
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

// A memory is a folder of stamps, or empty if there is none. It only saves
// time, so its failures are ignored.
type memory string

// userMemory is not beside the keys, whose folder is often read-only or shared.
func userMemory() memory {
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return memory(filepath.Join(dir, "kiln", "checked-keys"))
}

func (m memory) path(s *stamp) string {
	sum := sha256.Sum256([]byte(s.Path))
	return filepath.Join(string(m), hex.EncodeToString(sum[:16])+".json")
}

func (s *stamp) encode() []byte {
	data, _ := json.Marshal(s) // strings and integers always encode
	return append(data, '\n')
}

func (m memory) holds(s *stamp) bool {
	if m == "" {
		return false
	}
	data, err := os.ReadFile(m.path(s))
	return err == nil && bytes.Equal(data, s.encode())
}

func (m memory) keep(s *stamp) {
	if m != "" && os.MkdirAll(string(m), 0o700) == nil {
		_ = atomicfile.WriteFile(m.path(s), s.encode())
	}
}

func (m memory) forget(s *stamp) {
	if m != "" {
		_ = os.Remove(m.path(s))
	}
}
