package processor

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const (
	readSize = 64 << 10
	// headParts is how many reads of a line that is too long are searched for its id.
	headParts = 64
)

var errBlank = errors.New("the line is blank")

// readLine returns the next line without its end, which the last may lack. It calls reserve before
// it keeps more bytes. If the line has more than limit, it returns only a start of it as soon as
// that is known, and leaves the rest for skipLine.
func readLine(in *bufio.Reader, limit int64, reserve func(more int64) error) (line []byte, whole bool, err error) {
	var parts [][]byte // joined once, since growing a slice of up to limit would take several times that
	for size := int64(0); ; {
		if _, err := in.Peek(1); err != nil {
			if size > 0 && errors.Is(err, io.EOF) {
				return bytes.Join(parts, nil), true, nil
			}
			return nil, false, err
		}
		buffered, _ := in.Peek(in.Buffered())
		part, _, ended := bytes.Cut(buffered, []byte("\n"))
		if size += int64(len(part)); size > limit {
			return bytes.Join(append(parts, part)[:min(len(parts)+1, headParts)], nil), false, nil
		}
		if err := reserve(int64(len(part))); err != nil {
			return nil, false, err
		}
		parts = append(parts, bytes.Clone(part))
		if ended {
			_, _ = in.Discard(len(part) + 1) // cannot fail on buffered bytes
			return bytes.Join(parts, nil), true, nil
		}
		_, _ = in.Discard(len(part))
	}
}

// hungUp reports whether in is a pipe or a socket that its writer has closed, even with bytes left to read.
func hungUp(in io.Reader) (closed bool) {
	if file, ok := in.(*os.File); ok {
		if conn, err := file.SyscallConn(); err == nil {
			_ = conn.Control(func(fd uintptr) { // which fails only for a file that this process has closed
				events := []unix.PollFd{{Fd: int32(fd)}}
				_, err := unix.Poll(events, 0)
				closed = err == nil && events[0].Revents&unix.POLLHUP != 0
			})
		}
	}
	return closed
}

func skipLine(in *bufio.Reader) error {
	for {
		if _, err := in.ReadSlice('\n'); !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

// requestID returns the id of a request, reading no further, so that one that is damaged or
// too long can still be answered. With an error it returns 0, which damocles never uses.
func requestID(line []byte) (uint64, error) {
	if len(bytes.TrimSpace(line)) == 0 {
		return 0, errBlank
	}
	decoder := json.NewDecoder(bytes.NewReader(line))
	if token, _ := decoder.Token(); token != json.Delim('{') {
		return 0, errors.New("the line is not a JSON object")
	}
	for decoder.More() {
		if key, _ := decoder.Token(); key == "id" {
			var id uint64
			if err := decoder.Decode(&id); err != nil {
				return 0, fmt.Errorf("id: %w", err)
			}
			return id, nil
		}
		if err := decoder.Decode(new(json.RawMessage)); err != nil {
			return 0, fmt.Errorf("the line is not JSON: %w", err)
		}
	}
	return 0, errors.New("the request has no id")
}
