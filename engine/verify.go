package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/snark"
)

// A proof that does not verify has one of three causes, and blaming the wrong
// one is costly: bad input or a bad key must not take the cards out of service.
//
//   - The witness does not satisfy the circuit. The host checks that first.
//   - The key is wrong. Then the same wrong result comes back every time.
//   - The card erred. Then it does not.
//
// So a card is blamed for a wrong result only when the next result for that witness differs, or the
// partition is proved. A witness that is assigned again may have other random values, or other faults.

// An outcome is what a card returned for a witness.
type outcome struct {
	sums snark.Sums
	from *keyCopy
	pass uint64
	// assignment is the partition's count of them when it had this witness.
	assignment int
}

var errWrongResult = errors.New("its result does not verify")

// startVerification assembles and verifies a proof, off the card's workers.
func (e *Engine) startVerification(p *partition, got outcome) {
	j, witness, sums, from := p.job, p.witness, p.sums, got.from
	got.assignment = p.assignments
	checked := p.lastWrong != nil && p.lastWrong.assignment == got.assignment
	e.occupancy.move(p, Verifying)
	event := p.event(VerifyStart)
	event.Device = from.card.info.Ordinal

	e.spawn(func() commit {
		end := e.begin(event, VerifyEnd)
		proof, err := finish(witness, got.sums)
		var unsatisfied error
		var wrongSum *card
		if err != nil && !checked {
			unsatisfied, wrongSum = check(j.ctx, witness), sums.wrongCard(j.ctx)
		}
		elapsed := end(err)
		if err == nil {
			event.Kind, event.Done, event.Total = PartitionDone, j.verified.Add(1), int64(len(j.proofs))
			e.emit(event)
		}
		return func() {
			j.addTime(&j.timings.Verify, elapsed)
			switch {
			case j.ended:
				e.drop(p)
			case err == nil:
				j.proofs[p.index] = proof
				e.accept(p, from)
			case errors.Is(unsatisfied, frontend.ErrAssignAgain) && !p.reassigned:
				p.reassigned = true
				e.assignAgain(p, unsatisfied)
			case unsatisfied != nil:
				e.fail(p, ErrBadInput, unsatisfied)
			case wrongSum != nil:
				p.sumsOnCPU = true
				e.counters.Retries++
				e.assignAgain(p, errWrongSum)
				e.recordFailure(wrongSum, errWrongSum)
			default:
				e.reject(p, &got)
			}
		}
	})
}

// finish passes Finish a copy of the sums, so that the originals can be compared with the next attempt's.
func finish(w frontend.Witness, sums snark.Sums) (proof []byte, err error) {
	copies := make(snark.Sums, len(sums))
	for i, sum := range sums {
		copies[i] = bytes.Clone(sum)
	}
	err = callRecovering(func() (err error) {
		proof, err = w.Finish(copies)
		return err
	})
	return proof, err
}

func check(ctx context.Context, w frontend.Witness) error {
	return callRecovering(func() error { return w.Check(ctx) })
}

// accept records a verified partition, and ends its job if it was the last.
func (e *Engine) accept(p *partition, from *keyCopy) {
	j := p.job
	for _, wrong := range append(p.unjudged, p.lastWrong) {
		e.blame(wrong)
	}
	from.card.recordSuccess()
	e.counters.Partitions++
	e.drop(p)
	j.key.gaveValidProof = true
	j.key.unproved--
	if j.unproved--; j.unproved == 0 {
		e.finish(j, nil)
	}
}

// reject handles a wrong result for a good witness.
func (e *Engine) reject(p *partition, wrong *outcome) {
	last, k := p.lastWrong, p.job.key
	p.lastWrong = wrong
	switch differs := last == nil || !slices.EqualFunc(last.sums, wrong.sums, bytes.Equal); {
	case differs && last != nil && last.assignment != wrong.assignment:
		p.unjudged = append(p.unjudged, last)
	case differs:
		e.blame(last)
	case last.from == wrong.from && k.gaveValidProof && !p.reloaded:
		// The key has worked before, so this copy of it may have been damaged. That is tried
		// once: a witness with random values differs after the load, and so do its results.
		p.reloaded = true
		e.blame(last)
		last.from.damaged = true
		e.evict(last.from, "it gives wrong results")
	case p.job.only != nil && len(e.cards) > 1:
		// No other card can give a second opinion, so only this job fails, and not the key's others.
		e.fail(p, ErrDeviceFault, fmt.Errorf("%v gives the same invalid proof again; it or key %s is damaged", wrong.from.card, k.name))
		return
	default:
		e.drop(p)
		e.failKey(k, fmt.Errorf("key %s gives the same invalid proof again for a witness that satisfies the circuit; "+
			"it is damaged or belongs to another circuit, so check the file or fetch it again", k.name))
		return
	}
	e.retry(p, wrong.from.card, errWrongResult)
}

// blame counts a wrong result against its card. All those from one damaged copy
// of a key count as one.
func (e *Engine) blame(wrong *outcome) {
	if wrong != nil && !wrong.from.damaged {
		e.recordRunFailure(wrong.from.card, wrong.pass, errWrongResult)
	}
}

// retry queues a partition that failed on a card, with the witness that it has.
func (e *Engine) retry(p *partition, c *card, cause error) {
	p.failures++
	p.failedOn = c
	switch {
	case p.job.ended:
		e.drop(p)
	case p.failures > failuresToRetire*len(e.cards):
		kind := ErrDeviceFault
		if isShortage(cause) {
			kind = ErrOutOfMemory
		}
		e.fail(p, kind, fmt.Errorf("%d attempts failed, the last on %v: %w", p.failures, c, cause))
	default:
		e.cfg.Logger.Warn("redoing a partition", "job", p.job.ID, "partition", p.index, "device", c.info.Ordinal, "error", cause)
		e.counters.Retries++
		p.job.retried = true
		e.enqueue(p)
	}
}
