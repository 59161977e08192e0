package tape

import (
	"cmp"
	"slices"
)

// grain is the target duration of a task in nanoseconds. Handing one to another thread takes a few microseconds.
const grain = 100_000

// A planner gathers instructions into clusters, in one pass in the program's order. An instruction joins
// the open clusters that it reads, until they cost a grain. A cluster is closed before another comes to
// depend on it. So open ones have no successors, and no merger of them makes a cycle.
type planner struct {
	draft    []uint32 // the code, in the program's order
	segments []segment
	producer []int32 // of each slot
	clusters []cluster
	closed   []int32 // in a topological order

	// These are of the instruction that is being placed.
	serial        int32
	open, awaited []int32
}

// Producers that are no cluster.
const (
	noCluster = -1
	deferred  = -2 // in the batch of divisions
)

type cluster struct {
	parent   int32 // itself, unless it was merged
	lastRead int32 // an instruction's serial
	isClosed bool
	// start is the earliest time at which it could start with any number of threads.
	start, cost  int64
	predecessors []int32
}

func (c *cluster) end() int64 { return c.start + c.cost }

// A segment is a stretch of the draft that belongs to one cluster.
type segment struct {
	cluster int32
	end     int
}

func newPlanner(wires int) planner {
	return planner{producer: slices.Repeat([]int32{noCluster}, wires), draft: make([]uint32, 0, 6*wires)}
}

func (p *planner) find(id int32) int32 {
	for p.clusters[id].parent != id {
		c := &p.clusters[id]
		c.parent = p.clusters[c.parent].parent
		id = c.parent
	}
	return id
}

func (p *planner) readyAt(x expression) (ready int64) {
	for _, t := range x {
		if id := p.producer[slotOf(t)]; id >= 0 {
			ready = max(ready, p.clusters[p.find(id)].end())
		}
	}
	return ready
}

// begin starts an instruction. Calls of read follow, and then one of place.
func (p *planner) begin() {
	p.serial++
	p.open, p.awaited = p.open[:0], p.awaited[:0]
}

func (p *planner) read(slot uint32) {
	if p.producer[slot] == noCluster {
		if slot != 0 {
			panic("a wire is read before it is solved")
		}
		return
	}
	id := p.find(p.producer[slot])
	switch c := &p.clusters[id]; {
	case c.lastRead == p.serial:
	case c.isClosed:
		c.lastRead, p.awaited = p.serial, append(p.awaited, id)
	default:
		c.lastRead, p.open = p.serial, append(p.open, id)
	}
}

// place returns the cluster that takes the instruction at the end of the draft.
func (p *planner) place(cost int64) int32 {
	start := p.earliestStart()
	total, joined := cost, p.open[:0]
	for _, id := range p.open {
		// One that is worth a task, and can end before the others start, would only delay them.
		if c := &p.clusters[id]; c.cost > grain/8 && c.end() <= start {
			p.closeCluster(id)
		} else {
			total, joined = total+c.cost, append(joined, id)
		}
	}
	if p.open = joined; total > grain {
		p.closeInPacks(p.open)
		p.open = p.open[:0]
		start = p.earliestStart()
	}
	home := p.chooseHome(start, cost)
	c := &p.clusters[home]
	c.start, c.cost = max(c.start, start), c.cost+cost
	for _, id := range p.awaited {
		if !slices.Contains(c.predecessors[max(0, len(c.predecessors)-8):], id) { // finish drops the other repeats
			c.predecessors = append(c.predecessors, id)
		}
	}
	if last := len(p.segments) - 1; last >= 0 && p.segments[last].cluster == home {
		p.segments[last].end = len(p.draft)
	} else {
		p.segments = append(p.segments, segment{home, len(p.draft)})
	}
	return home
}

func (p *planner) earliestStart() (start int64) {
	for _, id := range p.awaited {
		start = max(start, p.clusters[id].end())
	}
	for _, id := range p.open {
		start = max(start, p.clusters[id].start)
	}
	return start
}

// chooseHome returns the union of the open clusters that were read, or else the last instruction's if
// that can absorb it, or else a new one.
func (p *planner) chooseHome(start, cost int64) int32 {
	if len(p.open) > 0 {
		home := p.open[0]
		for _, id := range p.open[1:] {
			home = p.merge(home, id)
		}
		return home
	}
	if len(p.segments) > 0 {
		if last := p.find(p.segments[len(p.segments)-1].cluster); p.canAbsorb(last, start, cost) {
			return last
		}
	}
	id := int32(len(p.clusters))
	p.clusters = append(p.clusters, cluster{parent: id})
	return id
}

// canAbsorb reports whether a cluster has room for unrelated work, and neither would hold the other up
// for long.
func (p *planner) canAbsorb(id int32, start, cost int64) bool {
	c := &p.clusters[id]
	return !c.isClosed && c.cost+cost <= grain && max(c.start-start, start-c.start) <= grain/2
}

func (p *planner) merge(a, b int32) int32 {
	if len(p.clusters[a].predecessors) < len(p.clusters[b].predecessors) {
		a, b = b, a
	}
	kept, merged := &p.clusters[a], &p.clusters[b]
	kept.start, kept.cost = max(kept.start, merged.start), kept.cost+merged.cost
	kept.predecessors = append(kept.predecessors, merged.predecessors...)
	merged.parent, merged.predecessors = a, nil
	return a
}

// closeCluster closes a cluster, and makes the current instruction wait for it.
func (p *planner) closeCluster(id int32) {
	p.clusters[id].isClosed = true
	p.closed, p.awaited = append(p.closed, id), append(p.awaited, id)
}

// closeInPacks closes open clusters, having merged the neighbours for which canAbsorb allows it.
func (p *planner) closeInPacks(ids []int32) {
	for len(ids) > 0 {
		pack := ids[0]
		for ids = ids[1:]; len(ids) > 0 && p.canAbsorb(pack, p.clusters[ids[0]].start, p.clusters[ids[0]].cost); ids = ids[1:] {
			pack = p.merge(pack, ids[0])
		}
		p.closeCluster(pack)
	}
}

// finish makes a task of each cluster.
func (p *planner) finish() (code []uint32, tasks []task, successors []int32) {
	order := p.byUrgency()
	numbers, next := make([]int32, len(p.clusters)), make([][]int32, len(order))
	tasks = make([]task, len(order))
	for i, id := range order {
		c := &p.clusters[id]
		numbers[id], tasks[i].cost, tasks[i].predecessors = int32(i), c.cost, int32(len(c.predecessors))
		for _, before := range c.predecessors {
			next[numbers[before]] = append(next[numbers[before]], int32(i))
		}
	}
	sizes, start := make([]int, len(tasks)), 0
	for _, r := range p.segments {
		sizes[numbers[p.find(r.cluster)]] += r.end - start
		start = r.end
	}
	for i, at := 0, 0; i < len(tasks); i, at = i+1, at+sizes[i] {
		t := &tasks[i]
		t.start, t.end, t.firstSuccessor = at, at, len(successors)
		successors = append(successors, next[i]...)
		t.endSuccessor = len(successors)
	}
	code, start = make([]uint32, len(p.draft)), 0
	for _, r := range p.segments {
		t := &tasks[numbers[p.find(r.cluster)]]
		t.end += copy(code[t.end:], p.draft[start:r.end])
		start = r.end
	}
	return code, tasks, successors
}

// byUrgency closes the last clusters, and orders all by the longest path that starts with them. Every
// cost is positive, so that order is topological.
func (p *planner) byUrgency() []int32 {
	var open []int32
	for id := range p.clusters {
		if c := &p.clusters[id]; c.parent == int32(id) && !c.isClosed {
			open = append(open, c.parent)
		}
	}
	slices.SortStableFunc(open, func(a, b int32) int { return cmp.Compare(p.clusters[a].start, p.clusters[b].start) })
	p.closeInPacks(open)

	path := make([]int64, len(p.clusters))
	for _, id := range slices.Backward(p.closed) {
		c := &p.clusters[id]
		path[id] += c.cost
		slices.Sort(c.predecessors)
		c.predecessors = slices.Compact(c.predecessors)
		for _, before := range c.predecessors {
			path[before] = max(path[before], path[id])
		}
	}
	slices.SortStableFunc(p.closed, func(a, b int32) int { return cmp.Compare(path[b], path[a]) })
	return p.closed
}
