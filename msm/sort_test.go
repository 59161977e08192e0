package msm

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
)

// These are cuda/src/msm/batch.cuh's.
const negate, absent = 1 << 31, 1 << 30

// A skew replaces the uniform digit of scalar i.
type skew func(i, digit int) int

var skews = map[string]skew{
	"uniform":      func(_, digit int) int { return digit },
	"zeros":        func(_, _ int) int { return 0 },
	"mostly zeros": func(i, digit int) int { return digit * (i % 11 / 9) },
	"all equal":    func(_, _ int) int { return -5 },
	"half equal":   func(i, digit int) int { return []int{digit, 4}[i%2] },
	"a few values": func(_, digit int) int { return digit%3 + 5 },
}

// drawDigits returns digits[window][i].
func drawDigits(batch device.Batch, seed uint64, skew skew) [][]int {
	random, digits, buckets := rand.New(rand.NewPCG(seed, 1)), make([][]int, batch.Windows), batch.Buckets()/batch.Sets()
	for window := range digits {
		for len(digits[window]) < batch.Count {
			digit := random.IntN(2*buckets) - buckets
			if _, _, used := kitePoint(batch.Side, max(digit, -digit)/3); used || batch.Side == 0 {
				digits[window] = append(digits[window], skew(len(digits[window]), digit))
			}
		}
	}
	return digits
}

// plainLists returns the entries of each bucket of each window, by index.
func plainLists(batch device.Batch, digits [][]int) [][]uint32 {
	buckets := batch.Buckets() / batch.Sets()
	lists := make([][]uint32, batch.Windows*buckets)
	for window, own := range digits {
		for i, digit := range own {
			entry := uint32(i)
			if batch.Joined {
				entry += uint32(window * batch.Count)
			}
			if digit < 0 {
				digit, entry = -digit, entry|negate
			}
			if list := window*buckets + digit%buckets; digit > 0 {
				lists[list] = append(lists[list], entry)
			}
		}
	}
	return lists
}

func scratchFor(t *testing.T, b *devicetest.Bench, group device.Group, batch device.Batch) device.Ptr {
	t.Helper()
	bytes, err := b.Card.MSMScratchBytes(group, batch)
	require.NoError(t, err)
	return b.Alloc(max(1, bytes))
}

// sortDigits checks the lists that the card makes of some digits, and returns them in its order.
func sortDigits(t *testing.T, b *devicetest.Bench, group device.Group, batch device.Batch, digits [][]int) (device.Sorted, [][]uint32) {
	t.Helper()
	sorted, lists := b.SortBatch(group, batch, putDigits(b, batch, digits), scratchFor(t, b, group, batch)), plainLists(batch, digits)
	begins, entries := devicetest.Get[uint32](b, sorted.Begins, len(lists)+1), devicetest.Get[uint32](b, sorted.Entries, batch.Count*batch.Windows)
	for i, want := range lists {
		lists[i] = entries[begins[i]:begins[i+1]]
		if slices.Sort(want); !slices.Equal(want, slices.Sorted(slices.Values(lists[i]))) {
			require.Failf(t, "wrong entries", "list %d has %d, for %d", i, len(lists[i]), len(want))
		}
	}
	return sorted, lists
}

func TestSortGroupsEntriesByBucket(t *testing.T) {
	sizes := []int{70_001}
	if !devicetest.Slow(t) { // Each has slabs of another size.
		sizes = []int{1 << 20, 1<<20 + 100, 1<<24 + 100}
	}
	check := func(name string, card device.Card, batch device.Batch, skew skew) {
		t.Run(fmt.Sprint(name, "/", batch.Count, "/", card.Properties().Tuning.SharedBytes>>10), func(t *testing.T) {
			sortDigits(t, devicetest.BenchOn(t, card), device.G1, batch, drawDigits(batch, 9, skew))
		})
	}
	uniform := skews["uniform"]
	for _, card := range devicetest.SharedSizes(t) {
		for _, n := range sizes {
			check("many slabs", card, device.Batch{Count: n, FirstBit: 20, Bits: 15, Windows: 1}, uniform)
		}
		for name, skew := range skews {
			check(name, card, device.Batch{Count: sizes[0], FirstBit: 245, Bits: 13, Windows: 2, Side: 84}, skew)
		}
		check("a range, at the top", card, device.Batch{First: 37, Count: 9000, FirstBit: 308, Bits: 4, Windows: 3}, uniform)
		check("a wide window", card, device.Batch{Count: 300, FirstBit: 50, Bits: 18, Windows: 1}, uniform)
	}
}

// order is the start of cuda/src/msm/tasks.cuh's Order.
type order struct {
	tiles        uint32
	_            [2 + 256]uint32
	rows, starts [257]uint32
}

// plainTasks returns each bucket's head, and all the tiles.
func plainTasks(batch device.Batch, lists [][]uint32) (heads, tiles [][]uint32) {
	size := min(2*(batch.Count*batch.Windows/batch.Buckets())+16, 255)
	if batch.Affine {
		size = max(size, 64)
	}
	heads = make([][]uint32, batch.Buckets())
	for i, list := range lists {
		heads[i%len(heads)] = append(heads[i%len(heads)], list...)
	}
	for i, all := range heads {
		heads[i] = all[:(len(all)-1)%size+1]
		tiles = slices.AppendSeq(tiles, slices.Chunk(all[len(heads[i]):], size))
	}
	return heads, tiles
}

// readTasks returns the entries of the task at each place, and the place of each head with any.
func readTasks(b *devicetest.Bench, group device.Group, batch device.Batch, sorted device.Sorted, heads, tiles [][]uint32) (tasks [][]uint32, placeOf map[int]int) {
	tasks, placeOf = make([][]uint32, len(tiles)+len(heads)+32), make(map[int]int)
	if !batch.Affine {
		entries := devicetest.Get[uint32](b, sorted.Entries, batch.Count*batch.Windows)
		for place, number := range devicetest.Get[uint32](b, sorted.Places, len(tiles)+len(heads)) {
			if place < len(tiles) {
				tasks[place] = entries[number:][:len(tiles[0])]
			} else {
				tasks[place], placeOf[int(number)] = heads[number], place
			}
		}
		return tasks, placeOf
	}
	o, width := devicetest.Get[order](b, sorted.Order, 1)[0], 32/group.Degree()
	diagonals := devicetest.Get[uint32](b, sorted.Diagonals, int(o.starts[255]))
	for i, rows := range o.rows {
		for place, entry := range diagonals[o.starts[i]:][:int(rows)*width] {
			if entry != absent {
				tasks[place] = append(tasks[place], entry)
			}
		}
	}
	for bucket, place := range devicetest.Get[uint32](b, sorted.Places, len(heads)) {
		if place != absent {
			placeOf[bucket] = int(place)
		}
	}
	return tasks, placeOf
}

func TestTasksHoldEveryEntryInOrderOfLength(t *testing.T) {
	const n = 17_001
	for name, input := range map[string]struct {
		group device.Group
		batch device.Batch
	}{
		"running sums":  {device.G1, device.Batch{Count: n, Bits: 12, Windows: 2}},
		"short buckets": {device.G1, device.Batch{Count: n, Bits: 14, Windows: 1, Affine: true}},
		"long buckets":  {device.G2, device.Batch{Count: n, Bits: 7, Windows: 2, Affine: true}},
		"joined":        {device.G1, device.Batch{Count: n / 2, Bits: 13, Windows: 5, Side: 84, Affine: true, Joined: true}},
		"one entry":     {device.G1, device.Batch{Count: 1, Bits: 9, Windows: 1, Affine: true}},
	} {
		for skewName, skew := range skews {
			t.Run(name+"/"+skewName, func(t *testing.T) {
				b, batch := devicetest.NewBench(t), input.batch
				if batch.Affine {
					b = devicetest.BenchOn(t, affineCard(t))
				}
				sorted, lists := sortDigits(t, b, input.group, batch, drawDigits(batch, 10, skew))
				heads, tiles := plainTasks(batch, lists)
				tasks, placeOf := readTasks(b, input.group, batch, sorted, heads, tiles)
				require.True(t, slices.IsSortedFunc(tasks, func(a, b []uint32) int { return len(b) - len(a) }), "the order")
				for bucket, head := range heads {
					place, placed := placeOf[bucket]
					require.Equal(t, len(head) > 0 || !batch.Affine, placed, "bucket %d", bucket)
					require.True(t, !placed || slices.Equal(head, tasks[place]), "bucket %d", bucket)
				}
				slices.SortFunc(tiles, slices.Compare)
				slices.SortFunc(tasks[:len(tiles)], slices.Compare)
				require.True(t, slices.EqualFunc(tiles, tasks[:len(tiles)], slices.Equal), "the tiles")
			})
		}
	}
}
