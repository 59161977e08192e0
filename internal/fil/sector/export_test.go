package sector

import "testing"

// WithHook returns r with a function that is called before each open and each read, and can fail it.
func (r Reader) WithHook(hook func(path string, opening bool) error) Reader {
	r.open = func(path string) (file, int64, error) {
		if err := hook(path, true); err != nil {
			return nil, 0, err
		}
		f, size, err := openFile(path)
		return hookedFile{f, func() error { return hook(path, false) }}, size, err
	}
	return r
}

type hookedFile struct {
	file
	hook func() error
}

func (f hookedFile) ReadAt(b []byte, offset int64) (int, error) {
	if err := f.hook(); err != nil {
		return 0, err
	}
	return f.file.ReadAt(b, offset)
}

// LimitThreads changes how many threads may be blocked, until the test ends.
func LimitThreads(t *testing.T, limit int) {
	swap := func() {
		blocked.mu.Lock()
		defer blocked.mu.Unlock()
		blocked.limit, limit = limit, blocked.limit
	}
	swap()
	t.Cleanup(swap)
}
