package gpu

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/r1cs/testcircuit"
	"github.com/kilnzk/kiln/internal/snark"
)

func TestThePageCacheKeepsWhatIsReadMostOften(t *testing.T) {
	ranges := []streamedRange{
		{first: 10, end: 110, pointBytes: 96, reuse: readByEachPass},
		{first: 50, end: 50, pointBytes: 96},
		{first: 20, end: 60, pointBytes: 192, reuse: readByEachRun},
	}
	assert.Nil(t, keptEnds(ranges, 180*96))
	assert.Equal(t, []int{70, 0, 60}, keptEnds(ranges, 160*96))
	assert.Equal(t, []int{10, 0, 55}, keptEnds(ranges, 80*96))
	assert.Equal(t, []int{10, 0, 20}, keptEnds(ranges, 0))

	random := rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		var streamed int64
		for i := range ranges {
			first := random.IntN(100)
			ranges[i] = streamedRange{first, first + 1 + random.IntN(100), 96 << random.IntN(2), readByEachPass + reuse(random.IntN(2))}
			streamed += ranges[i].bytes()
		}
		room := random.Int64N(streamed)
		var kept [readByEachRun + 1]int64
		runsFit := true
		for query, end := range keptEnds(ranges, room) {
			r := ranges[query]
			require.True(t, r.first <= end && end <= r.end)
			kept[r.reuse] += int64((end - r.first) * r.pointBytes)
			runsFit = runsFit && (r.reuse == readByEachPass || end == r.end)
		}
		require.InDelta(t, room*7/8, kept[readByEachRun]+kept[readByEachPass], 193)
		require.True(t, runsFit || kept[readByEachPass] == 0)
	}
}

// A cachedKey is a key behind a page cache that holds whatever has been read, and drops only whole folios.
type cachedKey struct {
	*memoryKey
	folio  int // in points
	mu     sync.Mutex
	cached [snark.Sections]map[int]bool
}

func (k *cachedKey) Open(context.Context) (frontend.Reader, error) { return k, nil }

func (k *cachedKey) ReadPoints(ctx context.Context, query, first int, dst []byte) error {
	k.mark(query, first, len(dst)/snark.Section(query).PointBytes(), true)
	return k.memoryKey.ReadPoints(ctx, query, first, dst)
}

func (k *cachedKey) DropPages(query, first, count int) {
	start, end := (first+k.folio-1)/k.folio*k.folio, (first+count)/k.folio*k.folio
	k.mark(query, start, end-start, false)
}

func (k *cachedKey) mark(query, first, count int, cached bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.cached[query] == nil {
		k.cached[query] = map[int]bool{}
	}
	for point := first; point < first+count; point++ {
		if cached {
			k.cached[query][point] = true
		} else {
			delete(k.cached[query], point)
		}
	}
}

// leftBy returns the bytes that a proof leaves in an empty page cache: in all, and of H.
func (k *cachedKey) leftBy(prove func()) (all, h int64) {
	k.cached = [snark.Sections]map[int]bool{}
	prove()
	for query, points := range k.cached {
		all += int64(len(points) * snark.Section(query).PointBytes())
	}
	return all, int64(len(k.cached[snark.H]) * snark.G1Bytes)
}

func TestAKeyThatOutgrowsThePageCacheLeavesAFixedPartThere(t *testing.T) {
	f, host, room := newFixture(t, 17, 1), NewHost(0), int64(1<<30)
	host.pageCacheRoom = func() int64 { return room }
	file, req := &cachedKey{memoryKey: f.memoryKey, folio: 1}, f.request()
	req.Key.Source = file
	k := streamKey(t, host, req)
	prove := func() { f.check(t, k) }
	streamed, wholeH := file.leftBy(prove)
	require.EqualValues(t, len(f.sections[snark.H]), wholeH)

	room = streamed + 1
	all, _ := file.leftBy(prove)
	assert.Equal(t, streamed, all)
	for _, room = range []int64{0, wholeH / 2, streamed - 1} {
		all, h := file.leftBy(prove)
		assert.InDelta(t, room*7/8, all, float64(testTuning.pieceBytes), room)
		assert.InDelta(t, min(wholeH, room*7/8), h, float64(testTuning.pieceBytes), room)
	}

	streamKey(t, host, req)
	all, _ = file.leftBy(prove)
	assert.Equal(t, streamed, all, "beside another card")
}

func TestFoliosAtTheSeamsOfPiecesAreDroppedToo(t *testing.T) {
	const pieces, keptPieces = 100, 20
	file, spec := &cachedKey{folio: 32}, backend.CircuitSpec(testcircuit.New(t, 1, 1).System, snark.Plain, nil)
	transfer := &transfer{key: &key{shape: &shape{spec: spec}, device: &cudaDevice{tuning: testTuning}, file: &pointFile{Reader: file, cache: &cachedFile{}}}}
	size := transfer.piecePoints()
	transfer.keptEnd = keptPieces * size
	for number := range pieces {
		file.mark(hQuery, number*size, size, true)
		transfer.dropPages(number, number*size, (number+1)*size)
	}
	for point := range (pieces - testTuning.reads - 2) * size {
		if past := point - transfer.keptEnd; past < 0 || past >= file.folio {
			require.Equal(t, past < 0, file.cached[hQuery][point], point)
		}
	}
}

func TestPinnedPiecesLeaveAPageCacheThatIsShortOfRoom(t *testing.T) {
	f := newFixture(t, 17, 1)
	leftBy := func(keyCache, room int64) (all, h int64) {
		host, file, req := NewHost(keyCache), &cachedKey{memoryKey: f.memoryKey, folio: 1}, f.request()
		host.pageCacheRoom, req.Key.Source = func() int64 { return room }, file
		k := streamKey(t, host, req)
		return file.leftBy(func() { f.check(t, k) })
	}
	streamed, wholeH := leftBy(0, 1<<30)
	_, h := leftBy(1<<30, 1<<30)
	assert.Equal(t, wholeH, h, "with room, they stay for when the pinned cache shrinks")
	all, _ := leftBy(1<<30, streamed*3/4)
	assert.Zero(t, all)
}
