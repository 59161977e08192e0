package fetch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/kilnzk/kiln/internal/sys/atomicfile"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// Root often fetches for a node of another user. The keys are public, so whatever the umask, all
// may read what a fetch makes, and it belongs to the owner of the folder that it is in.
const (
	folderMode = 0o755
	fileMode   = 0o644
)

// makeFolder is os.MkdirAll. In a folder that all may write, such as /var/tmp, a new one goes to
// the user who ran sudo.
func makeFolder(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	above := filepath.Dir(filepath.Clean(dir))
	if err := makeFolder(above); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o777); err != nil {
		return err
	}
	folder, err := openOwned(dir, unix.O_DIRECTORY, folderMode)
	if err != nil {
		return err
	}
	if uid, err := strconv.Atoi(os.Getenv("SUDO_UID")); err == nil && unix.Geteuid() == 0 {
		if info, err := os.Stat(above); err == nil && info.Mode()&fs.ModeSticky != 0 {
			_ = folder.Chown(uid, -1) // some file systems have no owners
		}
	}
	return folder.Close()
}

// openOwned opens a file, and gives it at least a mode, and its folder's owner. That user could have put a
// link to any other file there, so links are not followed.
func openOwned(path string, flag int, mode fs.FileMode) (*os.File, error) {
	folder, err := os.Stat(filepath.Dir(filepath.Clean(path)))
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, flag|unix.O_NOFOLLOW, 0o666)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err == nil && (info.IsDir() || statOf(info).Nlink == 1) {
		atomicfile.SetAccess(file, folder, info.Mode()|mode)
	}
	return file, nil
}

func statOf(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }

// checkSpace finds a disk that is too small before anything is downloaded.
func (f *fetcher) checkSpace(wanted []download) error {
	needs, folders := map[any]int64{}, map[any]string{} // by file system
	for _, d := range wanted {
		dir := filepath.Dir(d.path)
		info, err := os.Stat(dir)
		if err != nil {
			return err
		}
		disk, taken := statOf(info).Dev, int64(0)
		if partial, err := os.Stat(atomicfile.PartialPath(d.path)); err == nil {
			taken = 512 * statOf(partial).Blocks // unfinished pieces too
		}
		needs[disk], folders[disk] = needs[disk]+max(0, d.LeastBytes-taken), dir
	}
	for disk, need := range needs {
		if free, known := f.freeBytes(folders[disk]); known && free < need {
			return fmt.Errorf("%w: %s lacks %s: the rest of the files takes %s, and %s is free",
				unix.ENOSPC, folders[disk], bytesize.Format(need-free), bytesize.Format(need), bytesize.Format(free))
		}
	}
	return nil
}
