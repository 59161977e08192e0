package gpu_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
)

// A disk serves one read at a time.
type disk struct {
	busy chan struct{}
	// holds says which files are on it.
	holds   func(name string) bool
	perByte atomic.Int64 // picoseconds
	bytes   atomic.Int64
	// fault, if set, supplies the error of a read.
	fault atomic.Pointer[func() error]

	mu    sync.Mutex
	reads []*diskRead
}

// A diskRead has no time of serving while it waits.
type diskRead struct {
	file          string
	asked, served time.Time
}

func newDisk(holds func(name string) bool) *disk {
	return &disk{busy: make(chan struct{}, 1), holds: holds}
}

// pace has so many bytes take so long.
func (d *disk) pace(bytes int64, took time.Duration) { d.perByte.Store(1000 * int64(took) / bytes) }

// stall returns once the disk has stopped answering.
func (d *disk) stall(duration time.Duration) {
	d.busy <- struct{}{}
	time.AfterFunc(duration, func() { <-d.busy })
}

// queueDepth returns the most reads of a file that were under way at once, among those asked for strictly
// between two times. The order of goroutines within one instant does not change it.
func (d *disk) queueDepth(file string, after, before time.Time) (most int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var underWay []*diskRead
	for _, read := range d.reads {
		if read.file == file && read.asked.After(after) && read.asked.Before(before) {
			isServed := func(r *diskRead) bool { return !r.served.IsZero() && !r.served.After(read.asked) }
			underWay = append(slices.DeleteFunc(underWay, isServed), read)
			most = max(most, len(underWay))
		}
	}
	return most
}

func (d *disk) serve(file string, bytes int) error {
	read := &diskRead{file: file, asked: time.Now()}
	d.mu.Lock()
	d.reads = append(d.reads, read)
	d.mu.Unlock()
	d.busy <- struct{}{}
	time.Sleep(time.Duration(d.perByte.Load() * int64(bytes) / 1000))
	d.mu.Lock()
	read.served = time.Now()
	d.mu.Unlock()
	<-d.busy
	if fault := d.fault.Load(); fault != nil {
		if err := (*fault)(); err != nil {
			return err
		}
	}
	d.bytes.Add(int64(bytes))
	return nil
}

// attach returns a card that reads its keys through the disk.
func (d *disk) attach(card backend.Device) backend.Device {
	return onDisk{card, card.(backend.Deriver), d}
}

type (
	onDisk struct {
		backend.Device
		backend.Deriver
		disk *disk
	}
	diskSource struct {
		frontend.Source
		disk *disk
	}
	diskReader struct {
		frontend.Reader
		disk *disk
	}
)

func (d onDisk) LoadKey(ctx context.Context, req backend.KeyRequest) (backend.Key, error) {
	if _, computed := req.Key.Source.(backend.Computed); !computed {
		spec := *req.Key
		spec.Source, req.Key = diskSource{spec.Source, d.disk}, &spec
	}
	return d.Device.LoadKey(ctx, req)
}

func (s diskSource) Open(ctx context.Context) (frontend.Reader, error) {
	reader, err := s.Source.Open(ctx)
	if err != nil || !s.disk.holds(reader.Name(0)) {
		return reader, err
	}
	return diskReader{reader, s.disk}, nil
}

func (r diskReader) ReadPoints(ctx context.Context, query, first int, dst []byte) error {
	if err := r.disk.serve(r.Name(query), len(dst)); err != nil {
		return err
	}
	return r.Reader.ReadPoints(ctx, query, first, dst)
}

// A fate makes a card fail for good, from some call to its driver on.
type fate struct {
	// callsLeft counts down once it is set, and fail answers the calls after that.
	callsLeft atomic.Int64
	dead      atomic.Bool
	fail      func() error
}

var (
	errDead   = errors.New("CUDA error 999: unknown error")
	errSticky = fmt.Errorf("CUDA error 700: an illegal memory access; %w", device.ErrLost)
)

func (f *fate) inject(string) error {
	if f.callsLeft.Load() > 0 && f.callsLeft.Add(-1) == 0 {
		f.dead.Store(true)
	}
	if f.dead.Load() {
		return f.fail()
	}
	return nil
}
