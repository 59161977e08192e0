package tape

import (
	"errors"
	"math/bits"
	"slices"

	"github.com/consensys/gnark/constraint"
)

var errNotInTable = errors.New("a query is not in its table")

// A lookupTable is as much of a table as queries have seen. gnark's may grow between them.
type lookupTable struct {
	number int
	unread []uint32 // calldata
	ready  uint32   // the slot that stands for its entries
}

// queriesAtOnce bounds those of one instruction, so that threads can share them.
const queriesAtOnce = 2048

func (c *compiler) lookup(packed constraint.PackedInstruction, entries, calldata []uint32) {
	table := c.lookups[packed.BlueprintID]
	if table == nil {
		table = &lookupTable{number: len(c.tables), unread: entries}
		c.lookups[packed.BlueprintID], c.tables = table, append(c.tables, nil)
	}
	size := calldata[0]
	if known := len(c.tables[table.number]); int(size) > known {
		var added []expression
		added, table.unread = takeExpressions(table.unread, int(size)-known)
		slots := make([]uint32, len(added))
		for i, x := range added {
			if len(x) == 1 && x[0].CID == constraint.CoeffIdOne {
				slots[i] = slotOf(x[0])
			} else {
				slots[i] = c.temporary(x)
			}
		}
		c.tables[table.number] = append(c.tables[table.number], slots...)
		table.ready = c.join(append(slots, table.ready))
	}
	queries, _ := takeExpressions(calldata[2:], int(calldata[1]))
	out := packed.WireOffset
	for part := range slices.Chunk(queries, queriesAtOnce) {
		count := uint32(len(part))
		c.emit(instruction{op: opLookup, argument: table.number, out: out, outs: len(part), words: []uint32{size, count}, after: []uint32{table.ready}}, part...)
		out += count
	}
}

// lookup runs an opLookup.
func (w *worker) lookup(code []uint32, number int, out uint32) ([]uint32, error) {
	table, queries := w.tables[number][:code[0]], code[1]
	code = code[2:]
	for i := range queries {
		var x value
		x, code = w.operand(code, &w.x)
		row := uint64(w.integer(x))
		if row >= uint64(len(table)) {
			return nil, errNotInTable
		}
		w.set(out+i, value{w.small[table[row]], w.at(table[row])})
	}
	return code, nil
}

// A histogram counts the queries of a log-derivative argument by their first column. Each worker has
// counters of its own.
type histogram struct {
	first, size int // of its counters
	// A query's row is its bits under mask, unless there is a map.
	mask int64
	rows map[int64]int64
}

// multiplicities compiles the hint that counts how often each row of a table is queried, if the first
// column has distinct constants. Its inputs are the numbers of rows and columns, the table and the queries.
// A query that differs from its row fails the argument's constraint.
func (c *compiler) multiplicities(call hintCall) bool {
	if len(call.inputs) < 2 || c.count(call.inputs[0]) != call.outs {
		return false
	}
	columns, cells := c.count(call.inputs[1]), call.inputs[2:]
	if columns < 1 || len(cells)%columns != 0 || len(cells)/columns < call.outs {
		return false
	}
	firsts := make([]expression, len(cells)/columns)
	for i := range firsts {
		firsts[i] = cells[i*columns]
	}
	h, ok := c.newHistogram(firsts[:call.outs])
	if !ok {
		return false
	}
	c.histograms, c.counters = append(c.histograms, h), c.counters+h.size

	var parts []uint32
	for queries := range slices.Chunk(firsts[call.outs:], queriesAtOnce) {
		part := c.newSlot()
		c.emit(instruction{op: opCount, argument: len(c.histograms) - 1, out: part, outs: 1, words: []uint32{uint32(len(queries))}, cost: 5 * int64(len(queries))}, queries...)
		parts = append(parts, part)
	}
	counted := []uint32{c.join(parts)}
	for first := 0; first < h.size; first += 2 * queriesAtOnce {
		count := min(2*queriesAtOnce, h.size-first)
		c.emit(instruction{op: opCounts, argument: count, out: call.out + uint32(first), outs: count, words: []uint32{uint32(h.first + first)}, after: counted, cost: 15 * int64(count)})
	}
	return true
}

func (c *compiler) newHistogram(column []expression) (_ histogram, ok bool) {
	h := histogram{first: c.counters, size: len(column), mask: 1<<bits.Len(uint(len(column)-1)) - 1}
	keys, inOrder := make([]int64, len(column)), true
	for row, x := range column {
		if keys[row] = int64(c.count(x)); keys[row] < 0 {
			return h, false
		}
		inOrder = inOrder && keys[row]&h.mask == int64(row)
	}
	if inOrder {
		return h, true
	}
	h.rows = make(map[int64]int64, len(keys))
	for row, key := range keys {
		h.rows[key] = int64(row)
	}
	return h, len(h.rows) == len(keys)
}

// count runs an opCount.
func (w *worker) count(code []uint32, h *histogram) ([]uint32, error) {
	counters, queries := w.counts[h.first:][:h.size], code[0]
	code = code[1:]
	for range queries {
		var x value
		x, code = w.operand(code, &w.x)
		key := w.integer(x)
		row := key & h.mask
		if h.rows != nil {
			row = h.rows[key]
		}
		if row >= int64(len(counters)) {
			return nil, errNotInTable
		}
		counters[row]++
	}
	return code, nil
}

// collectCounts runs an opCounts, and clears the counters for the next solve.
func (w *worker) collectCounts(first, count int, out uint32) {
	totals := w.small[out:][:count]
	clear(totals)
	for _, other := range w.solve.workers {
		counters := other.counts[first:][:count]
		for i, n := range counters {
			totals[i] += int64(n)
		}
		clear(counters)
	}
	for i, total := range totals {
		w.setInt(out+uint32(i), total)
	}
}
