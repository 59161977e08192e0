package lotusworker

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kilnzk/kiln/internal/sys/atomicfile"
)

const spoolVersion = 1

// A spool is the folder of unfinished jobs. Each has a file named ID.STARTS.job, which holds a
// record as one line of JSON, and then the request as Lotus sent it.
type spool struct {
	dir  string
	lock *os.File
}

type record struct {
	Version int
	Task    string
	Call    callID

	starts int    // runs of the worker that began to prove it
	path   string // or "" if it could not be written
}

func openSpool(dir string) (*spool, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if err := atomicfile.CheckWritable(filepath.Join(dir, "job")); err != nil {
		return nil, err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		lock.Close()
		return nil, fmt.Errorf("another worker is using %s", dir)
	} // a file system without locks is still usable
	return &spool{dir, lock}, nil
}

func (s *spool) close() { s.lock.Close() }

func (s *spool) name(r *record) string {
	return filepath.Join(s.dir, fmt.Sprintf("%v.%d.job", r.Call.ID, r.starts))
}

func (s *spool) add(r *record, request []byte) error {
	r.Version = spoolVersion
	line, err := json.Marshal(r)
	if err == nil {
		err = atomicfile.WriteFile(s.name(r), slices.Concat(line, []byte("\n"), request))
	}
	if err == nil {
		r.path = s.name(r)
	}
	return err
}

func (s *spool) countStart(r *record) {
	r.starts++
	if r.path != "" && os.Rename(r.path, s.name(r)) == nil {
		r.path = s.name(r)
	}
}

func (s *spool) remove(r *record) error {
	if r.path == "" {
		return nil
	}
	return os.Remove(r.path)
}

func (s *spool) body(r *record) ([]byte, error) {
	file, err := os.ReadFile(r.path)
	_, request, _ := bytes.Cut(file, []byte("\n"))
	return request, err
}

// list returns the records that can be read, and an error that names the other files.
func (s *spool) list() (records []*record, faults error) {
	entries, faults := os.ReadDir(s.dir)
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), ".job") {
			continue
		}
		r := &record{path: filepath.Join(s.dir, entry.Name())}
		if err := r.read(); err != nil {
			faults = errors.Join(faults, fmt.Errorf("%s: %w", r.path, err))
			continue
		}
		records = append(records, r)
	}
	return records, faults
}

func (r *record) read() error {
	file, err := os.Open(r.path)
	if err != nil {
		return err
	}
	defer file.Close()
	line, err := bufio.NewReader(file).ReadSlice('\n')
	if err == nil {
		err = json.Unmarshal(line, r)
	}
	if err != nil {
		return fmt.Errorf("its first line is damaged: %w", err)
	}
	if t, known := taskNamed(r.Task); r.Version != spoolVersion || !known || t.isPoSt() {
		return fmt.Errorf("this kiln knows no job of version %d and task %q", r.Version, r.Task)
	}
	r.starts, _ = strconv.Atoi(strings.TrimPrefix(filepath.Ext(strings.TrimSuffix(r.path, ".job")), "."))
	return nil
}
