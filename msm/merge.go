package msm

import (
	"errors"
	"math"
	"math/bits"
	"sync"

	"github.com/kilnzk/kiln/internal/device"
)

// The costs of merging, in mixed additions, fitted like the rest of the cost model.
const (
	// findCost is for a scalar, and in G1's additions. The others are in those of their group.
	findCost = 0.3
	// followerCost is for adding a point to its bundle, which is a list of points with equal scalars, and
	// bundleCost for making the sum affine.
	followerCost, bundleCost = 1.5, 3
	// The largest bundle and its inversion cost as much as this many additions by every thread.
	mergeLatency = 20
)

const (
	// The lists of bundles take at most 1/listsShare of the scratch.
	listsShare = 16
	// Merging must save the fraction minGain of an MSM's cost. It is first tried only if it would save
	// trialGain with a quarter of the scalars repeated. Near a tie the MSM would be planned often, which
	// takes milliseconds.
	minGain, trialGain = 0.02, 0.06
	// After a run with too few repeats, backoffRuns runs do not merge. The next one tries again.
	backoffRuns = 31
)

// A mergingPlan runs one MSM for witness after witness of a circuit. It expects each to repeat
// its values about as often as the one before, which only the speed depends on.
type mergingPlan struct {
	planner      *planner
	problem      device.MSMProblem
	scratchBytes int
	plain        *plan
	// trial is for a witness of which nothing is known. If it is nil, no run merges.
	trial *merger

	mutex sync.Mutex
	// next is for the next run, or nil for the next `backoff` runs.
	next    *merger
	backoff int
}

func (pl *planner) PlanMerging(problem device.MSMProblem, scratchBytes int) (device.MSMPlan, error) {
	plain, err := pl.Plan(problem, scratchBytes)
	if err != nil || problem.Count == 0 {
		return plain, err
	}
	p := &mergingPlan{planner: pl, problem: problem, scratchBytes: scratchBytes, plain: plain.(*plan)}
	p.trial, err = p.choose(device.Tally{Members: uint32(problem.Count / 3), Bundles: uint32(problem.Count / 16)}, trialGain)
	if p.next = p.trial; p.trial == nil {
		return plain, err
	}
	return p, nil
}

func (p *mergingPlan) ScratchBytes() int { return p.scratchBytes }

func (p *mergingPlan) Steps(job *device.MSMJob) []device.Step {
	if p.problem.Chunk == 0 || job.Disposable {
		if m := p.take(); m != nil {
			return m.steps(job, func(found device.Tally) { p.learn(m, found) })
		}
	}
	return p.plain.Steps(job)
}

// take returns the merger of a run, or nil.
func (p *mergingPlan) take() *merger {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.next == nil {
		if p.backoff--; p.backoff < 0 {
			p.next = p.trial
		}
	}
	return p.next
}

// learn plans again if the repeats that a merger found differ from those that it expected.
func (p *mergingPlan) learn(m *merger, found device.Tally) {
	near := func(a, b uint32) bool { return max(a, b)-min(a, b) <= b/8 }
	if !near(found.Members, m.expected.Members) || !near(found.Bundles, m.expected.Bundles) {
		m, _ = p.choose(found, minGain) // Only a failed card gives an error, and the run reports that.
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.next, p.backoff = m, backoffRuns
}

// choose returns the cheapest merger for the expected repeats, or nil if none saves the fraction `gain`
// of the cost.
func (p *mergingPlan) choose(expected device.Tally, gain float64) (best *merger, err error) {
	// At best, the MSM's cost falls with its number of distinct scalars.
	bestCost, members, bundles := (1-gain)*p.plain.cost(), float64(expected.Members), float64(expected.Bundles)
	if p.planner.mergingCost(p.problem, members, bundles) >= bestCost*(members-bundles)/float64(p.problem.Count) {
		return nil, nil
	}
	for _, withTable := range []bool{false, true} {
		if withTable && p.problem.Chunk > 0 {
			break
		}
		m, err := p.planner.newMerger(p.problem, p.scratchBytes, expected, withTable)
		if errors.Is(err, device.ErrOutOfMemory) {
			continue
		} else if err != nil {
			return nil, err
		}
		if m.cost < bestCost {
			best, bestCost = m, m.cost
		}
	}
	return best, nil
}

// mergingCost leaves out the MSMs that follow.
func (pl *planner) mergingCost(problem device.MSMProblem, members, bundles float64) float64 {
	threads, count := float64(pl.card.Properties().Multiprocessors*threadsPerMultiprocessor), float64(problem.Count)
	latency := mergeLatency * threads * math.Ceil(count/float64(batchPoints(problem)))
	return findCost*count + additionCost(problem.Group)*(followerCost*(members-bundles)+bundleCost*bundles+latency)
}

// A merger is an MSM with the points of equal scalars added first. A bundle's sum goes to one of
// three places:
//
//   - over its first point, in the chunk that a feed has brought;
//   - over its first point, in a copy of resident points;
//   - where there is no room for that copy, into a table, which has an MSM of its own.
//
// The scratch holds the tallies and the lists, then any copy or table, then an MSM's scratch. The
// table's MSM goes first, so the other has all the scratch.
type merger struct {
	device.MSMProblem
	expected device.Tally
	cost     float64
	span     int
	// The addresses are offsets into the scratch. Tallies has one before each chunk, and one more.
	lists                                      device.Bundles
	pointsAt, tableScalarsAt, tableAt, innerAt device.Ptr
	// main is over all the points, and table is nil unless the sums have one.
	main, table *plan
}

const (
	tallyBytes = 8
	indexBytes = 4
)

// newMerger returns an error that wraps ErrOutOfMemory if the scratch is too small.
func (pl *planner) newMerger(problem device.MSMProblem, scratchBytes int, expected device.Tally, withTable bool) (*merger, error) {
	m := &merger{MSMProblem: problem, expected: expected}
	m.layOut(scratchBytes, withTable)
	innerBytes := scratchBytes - int(m.innerAt)
	if innerBytes < m.span*device.SpanScratchBytes || m.lists.MostBundles == 0 {
		return nil, device.ErrOutOfMemory
	}
	// The lists may hold only a share of the repeats.
	members, bundles := float64(expected.Members), float64(expected.Bundles)
	share := min(1, float64(m.lists.MostMembers)/max(1, members), float64(m.lists.MostBundles)/max(1, bundles))
	members, bundles = share*members, share*bundles
	m.cost = pl.mergingCost(problem, members, bundles)

	add := func(count int, zeros float64, scratchBytes int) (*plan, error) {
		problem.Count, problem.ZeroShare = count, zeros/float64(count)
		p, err := pl.Plan(problem, scratchBytes)
		if err != nil {
			return nil, err
		}
		m.cost += p.(*plan).cost()
		return p.(*plan), nil
	}
	var err error
	if !withTable {
		m.main, err = add(m.Count, members-bundles, innerBytes)
	} else if m.table, err = add(m.lists.MostBundles, float64(m.lists.MostBundles)-bundles, innerBytes); err == nil {
		m.main, err = add(m.Count, members, scratchBytes)
	}
	return m, err
}

// chunk returns the number of points that are merged together.
func (m *merger) chunk() int { return batchPoints(m.MSMProblem) }

func (m *merger) layOut(scratchBytes int, withTable bool) {
	m.span = min(device.LongestSpan, max(device.ShortestSpan, 1<<bits.Len(uint(m.chunk()-1))))
	lists, p := &m.lists, device.Packer{}
	// There is at most a bundle for two members, and it has two words. Where room is short, the
	// members get two thirds of it.
	room := scratchBytes / listsShare / indexBytes
	lists.MostMembers, lists.MostBundles = min(m.Count, room*2/3), min(m.Count/2, room/6)
	if withTable {
		lists.MostBundles = min(lists.MostBundles, int(m.expected.Bundles+m.expected.Bundles/8), scratchBytes/2/m.Group.AffineBytes())
	}
	lists.Tallies = p.Take((m.Count/m.chunk() + 2) * tallyBytes)
	lists.Members = p.Take(lists.MostMembers * indexBytes)
	lists.Ends, lists.Order = p.Take(lists.MostBundles*indexBytes), p.Take(lists.MostBundles*indexBytes)
	if withTable {
		m.tableScalarsAt, m.tableAt = p.Take(device.PreparedBytes(lists.MostBundles)), p.Take(lists.MostBundles*m.Group.AffineBytes())
	} else if m.Chunk == 0 {
		m.pointsAt = p.Take(m.Count * m.Group.AffineBytes())
	}
	m.innerAt = p.Next
}
