package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/device/multiexp"
	"github.com/kilnzk/kiln/internal/sys/hostmem"
)

// A backlog records, in one round of startSyntheses, the resources that earlier jobs are waiting for. A
// later job may not take those.
type backlog struct {
	memory bool
	class  [classCount]bool
	cards  [classCount][]*card
}

// startSyntheses starts witnesses in the order of e.jobs, as far as each class, the cards and the memory
// budget allow.
func (e *Engine) startSyntheses() {
	var waits backlog
	switching := false // an earlier job waits for the large keys to fall idle
	for _, j := range e.jobs {
		switching = switching || j.waitsForKeysToIdle()
		if waits.class[j.Priority.class()] || !j.isReady() || switching && !j.key.small {
			continue
		}
		for started := true; started && !j.ended; {
			started = e.startNext(j, &waits)
		}
		if waits.memory {
			return
		}
	}
}

// startNext starts a job's next witness, or else records what it waits for.
func (e *Engine) startNext(j *job, waits *backlog) bool {
	i := slices.IndexFunc(j.todo, e.hasCard)
	if i < 0 {
		return false
	}
	p, class := j.todo[i], j.Priority.class()
	grouped := e.isGrouped(p)
	if !e.hasCapacity(class, j.key, grouped) {
		waits.class[class] = true
		return false
	}
	var target *keyCopy
	if grouped {
		if target = e.findCapacity(p, &waits.cards[class]); target == nil {
			return false
		}
	}
	b, err := e.takeBuffer(j.key, class == criticalClass)
	if err != nil {
		e.finish(j, err)
	}
	if b == nil {
		waits.memory = err == nil
		return false
	}
	j.todo = slices.Delete(j.todo, i, i+1)
	if grouped {
		e.bind(p, target)
	}
	e.startSynthesis(p, b)
	return true
}

// findCapacity returns the copy to bind p to. If p must wait, it adds the cards that have no room for p
// to reserved, so that later jobs skip them. Otherwise a key with larger groups could keep them full for ever.
func (e *Engine) findCapacity(p *partition, reserved *[]*card) *keyCopy {
	hasRoom := func(kc *keyCopy) bool {
		return e.canBind(kc, p.job.Priority.class()) && !slices.Contains(*reserved, kc.card)
	}
	target := e.chooseCopy(p, hasRoom)
	for _, kc := range p.job.key.copies {
		if target == nil && e.mayRun(p, kc) && !hasRoom(kc) && !slices.Contains(*reserved, kc.card) {
			*reserved = append(*reserved, kc.card)
		}
	}
	return target
}

func (e *Engine) startSynthesis(p *partition, b *buffer) {
	j, l := p.job, e.classOf(p.job)
	if j.started.IsZero() {
		j.started = time.Now()
	}
	j.synthesizing++
	l.synthesizing++
	l.live++
	sums := &basisSums{e: e, partition: p, buffer: b}
	p.buffer, p.sums = b, sums
	p.assignments++
	e.occupancy.move(p, Synthesizing)
	threads := e.cfg.SynthesisThreads
	if j.key.isSerial() {
		// Twice a fair share, since the threads of such a witness often wait for one another.
		threads = min(threads, max(1, 2*threads/l.synthesizing))
	}

	e.spawn(func() commit {
		end := e.begin(p.event(SynthStart), SynthEnd)
		var witness frontend.Witness
		cause, err := ErrHostShortage, b.allocate()
		if err != nil {
			err = hostmem.Shortage{Cause: err}
		} else {
			cause = ErrBadInput
			witness, err = p.assign(multiexp.WithOffload(j.ctx, sums.offload), b, threads)
		}
		elapsed := end(err)
		if err == nil {
			e.emit(p.event(Queued))
		}
		return func() {
			j.addTime(&j.timings.Synthesis, elapsed)
			j.synthesizing--
			l.synthesizing--
			j.returnIfDone()
			if err != nil {
				e.fail(p, cause, err)
				return
			}
			p.witness = witness
			e.enqueue(p)
		}
	})
}

// assign runs without the mutex.
func (p *partition) assign(ctx context.Context, b *buffer, threads int) (witness frontend.Witness, err error) {
	j := p.job
	err = callRecovering(func() (err error) {
		if witness, err = j.front.Assign(ctx, j.key.opened, p.index, j.key.witnessIn(b), threads); witness == nil && err == nil {
			err = errors.New("its Assign returned no witness")
		}
		return err
	})
	return witness, err
}
