package gpu

import (
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/device"
)

// pollInterval is how often a transfer that waits for a disk asks whether to go on.
const pollInterval = 2 * time.Millisecond

// An uploader runs one transfer at a time. One goroutine enqueues all its work.
type uploader struct {
	device *cudaDevice
	// Two streams let one piece cross the link while the card decodes another. Keep to two: CUDA
	// maps all streams onto CUDA_DEVICE_MAX_CONNECTIONS hardware queues, eight by default, and a
	// piece that shares a queue with a partition's kernels waits for them.
	copyStream, decodeStream device.Stream
	// A slot holds one piece, as the file encodes it.
	slots []device.Ptr
	// firstBad is the number of the first bad point, and status its copy on the host.
	firstBad device.Ptr
	status   []byte
	// ahead has begun to read the transfer that is expected next.
	ahead *upload
}

// uploaderBytes returns the device memory that newUploader is given.
func uploaderBytes(n needs) int { return n.uploads*device.Align(n.piece) + device.Align(4) }

// newUploader leaves any failure in the scope.
func newUploader(d *cudaDevice, scope *device.Scope, n needs, memory device.Ptr) *uploader {
	p := device.Packer{Next: memory}
	// The streams have high priority, so that decoding does not wait behind a partition's long kernels.
	u := &uploader{device: d, copyStream: scope.Stream(true), decodeStream: scope.Stream(true), firstBad: p.Take(4), status: scope.Host(4)}
	for range n.uploads {
		u.slots = append(u.slots, p.Take(n.piece))
	}
	return u
}

// An upload is one attempt at a transfer. Ending its context gives up the reads under way.
type upload struct {
	*uploader
	*transfer
	ctx      context.Context
	cancel   context.CancelFunc
	unread   []int
	reading  int
	ready    chan piece
	onCard   []piece // oldest first
	nextSlot int
}

func (u *uploader) begin(ctx context.Context, t *transfer) *upload {
	up := &upload{uploader: u, transfer: t, unread: slices.Clone(t.missing), ready: make(chan piece)}
	up.ctx, up.cancel = context.WithCancel(ctx)
	return up
}

// cancelReadAhead drops what has been read for the next transfer.
func (u *uploader) cancelReadAhead() {
	if u.ahead != nil {
		u.ahead.cancel()
		u.ahead = nil
	}
}

// run goes on with a transfer until it is complete, or until interrupt or the card or a read
// fails. It leaves its streams idle.
//
// If next is not nil, its first pieces are read as the last of t cross the link. Then call run or cancelReadAhead.
func (u *uploader) run(ctx context.Context, t, next *transfer, interrupt func() error) error {
	up := u.ahead
	if up == nil || up.transfer != t {
		u.cancelReadAhead()
		up = u.begin(ctx, t)
	}
	defer up.cancel()
	if u.ahead = nil; next != nil {
		u.ahead = u.begin(ctx, next)
	}
	u.decodeStream.Fill(u.firstBad, 0xff, 4)
	err := up.pump(interrupt)
	var cardErr error
	for len(up.onCard) > 0 {
		cardErr = cmp.Or(cardErr, up.finishOldest())
	}
	u.decodeStream.Download(u.status, u.firstBad)
	if cardErr = cmp.Or(cardErr, u.device.classify(cmp.Or(u.copyStream.Sync(), u.decodeStream.Sync()))); cardErr != nil {
		return cardErr
	}
	if bad := binary.LittleEndian.Uint32(u.status); bad != math.MaxUint32 {
		return t.diagnoseBadPoint(ctx, int(bad), interrupt)
	}
	return err
}

// pump returns once every piece has been sent to the card.
func (up *upload) pump(interrupt func() error) (err error) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for up.startReads(); err == nil && len(up.unread)+up.reading > 0; up.startReads() {
		if len(up.onCard) == 0 {
			select {
			case p := <-up.ready:
				err = up.send(p)
			case <-ticker.C:
				err = interrupt()
			}
			continue
		}
		if len(up.onCard) < len(up.slots) {
			select {
			case p := <-up.ready:
				err = up.send(p)
				continue
			default:
			}
		}
		if err = up.finishOldest(); err == nil {
			err = interrupt()
		}
	}
	return err
}

func (up *upload) startReads() {
	most := min(up.device.tuning.reads, runtime.GOMAXPROCS(0)+1)
	if up.throttled != nil && up.throttled() {
		most = 1
	}
	up.readUpTo(most)
	if len(up.unread) == 0 && up.ahead != nil {
		up.ahead.readUpTo(most - up.reading)
	}
}

func (up *upload) readUpTo(most int) {
	for ; up.reading < most && len(up.unread) > 0; up.reading++ {
		number := up.unread[0]
		up.unread = up.unread[1:]
		go func() {
			p := up.read(up.ctx, number)
			select {
			case up.ready <- p:
			case <-up.ctx.Done():
				up.device.host.put(up.device, p.buffer)
			}
		}()
	}
}

// send enqueues the upload and the decoding of a piece that has been read.
func (up *upload) send(p piece) error {
	if up.reading--; p.err != nil {
		up.device.host.put(up.device, p.buffer)
		return p.err
	}
	if up.key.spec.Encoding == frontend.Native {
		up.copyStream.Upload(up.wide.Points.Add((p.first-up.wide.First)*up.key.pointSize(up.query)), p.encoded)
		p.done = up.copyStream.Record()
	} else {
		p.done = up.decode(p)
	}
	up.onCard = append(up.onCard, p)
	return nil
}

// decode takes a piece through the next slot, which must be free.
func (up *upload) decode(p piece) (done device.Event) {
	slot := up.slots[up.nextSlot%len(up.slots)]
	up.nextSlot++
	up.copyStream.Upload(slot, p.encoded)
	copied := up.copyStream.Record()
	defer copied.Free()
	up.decodeStream.After(copied)
	up.decodeStream.DecodePoints(device.Decoding{
		Group: up.key.wide[up.query].group, Encoded: slot, First: p.first, Count: len(p.encoded) / up.key.pointSize(up.query),
		Selection: up.key.circuit.selections[up.query].widePoints.onCard, Members: up.wide, Others: up.bits,
		Identities: up.key.spec.Queries[up.query].Identities, FirstBad: up.firstBad,
	})
	return up.decodeStream.Record()
}

// finishOldest waits for the oldest piece on the card, and frees its slot and its buffer.
func (up *upload) finishOldest() error {
	p := up.onCard[0]
	up.onCard = up.onCard[1:]
	err := p.done.Wait()
	p.done.Free()
	up.device.host.put(up.device, p.buffer)
	if err != nil {
		return up.device.classify(err)
	}
	i, _ := slices.BinarySearch(up.missing, p.number)
	up.missing = slices.Delete(up.missing, i, i+1)
	up.arrived(len(p.encoded))
	return nil
}
