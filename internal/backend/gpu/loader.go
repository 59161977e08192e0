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
	lanes         []loadLane

	request   backend.KeyRequest
	fillsHost bool
	reporting sync.Mutex
	done      int64
}

type loadLane struct {
	host                       []byte
	encoded, decoded, firstBad device.Ptr
	stream                     device.Stream
}

// loadShape returns the number of lanes and the bytes of their chunks.
func (d *cudaDevice) loadShape(sys *r1cs.System) (lanes, chunkBytes int) {
	largest := max(1<<sys.LogDomain(), sys.Inputs+sys.Aux) * device.G2.AffineBytes()
	chunkBytes = min(d.tuning.loadBytes, largest)
	return min(d.tuning.loadWorkers, runtime.GOMAXPROCS(0)+1, largest/chunkBytes), chunkBytes
}

// loaderBytes returns the device memory that newLoader takes.
func (d *cudaDevice) loaderBytes(sys *r1cs.System) int {
	lanes, chunkBytes := d.loadShape(sys)
	return selectionBytes(sys.Inputs+sys.Aux) + lanes*(2*chunkBytes+4)
}

// newLoader leaves any failure in the loader's scope.
func (d *cudaDevice) newLoader(k *key, circuitMemory device.Ptr) *loader {
	scope := d.memory.NewScope()
	l := &loader{key: k, scope: scope, circuitMemory: circuitMemory, selection: scope.Alloc(selectionBytes(k.sys.Inputs + k.sys.Aux))}
	lanes, chunkBytes := d.loadShape(k.sys)
	for range lanes {
		encoded := scope.Alloc(2*chunkBytes + 4)
		l.lanes = append(l.lanes, loadLane{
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
	l.key.circuit = uploadCircuit(l.lanes[0].stream, l.circuitMemory, l.key.sys, l.key.form)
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
		l.lanes[0].stream.Upload(l.selection, device.Bytes(wide))
	}
	if err := l.lanes[0].stream.Sync(); err != nil {
		return l.key.device.classify(err)
	}

	total, chunk := l.key.form.Points(section, l.key.sys), len(l.lanes[0].host)/section.PointBytes()
	var taken atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for _, lane := range l.lanes {
		group.Go(func() error {
			for ctx.Err() == nil {
				first := int(taken.Add(int64(chunk))) - chunk
				if first >= total {
					return nil
				}
				if err := l.loadChunk(ctx, lane, section, wide, first, min(chunk, total-first)); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}

func (l *loader) loadChunk(ctx context.Context, lane loadLane, section snark.Section, wide selection, first, count int) error {
	encoded := lane.host[:count*section.PointBytes()]
	if err := l.request.Source.ReadPoints(ctx, section, first, encoded); err != nil {
		return err
	}
	var onCard device.Ptr
	wideBefore, wideCount := first, count
	if wide != nil {
		onCard, wideBefore = l.selection, wide.rank(first)
		wideCount = wide.rank(first+count) - wideBefore
	}

	stream, parts := lane.stream, &l.key.points[section]
	stream.Upload(lane.encoded, encoded)
	stream.Fill(lane.firstBad, 0xff, 4)
	stream.DecodePoints(groupOf(section), lane.decoded, lane.encoded, first, count, onCard, wideCount, l.key.form.Replaces(section), lane.firstBad)
	l.store(stream, &parts[widePart], wideBefore, wideCount, lane.decoded)
	l.store(stream, &parts[bitPart], first-wideBefore, count-wideCount, lane.decoded.Add(wideCount*section.PointBytes()))
	// The upload is over by then, so its pinned buffer can take the answer.
	status := lane.host[:4]
	stream.Download(status, lane.firstBad)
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
