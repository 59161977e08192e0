package keys

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

// A fileSource reads points straight into the caller's buffer.
// Its descriptor goes on serving the same points if the file is removed or renamed over.
type fileSource struct {
	*os.File
	layout layout
	opened fs.FileInfo
}

// newFileSource closes the file if it fails.
func newFileSource(file *os.File, l layout) (*fileSource, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(snark.BlameKey(file.Name(), err), file.Close())
	}
	return &fileSource{File: file, layout: l, opened: info}, nil
}

func (f *fileSource) Name(int) string { return f.File.Name() }

func (f *fileSource) Identity() string {
	stat := f.opened.Sys().(*syscall.Stat_t)
	return fmt.Sprintf("%d:%d:%d:%d", stat.Dev, stat.Ino, f.opened.Size(), f.opened.ModTime().UnixNano())
}

func (f *fileSource) ReadPoints(ctx context.Context, query, first int, dst []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	_, err := f.ReadAt(dst, f.layout.offset(query, first))
	section := snark.Section(query)
	var now fs.FileInfo
	if err == nil {
		now, err = f.Stat() // after the read, so that it shows a write that overlapped it
	}
	switch {
	case errors.Is(err, io.EOF):
		err = fmt.Errorf("cut off in section %s while it was in use; fetch or make it again", section)
	case hostmem.IsShortage(err):
	case err != nil:
		err = fmt.Errorf("cannot read section %s: %w; check the disk or mount that holds it", section, err)
	case now.Size() != f.opened.Size() || !now.ModTime().Equal(f.opened.ModTime()):
		err = fmt.Errorf("%w; check the file and try again, and replace a key only by renaming another over it", snark.ErrChanged)
	default:
		return nil
	}
	return snark.BlameKey(f.Name(query), err)
}

// DropPages implements backend.PageDropper.
func (f *fileSource) DropPages(query, first, count int) {
	offset := f.layout.offset(query, first)
	hostmem.DropPages(f.File, offset, f.layout.offset(query, first+count)-offset)
}

// blame names the file in the error of a read, unless that is nil or ctx has ended.
func (f *fileSource) blame(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil {
		return err
	}
	return snark.BlameKey(f.File.Name(), err)
}
