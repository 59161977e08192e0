package gpu

import (
	"sync/atomic"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/ntt"
)

// workspaceCurve is that of a workspace's tables. A key on another has its own.
const workspaceCurve = device.BLS12381

// needs are the sizes of a workspace's buffers.
type needs struct {
	logSize, tables int // of the largest transform, and its tables
	// values holds one vector of the quotient, then an MSM's scalars. scratch holds the other
	// vector or a part of it, then the MSM's buckets and digits, and two chunks of its points if they stream.
	values, scratch, wideChunk int
	// A pass has its runs' bitmaps for one chunk, two chunks of points, and its own scratch.
	bitmaps, bitChunk, passScratch int
	// The MSMs and the pass each have an uploader, with `uploads` slots of `piece` bytes.
	uploads, piece int
}

func (n needs) covering(other needs) needs {
	return needs{
		max(n.logSize, other.logSize), max(n.tables, other.tables),
		max(n.values, other.values), max(n.scratch, other.scratch), max(n.wideChunk, other.wideChunk),
		max(n.bitmaps, other.bitmaps), max(n.bitChunk, other.bitChunk), max(n.passScratch, other.passScratch),
		max(n.uploads, other.uploads), max(n.piece, other.piece),
	}
}

// buffers are the places in a workspace.
type buffers struct {
	values, scratch, twiddles     device.Ptr
	bitmaps, bitRing, passScratch device.Ptr
	mainUploads, passUploads      device.Ptr
}

// layOut places the buffers from base on, and returns their size.
func (n needs) layOut(base device.Ptr) (b buffers, bytes int) {
	if n == (needs{}) {
		return b, 0
	}
	p := device.Packer{Next: base}
	b.values, b.scratch, b.twiddles = p.Take(n.values), p.Take(n.scratch), p.Take(n.tables)
	b.bitmaps, b.bitRing, b.passScratch = p.Take(n.bitmaps), p.Take(2*n.bitChunk), p.Take(n.passScratch)
	b.mainUploads, b.passUploads = p.Take(uploaderBytes(n)), p.Take(uploaderBytes(n))
	return b, int(p.Next - base)
}

func (n needs) bytes() int {
	_, bytes := n.layOut(0)
	return bytes
}

// A workspace is the memory in which partitions compute, one at a time. All
// keys of a size class share it. It changes only when keys come and go.
type workspace struct {
	device *cudaDevice
	// upload carries the witnesses of this class, so that a small one never queues behind a large one.
	// uploadMu guards it, and which run has which witness slot.
	uploadMu lock
	upload   device.Stream

	// keys and size change under inUse and the device's placementMu.
	keys int
	size needs
	// activeKey is the key for which the VRAM was last redistributed.
	activeKey atomic.Pointer[key]
	// awaitsPoints is set while an MSM's points are on their way.
	awaitsPoints atomic.Bool

	// inUse is held while a run computes, and guards the rest. The run pauses whenever another goroutine
	// waits for it.
	inUse lock
	scope *device.Scope
	buffers
	tables                     device.Transforms
	mainUploader, passUploader *uploader
	// hostBitmaps has two halves, which stage the bitmaps of alternate chunks.
	passResults, hostBitmaps []byte
	// owner is the run whose intermediate values the buffers hold, and pass the one under way.
	owner *run
	pass  *pass
}

func (w *workspace) init(d *cudaDevice) {
	w.device, w.scope, w.upload = d, d.memory.NewScope(), d.scope.Stream(false)
}

// growth returns the memory that joining with these needs would take.
func (w *workspace) growth(n needs) int { return w.size.covering(n).bytes() - w.size.bytes() }

// join adds a key. It needs inUse and placementMu, as does leave.
func (w *workspace) join(n needs) error {
	if old, size := w.size, w.size.covering(n); size != old {
		w.resize(size)
		if err := w.allocate(); err != nil {
			w.resize(old)
			return err
		}
	}
	w.keys++
	return nil
}

// leave removes a key. The memory goes with the last.
func (w *workspace) leave() {
	if w.keys--; w.keys == 0 {
		w.resize(needs{})
	}
}

func (w *workspace) resize(size needs) {
	w.suspendPass()
	w.scope.Free()
	w.size, w.buffers, w.owner = size, buffers{}, nil
}

// forgetWorkOf discards what a key's interrupted run and pass have in the workspace. They later resume
// from the progress that they have saved on the host.
func (w *workspace) forgetWorkOf(k *key) {
	if w.owner != nil && w.owner.key == k {
		w.owner = nil
	}
	if w.pass != nil && w.pass.key == k {
		w.suspendPass()
	}
}

// allocate makes the buffers unless they exist. Runs call it too, since a failed
// attempt to grow leaves none.
func (w *workspace) allocate() error {
	if w.values != 0 {
		return nil
	}
	d := w.device
	b, _ := w.size.layOut(w.scope.Alloc(w.size.bytes()))
	w.passResults, w.hostBitmaps = w.scope.Host(2*device.ResultBytes), w.scope.Host(2*w.size.bitmaps)
	w.mainUploader, w.passUploader = newUploader(d, w.scope, w.size, b.mainUploads), newUploader(d, w.scope, w.size, b.passUploads)
	err := w.scope.Err()
	if err == nil {
		stream := w.mainUploader.decodeStream
		w.tables = ntt.Planner(d.card).Tabulate(stream, workspaceCurve, b.twiddles, w.size.logSize)
		err = stream.Sync()
	}
	if err != nil {
		w.scope.Free()
		return err
	}
	w.buffers = b
	return nil
}
