package params

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/sys/plain"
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

// FetchCommand returns the shell command that downloads a sector size's keys into dir.
func FetchCommand(dir string, size fil.SectorSize) string {
	return fmt.Sprintf("kiln params fetch --sector-size %v --params %s", size, plain.ShellWord(dir))
}

// MendCommand returns the shell command that replaces a circuit's files in dir if they are not
// the published ones.
func MendCommand(dir string, c fil.Circuit) string {
	return fmt.Sprintf("%s --type %v --replace", FetchCommand(dir, c.Size), c.Kind)
}

// DaemonDir returns the daemon's folder where its config names none: cuzk's, unless only
// a node's holds keys.
func DaemonDir() string {
	dirs := DaemonDirs()
	if len(dirs) == 1 {
		return dirs[0]
	}
	return firstWithKeys(dirs[0], dirs[1])
}

// DaemonDirs returns the folders from which DaemonDir chooses. It touches none, so a mount that
// hangs cannot block it.
func DaemonDirs() []string {
	if dir := os.Getenv(DirVariable); dir != "" {
		return []string{dir}
	}
	return []string{cuzkDir, ffiDir}
}

func firstWithKeys(usual, other string) string {
	if !HoldsKeys(usual) && CheckLink(usual) == nil && HoldsKeys(other) {
		return other
	}
	return usual
}

// CommandDir returns the folder of a command that was given none, on a host whose daemon
// reads daemonDir. That is the folder, unless the environment names a node's, or a node's
// holds keys, or nothing shows that the daemon's is in use.
func CommandDir(daemonDir string) string {
	if dir := os.Getenv(DirVariable); dir != "" {
		return dir
	}
	return commandDir(ffiDir, daemonDir, daemonDir != cuzkDir)
}

func commandDir(nodeDir, daemonDir string, configured bool) string {
	if _, err := os.Lstat(daemonDir); HoldsKeys(nodeDir) || err != nil && !configured {
		return nodeDir
	}
	return daemonDir
}

// HoldsKeys reports whether dir has a proving or verifying key under a published name.
func HoldsKeys(dir string) bool {
	entries, _ := os.ReadDir(dir) // a folder that cannot be read shows no key
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		file, _ := lookUp(published, entry.Name())
		return file.Name != ""
	})
}

// HasKeyName reports whether path, or the file to which it links, is named like one of Filecoin's
// keys, their derived forms or the SRS.
func HasKeyName(path string) bool {
	return keyName.MatchString(filepath.Base(path)) || keyName.MatchString(filepath.Base(resolve(path)))
}

var keyName = regexp.MustCompile(`^v\d+-.*\.(params|vk|derived|srs)$`)

// SamePath reports whether two paths, which need not exist, name one file or folder.
func SamePath(a, b string) bool {
	infoA, _ := os.Stat(a)
	infoB, _ := os.Stat(b)
	return os.SameFile(infoA, infoB) || resolve(a) == resolve(b)
}

// CheckLink returns an error if path, or a folder above it, is a symbolic link to nothing.
// Such a key is usually on a disk that is not mounted, and need not be fetched again.
func CheckLink(path string) error {
	for path = filepath.Clean(path); path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		if target, err := os.Readlink(path); err == nil {
			return fmt.Errorf("%s is a link to %s, which does not exist", path, target)
		}
	}
	return nil
}

// IsProductionDir reports whether a node might read its keys from dir, which
// need not exist: it is a usual folder for them, or holds a published one.
func IsProductionDir(dir string) bool {
	dir = resolve(dir)
	if dir == resolve(DefaultDir()) || dir == resolve(ffiDir) || dir == resolve(cuzkDir) {
		return true
	}
	entries, _ := os.ReadDir(dir) // a folder that cannot be read shows no key
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		if file, _ := lookUp(published, entry.Name()); file.Name == "" {
			return false
		}
		_, origin, _ := newChecker(Head).identifyHead(filepath.Join(dir, entry.Name()))
		return origin == Published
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
