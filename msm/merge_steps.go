package msm

import (
	"slices"

	"github.com/kilnzk/kiln/internal/device"
)

// A mergeJob is a merger, bound to memory and a stream. Its scalars are merged in Prepared.
type mergeJob struct {
	*device.MSMJob
	merger *merger
}

// steps returns the MSM's steps. They pass the number of repeats to report, including those that the
// lists had no room for.
func (m *merger) steps(on *device.MSMJob, report func(device.Tally)) []device.Step {
	j := mergeJob{on, m}
	lastChunk := (m.Count - 1) / m.chunk() * m.chunk()
	find := device.Step{
		Issue:  func() { j.kernels(j.mergeScalars) },
		Result: j.bundles(lastChunk).Tallies.Add(tallyBytes), ResultBytes: tallyBytes,
		Fold: func(tally []byte) { report(device.Values[device.Tally](tally)[0]) },
	}
	main := *on
	main.Scalars = device.Scalars{A: on.Prepared, Count: m.Count, AScale: on.Scalars.AScale}
	switch {
	case m.table != nil:
		table := main
		table.Points, table.Prepared, table.Scratch = j.at(m.tableAt), j.at(m.tableScalarsAt), j.at(m.innerAt)
		table.Scalars.A, table.Scalars.Count = table.Prepared, m.lists.MostBundles
		sum := j.step(func() { j.Stream.MergePoints(m.Group, j.bundles(0), j.Points, table.Points) })
		return slices.Concat([]device.Step{find, sum}, m.table.Steps(&table), m.main.Steps(&main))
	case m.Chunk == 0:
		main.Points, main.Scratch = j.at(m.pointsAt), j.at(m.innerAt)
		sum := j.step(func() {
			j.Stream.Copy(main.Points, j.Points, m.Count*m.Group.AffineBytes())
			j.Stream.MergePoints(m.Group, j.bundles(0), main.Points, 0)
		})
		return append([]device.Step{find, sum}, m.main.Steps(&main)...)
	default:
		main.Feed, main.Scratch = j.feed, j.at(m.innerAt)
		return append([]device.Step{find}, m.main.Steps(&main)...)
	}
}

func (j mergeJob) mergeScalars() {
	m := j.merger
	var table device.Ptr
	if m.table != nil { // Its unused places must add nothing.
		table = j.at(m.tableScalarsAt)
		j.Stream.Fill(table, 0, int(m.innerAt-m.tableScalarsAt))
	}
	j.Stream.Fill(j.at(m.lists.Tallies), 0, tallyBytes)
	j.Stream.GatherScalars(j.Prepared, j.Scalars.A, j.Scalars.Selection, j.Scalars.Count)
	for first := 0; first < m.Count; first += m.chunk() {
		j.Stream.MergeScalars(m.Group.Curve(), j.bundles(first), j.Prepared.Add(first*device.ScalarBytes), table, m.span, j.at(m.innerAt))
	}
}

// feed is the job's Feed, and enqueues the sums of each chunk ahead of the MSM's kernels.
func (j mergeJob) feed(first, count int, interrupt func() error) (device.Ptr, error) {
	points, err := j.Feed(first, count, interrupt)
	if err == nil {
		j.kernels(func() { j.Stream.MergePoints(j.merger.Group, j.bundles(first), points, 0) })
	}
	return points, err
}

// bundles returns those of the chunk that begins at a point.
func (j mergeJob) bundles(first int) device.Bundles {
	m, lists := j.merger, j.merger.lists
	lists.Members, lists.Ends, lists.Order = j.at(lists.Members), j.at(lists.Ends), j.at(lists.Order)
	lists.Tallies, lists.Count = j.at(lists.Tallies).Add(first/m.chunk()*tallyBytes), min(m.chunk(), m.Count-first)
	return lists
}

func (j mergeJob) at(offset device.Ptr) device.Ptr { return j.Scratch + offset }

func (j mergeJob) step(enqueue func()) device.Step {
	return device.Step{Issue: func() { j.kernels(enqueue) }}
}

func (j mergeJob) kernels(enqueue func()) { j.Trace.Kernels(j.Stream, j.Name+"-merge", enqueue) }
