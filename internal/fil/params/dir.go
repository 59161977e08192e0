package params

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// DirVariable names the environment variable that holds a node's key folder.
const DirVariable = "FIL_PROOFS_PARAMETER_CACHE"

// The folders in which filecoin-ffi and cuzk look unless told otherwise.
const (
	ffiDir  = "/var/tmp/filecoin-proof-parameters"
	cuzkDir = "/data/zk/params"
)

// DefaultDir returns the folder in which a node keeps its keys.
func DefaultDir() string { return cmp.Or(os.Getenv(DirVariable), ffiDir) }

// IsProductionDir reports whether a node might read its keys from dir, which
// need not exist: it is a usual folder for them, or holds a published one.
func IsProductionDir(dir string) bool {
	dir = resolve(dir)
	if dir == resolve(DefaultDir()) || dir == resolve(ffiDir) || dir == resolve(cuzkDir) {
		return true
	}
	entries, _ := os.ReadDir(dir) // a folder that cannot be read shows no key
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		return strings.HasPrefix(entry.Name(), "v28-") && CheckOrigin(filepath.Join(dir, entry.Name())) == nil
	})
}

// resolve makes a path absolute and follows the links in the part that exists.
func resolve(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}
