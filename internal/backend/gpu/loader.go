package gpu

import (
	"context"
	"encoding/binary"
	"math"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
)

// A loader reads a key in chunks, several at a time. The card decodes and checks
// each, and sorts its points into the section's two arrays; those to be streamed
// come back to the host store. No other copy of the key is made.
type loader struct {
	key           *key
	scope         *device.Scope
	circuitMemory device.Ptr
	selection     device.Ptr // of the current section's wide points
	workers       []loadWorker

	request   backend.KeyRequest
	fillsHost bool
	reporting sync.Mutex
	done      int64
}

type loadWorker struct {
	host                       []byte
	encoded, decoded, firstBad device.Ptr
	stream                     device.Stream
}

// loadShape returns the number of workers and the bytes of their chunks.
func (d *cudaDevice) loadShape(sys *r1cs.System) (workers, chunkBytes int) {
	largest := max(1<<sys.LogDomain(), sys.Inputs+sys.Aux) * device.G2.AffineBytes()
	chunkBytes = min(d.tuning.loadBytes, largest)
	return min(d.tuning.loadWorkers, runtime.GOMAXPROCS(0)+1, largest/chunkBytes), chunkBytes
}

// loaderBytes returns the device memory that newLoader takes.
func (d *cudaDevice) loaderBytes(sys *r1cs.System) int {
	workers, chunkBytes := d.loadShape(sys)
	return selectionBytes(sys.Inputs+sys.Aux) + workers*(2*chunkBytes+4)
}

// newLoader leaves any failure in the loader's scope.
func (d *cudaDevice) newLoader(k *key, circuitMemory device.Ptr) *loader {
	scope := d.memory.NewScope()
	l := &loader{key: k, scope: scope, circuitMemory: circuitMemory, selection: scope.Alloc(selectionBytes(k.sys.Inputs + k.sys.Aux))}
	workers, chunkBytes := d.loadShape(k.sys)
	for range workers {
		encoded := scope.Alloc(2*chunkBytes + 4)
		l.workers = append(l.workers, loadWorker{
			host:    scope.Host(chunkBytes),
			encoded: encoded, decoded: encoded.Add(chunkBytes), firstBad: encoded.Add(2 * chunkBytes),
			// A load should not wait behind the long kernels of other keys' partitions.
			stream: scope.Stream(true),
		})
	}
	return l
}

// load fills the key. Without fillsHost, its streamed points are already in place.
func (l *loader) load(ctx context.Context, req backend.KeyRequest, fillsHost bool) error {
	l.request, l.fillsHost = req, fillsHost
	l.key.circuit = uploadCircuit(l.workers[0].stream, l.circuitMemory, l.key.sys, l.key.form)
	for section := range snark.Sections {
		if err := l.loadSection(ctx, section); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) loadSection(ctx context.Context, section snark.Section) error {
	var wide selection
	if section != snark.H {
		wide = query{l.key.sys, l.key.form, section}.widePoints()
		l.workers[0].stream.Upload(l.selection, device.Bytes(wide))
	}
	if err := l.workers[0].stream.Sync(); err != nil {
		return l.key.device.classify(err)
	}

	total, chunk := l.key.form.Points(section, l.key.sys), len(l.workers[0].host)/section.PointBytes()
	var taken atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for _, worker := range l.workers {
		group.Go(func() error {
			for ctx.Err() == nil {
				first := int(taken.Add(int64(chunk))) - chunk
				if first >= total {
					return nil
				}
				if err := l.loadChunk(ctx, worker, section, wide, first, min(chunk, total-first)); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}

func (l *loader) loadChunk(ctx context.Context, worker loadWorker, section snark.Section, wide selection, first, count int) error {
	encoded := worker.host[:count*section.PointBytes()]
	if err := l.request.Source.ReadPoints(ctx, section, first, encoded); err != nil {
		return err
	}
	var onCard device.Ptr
	wideBefore, wideCount := first, count
	if wide != nil {
		onCard, wideBefore = l.selection, wide.rank(first)
		wideCount = wide.rank(first+count) - wideBefore
	}

	stream, parts := worker.stream, &l.key.points[section]
	stream.Upload(worker.encoded, encoded)
	stream.Fill(worker.firstBad, 0xff, 4)
	stream.DecodePoints(groupOf(section), worker.decoded, worker.encoded, first, count, onCard, wideCount, l.key.form.Replaces(section), worker.firstBad)
	l.store(stream, &parts[widePart], wideBefore, wideCount, worker.decoded)
	l.store(stream, &parts[bitPart], first-wideBefore, count-wideCount, worker.decoded.Add(wideCount*section.PointBytes()))
	// The upload is over by then, so its pinned buffer can take the answer.
	status := worker.host[:4]
	stream.Download(status, worker.firstBad)
	if err := stream.Sync(); err != nil {
		return l.key.device.classify(err)
	}
	if bad := binary.LittleEndian.Uint32(status); bad != math.MaxUint32 {
		return snark.BadPoint(l.request.Source, section, int(bad))
	}
	l.progress(len(encoded))
	return nil
}

// store moves decoded points to their places in an array, from index first on.
func (l *loader) store(stream device.Stream, points *device.Points, first, count int, src device.Ptr) {
	size := points.Group.AffineBytes()
	resident := min(count, max(0, points.Resident-first))
	if resident > 0 {
		stream.Copy(points.Device.Add(first*size), src, resident*size)
	}
	if rest := count - resident; rest > 0 && l.fillsHost {
		stream.Download(points.Host[(first+resident-points.Resident)*size:][:rest*size], src.Add(resident*size))
	}
}

func (l *loader) progress(bytes int) {
	if l.request.Progress == nil {
		return
	}
	resident, streamed := l.key.points.bytes()
	l.reporting.Lock()
	defer l.reporting.Unlock()
	l.done += int64(bytes)
	l.request.Progress(l.done, int64(resident+streamed))
}
