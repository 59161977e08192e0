package keys

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/infile"
)

const countBytes = 4 // of the big-endian count before each section

// A layout says where a file has the points of a key's first sections.
type layout struct {
	key   *frontend.KeySpec // of those sections
	start [snark.Sections]int64
	size  int64
}

// newLayout places the sections before end from an offset on, each after a gap.
func newLayout(sys *r1cs.System, form snark.Form, end snark.Section, offset, gap int64) layout {
	l := layout{key: backend.CircuitSpec(sys, form, nil), size: offset}
	l.key.Queries = l.key.Queries[:end]
	for query := range l.key.Queries {
		l.start[query] = l.size + gap
		l.size = l.offset(query, l.key.PointCount(query))
	}
	return l
}

// layoutOf returns that of a circuit's .params file, which starts with the verifying key.
func layoutOf(sys *r1cs.System) layout {
	return newLayout(sys, snark.Plain, snark.Sections, int64(snark.HeadBytes+sys.Inputs*snark.G1Bytes), countBytes)
}

func (l *layout) vkBytes() int { return int(l.start[snark.H] - countBytes) }

func (l *layout) points(s snark.Section) int { return l.key.PointCount(int(s)) }

func (l *layout) offset(query, point int) int64 {
	return l.start[query] + int64(point)*int64(l.key.PointBytes(query))
}

// Open checks that the .params file at path has the length and the section
// sizes that sys calls for, and reads its verifying key. The other points are
// read and checked by Load. Its errors wrap snark.ErrBadKey.
func Open(path string, sys *r1cs.System) (*ProvingKey, error) {
	src, head, err := openFile(path, sys)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	vk, err := snark.ParseVerifyingKey(head)
	if err != nil {
		return nil, snark.BlameKey(path, err)
	}
	return &ProvingKey{sys: sys, vk: vk, path: path}, nil
}

// reopen opens the key's file again, which may have been replaced since Open.
func (k *ProvingKey) reopen() (*fileSource, error) {
	src, head, err := openFile(k.path, k.sys)
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(head, k.vk.Bytes()) {
		err := snark.BlameKey(k.path, errors.New("the file has been replaced by another key since it was opened"))
		return nil, errors.Join(err, src.Close())
	}
	return src, nil
}

// openFile returns a file that fits sys, and the bytes of its verifying key.
func openFile(path string, sys *r1cs.System) (*fileSource, []byte, error) {
	file, size, err := openRegular(path)
	if err != nil {
		return nil, nil, err
	}
	src, err := newFileSource(file, layoutOf(sys))
	if err != nil {
		return nil, nil, err
	}
	head, err := src.layout.check(file, size)
	if err != nil {
		return nil, nil, errors.Join(snark.BlameKey(path, err), file.Close())
	}
	return src, head, nil
}

func openRegular(path string) (file *os.File, size int64, err error) {
	if file, size, err = infile.OpenRegular(path); err != nil {
		return nil, 0, snark.BlameKey(path, err)
	}
	return file, size, nil
}

// readHead returns the bytes of the verifying key that starts a file.
func readHead(file io.ReaderAt, size int64) ([]byte, error) {
	head := make([]byte, min(size, snark.HeadBytes))
	if _, err := io.ReadFull(io.NewSectionReader(file, 0, size), head); err != nil {
		return nil, err
	}
	if len(head) == snark.HeadBytes && len(bytes.Trim(head, "\x00")) == 0 {
		return nil, errors.New("unfinished or damaged: it starts with zeros; fetch or make it again")
	}
	vkBytes, err := snark.EncodedSize(head)
	if err != nil {
		return nil, err
	}
	if size < int64(vkBytes) {
		return nil, fmt.Errorf("cut off: %d bytes, and its verifying key alone has %d", size, vkBytes)
	}
	head = make([]byte, vkBytes)
	_, err = io.ReadFull(io.NewSectionReader(file, 0, size), head)
	return head, err
}

// check compares a file's counts and size with the layout, and returns the
// bytes of its verifying key. Bytes after the last section are allowed: a
// ceremony leaves its transcript there.
func (l *layout) check(file io.ReaderAt, size int64) ([]byte, error) {
	head, err := readHead(file, size)
	if err != nil {
		return nil, err
	}
	if len(head) != l.vkBytes() && size > int64(len(head)) && !isWhole(file, int64(len(head)), size) {
		return nil, errors.New("unfinished or damaged: its counts of inputs and points fit no circuit; fetch or make it again")
	} else if len(head) != l.vkBytes() {
		return nil, fmt.Errorf("made for another circuit: it has %d inputs, and this circuit has %d",
			(len(head)-snark.HeadBytes)/snark.G1Bytes, (l.vkBytes()-snark.HeadBytes)/snark.G1Bytes)
	}
	for s := range snark.Sections {
		if size < l.start[s] {
			break
		}
		switch n, err := readCount(file, l.start[s]-countBytes); {
		case err != nil:
			return nil, err
		case n == int64(l.points(s)):
		case isWhole(file, int64(len(head)), size):
			return nil, fmt.Errorf("made for another circuit: section %s has %d points, and this circuit needs %d", s, n, l.points(s))
		default:
			return nil, fmt.Errorf("unfinished or damaged: section %s claims %d points, and should have %d; fetch or make it again", s, n, l.points(s))
		}
	}
	if size < l.size {
		return nil, fmt.Errorf("cut off: %d of %d bytes; fetch or make it again", size, l.size)
	}
	return head, nil
}

func readCount(file io.ReaderAt, offset int64) (int64, error) {
	var count [countBytes]byte
	_, err := io.ReadFull(io.NewSectionReader(file, offset, countBytes), count[:])
	return int64(binary.BigEndian.Uint32(count[:])), err
}

// isWhole reports whether the counts from offset on are those of some circuit's key. A downloader
// with several connections leaves a file of full length, with zeros where it has not been.
func isWhole(file io.ReaderAt, offset, size int64) bool {
	var counts [snark.Sections]int64
	for s := range snark.Sections {
		counts[s], _ = readCount(file, offset) // one past the end fails below
		offset += countBytes + counts[s]*int64(s.PointBytes())
	}
	h := counts[snark.H]
	return offset <= size && h > 0 && h&(h+1) == 0 && counts[snark.A] > 0 && counts[snark.B1] > 0 && counts[snark.B1] == counts[snark.B2]
}

// ReadVerifyingKey reads a .vk file, or the same bytes at the start of a
// .params file. Its errors wrap snark.ErrBadKey.
func ReadVerifyingKey(path string) (*snark.VerifyingKey, error) {
	file, size, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	head, err := readHead(file, size)
	if err != nil {
		return nil, snark.BlameKey(path, err)
	}
	vk, err := snark.ParseVerifyingKey(head)
	if err != nil {
		return nil, snark.BlameKey(path, err)
	}
	return vk, nil
}

// CheckPoints reads the whole of a key that Open returned, and checks that every
// point is on its curve, as Load would. A flipped bit cannot pass that.
func (k *ProvingKey) CheckPoints(ctx context.Context, progress func(done, total int64)) error {
	src, err := k.reopen()
	if err != nil {
		return err
	}
	defer src.Close()
	return backend.Scan{Key: src.layout.key, Reader: src, Progress: progress}.Run(ctx, func(query, first int, data []byte) error {
		q := &src.layout.key.Queries[query]
		return snark.DecodeInPlace(k.path, q.Title, q.G2, q.Identities, first, data)
	})
}
