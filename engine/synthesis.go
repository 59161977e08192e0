package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/kilnzk/kiln/internal/r1cs"
)

// startSyntheses starts witnesses in order of rank, as far as each lane and the
// memory budget allow. A job that must wait for either is not overtaken.
func (e *Engine) startSyntheses() {
	var full [laneCount]bool
	switching := false // an earlier job waits for the large keys to fall idle
	for _, j := range e.jobs {
		switching = switching || j.search.blocked
		lane := j.Priority.lane()
		if full[lane] || !j.announced || !j.isReady() || switching && !j.key.small {
			continue
		}
		for !j.over {
			i := slices.IndexFunc(j.todo, e.hasCard)
			if i < 0 {
				break
			}
			if full[lane] = !e.hasRoom(&e.lanes[lane], j.key.witnessBytes); full[lane] {
				break
			}
			b, err := e.takeBuffer(j.key.witnessBytes, lane == criticalLane)
			switch {
			case err != nil:
				e.finish(j, err)
			case b == nil:
				return
			default:
				p := j.todo[i]
				j.todo = slices.Delete(j.todo, i, i+1)
				e.startSynthesis(p, b)
			}
		}
	}
}

func (e *Engine) startSynthesis(p *partition, b *buffer) {
	j, l := p.job, e.laneOf(p.job)
	if j.started.IsZero() {
		j.started = time.Now()
	}
	j.synthesizing++
	l.synthesizing++
	l.live++
	p.buffer = b
	e.occupancy.move(p, Synthesizing)

	e.spawn(func() commit {
		end := e.begin(p.event(SynthStart), SynthEnd)
		var witness *r1cs.Witness
		class, err := ErrOutOfMemory, b.allocate()
		if err == nil {
			class = ErrBadInput
			witness, err = j.synthesize(p.index, b.bytes, e.cfg.SynthesisThreads)
		}
		elapsed := end(err)
		if err == nil {
			e.emit(p.event(Queued))
		}
		return func() {
			j.spend(&j.timings.Synthesis, elapsed)
			j.synthesizing--
			l.synthesizing--
			j.returnIfQuiet()
			if err != nil {
				e.fail(p, class, err)
				return
			}
			p.witness = witness
			e.enqueue(p)
		}
	})
}

// synthesize computes a partition's witness in buf, and checks that it is for
// the statement that the caller expects.
func (j *job) synthesize(index int, buf []byte, threads int) (*r1cs.Witness, error) {
	spec := j.Partitions[index]
	witness, err := j.key.prover.assign(j.ctx, spec, buf, threads)
	if err != nil || spec.Inputs == nil {
		return witness, err
	}
	assigned := publicInputs(j.key.prover.system(), witness)
	if len(assigned) != len(spec.Inputs) {
		return nil, fmt.Errorf("%d public inputs are given, but the circuit has %d", len(spec.Inputs), len(assigned))
	}
	for i := range assigned {
		if assigned[i] != spec.Inputs[i] {
			return nil, fmt.Errorf("public input %d is %v in the witness, not %v", i, &assigned[i], &spec.Inputs[i])
		}
	}
	return witness, nil
}
