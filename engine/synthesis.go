package engine

import (
	"slices"
	"time"

	"github.com/kilnzk/kiln/internal/backend/scheme"
)

// startSyntheses starts witnesses in order of rank, as far as each class and the
// memory budget allow. A job that must wait for either is not overtaken.
func (e *Engine) startSyntheses() {
	var full [classCount]bool
	switching := false // an earlier job waits for the large keys to fall idle
	for _, j := range e.jobs {
		switching = switching || j.search.blocked
		class := j.Priority.class()
		if full[class] || !j.announced || !j.isReady() || switching && !j.key.Small {
			continue
		}
		for !j.over {
			i := slices.IndexFunc(j.todo, e.hasCard)
			if i < 0 {
				break
			}
			if full[class] = !e.hasCapacity(&e.classes[class], j.key.witnessBytes); full[class] {
				break
			}
			b, err := e.takeBuffer(j.key.witnessBytes, class == criticalClass)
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
	j, l := p.job, e.classOf(p.job)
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
		var witness scheme.Witness
		cause, err := ErrHostShortage, b.allocate()
		if err != nil {
			err = hostShortage{err}
		} else {
			cause = ErrBadInput
			witness, err = j.math.Assign(j.ctx, j.key.opened, p.index, b.bytes, e.cfg.SynthesisThreads)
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
				e.fail(p, cause, err)
				return
			}
			p.witness = witness
			e.enqueue(p)
		}
	})
}
