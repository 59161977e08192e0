package gpu

import (
	"sync"

	"github.com/kilnzk/kiln/internal/backend/gpu/drivers"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/snark"
)

// needs are the sizes of a workspace's buffers.
type needs struct {
	logSize, tables int // of the largest transform, and its tables
	// values holds one vector of the quotient, then an MSM's scalars. scratch holds
	// the other vector, then the MSM's buckets and digits.
	values, scratch int
	// mainChunk and sideChunk are the sizes of the rings' buffers.
	mainChunk, sideChunk int
}

func (n needs) covering(other needs) needs {
	return needs{
		max(n.logSize, other.logSize), max(n.tables, other.tables), max(n.values, other.values), max(n.scratch, other.scratch),
		max(n.mainChunk, other.mainChunk), max(n.sideChunk, other.sideChunk),
	}
}

// buffers are the places in a workspace.
type buffers struct {
	values, scratch, twiddles, mainRing, sideRing device.Ptr
	// totals receives each query's sum of bits. The counters are AddSubset's.
	totals, mainCounter, sideCounter device.Ptr
}

// layOut places the buffers from base on, and returns their size.
func (n needs) layOut(base device.Ptr) (b buffers, bytes int) {
	if n == (needs{}) {
		return b, 0
	}
	take := func(size int) device.Ptr {
		address := base.Add(bytes)
		bytes += device.Align(size)
		return address
	}
	b.values, b.scratch = take(n.values), take(n.scratch)
	b.twiddles = take(n.tables)
	b.mainRing, b.sideRing = take(2*n.mainChunk), take(2*n.sideChunk)
	b.totals, b.mainCounter, b.sideCounter = take(sumsOffset(snark.Sections, 1)), take(4), take(4)
	return b, bytes
}

func (n needs) bytes() int {
	_, bytes := n.layOut(0)
	return bytes
}

// A workspace is the memory in which partitions compute, one at a time. All
// keys of a size class share it. It changes only when keys come and go.
type workspace struct {
	device *cudaDevice
	// upload carries the witnesses of this class, so that a small one never queues
	// behind a large one.
	uploading sync.Mutex
	upload    device.Stream

	// keys and size change under device.placing, and size under inUse as well.
	keys int
	size needs

	// inUse is held while a run computes, and guards the rest.
	inUse sync.Mutex
	scope *device.Scope
	buffers
	tables     device.Transforms
	main, side device.Ring
	// owner is the run whose intermediate values the buffers hold.
	owner *run
}

func (w *workspace) init(d *cudaDevice) {
	w.device, w.scope, w.upload = d, d.memory.NewScope(), d.scope.Stream(false)
}

// growth returns the memory that joining with these needs would take.
func (w *workspace) growth(n needs) int { return w.size.covering(n).bytes() - w.size.bytes() }

// join adds a key, waiting for the running partition if the workspace must grow.
func (w *workspace) join(n needs) error {
	if size := w.size.covering(n); size != w.size {
		w.inUse.Lock()
		defer w.inUse.Unlock()
		old := w.size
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
		w.inUse.Lock()
		defer w.inUse.Unlock()
		w.resize(needs{})
	}
}

func (w *workspace) resize(size needs) {
	w.scope.Free()
	w.size, w.buffers, w.owner = size, buffers{}, nil
}

// allocate makes the buffers unless they exist. Runs call it too, since a failed
// attempt to grow leaves none.
func (w *workspace) allocate() error {
	if w.values != 0 {
		return nil
	}
	d := w.device
	b, _ := w.size.layOut(w.scope.Alloc(w.size.bytes()))
	stream := w.scope.Stream(true)
	err := w.scope.Err()
	if err == nil {
		w.tables = drivers.NTT(d.card).Tabulate(stream, b.twiddles, w.size.logSize)
		err = stream.Sync()
	}
	if err != nil {
		w.scope.Free()
		return err
	}
	w.buffers = b
	w.main = device.Ring{Copy: d.mainCopy, Buffers: b.mainRing, BufferBytes: w.size.mainChunk}
	w.side = device.Ring{Copy: d.sideCopy, Buffers: b.sideRing, BufferBytes: w.size.sideChunk}
	return nil
}
