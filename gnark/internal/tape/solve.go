package tape

import (
	"cmp"
	"context"
	"fmt"
	"math/big"
	"math/bits"
	"sync"

	"github.com/consensys/gnark/constraint/solver"
)

// A Call is what one solve takes.
type Call struct {
	// Witness is gnark's full one, and Wires has room for the result.
	Witness, Wires []Element
	Hints          map[solver.HintID]solver.Hint
	// Commit returns the value of a commitment's wire. It may read those that it covers from Wires.
	Commit  func(number int) (*big.Int, error)
	Threads int
	// NeedsGnarksOrder says that the caller's hints may rely on the order in which gnark's solver calls them
	// on one thread. The tape has another, so it then supports only gnark's own hints.
	NeedsGnarksOrder bool
}

// A state is the memory of a solve, which later ones reuse.
type state struct {
	small       []int64
	temporaries []Element
	workers     []*worker
	waiting     []int32  // for each task, its predecessors that have not ended
	ready       []uint64 // a bit for each task
}

// A solve runs the tasks that are ready, the most urgent first. No thread ever waits: one starts when
// there is a task and a worker for it, and ends when it finds no other task.
type solve struct {
	Call
	*state
	program *Program
	ctx     context.Context
	hints   []solver.Hint
	modulus *big.Int // for hints, which could change it
	threads sync.WaitGroup

	mu         sync.Mutex
	idle       []*worker
	firstReady int // no word of ready before this one has a bit
	err        error
}

// Solve fills the wires. Its error tells little; gnark's solver has the message for a user. A panic or
// runtime.Goexit in a hint is an error, and no hint is running when Solve returns.
func (p *Program) Solve(ctx context.Context, call Call) error {
	hints, err := p.bind(call)
	if err != nil {
		return err
	}
	s := &solve{Call: call, state: p.takeState(), program: p, ctx: ctx, hints: hints, modulus: new(big.Int).Set(p.modulus)}
	for threads := max(1, min(call.Threads, len(p.tasks))); len(s.idle) < threads; {
		if len(s.workers) == len(s.idle) {
			s.workers = append(s.workers, &worker{Program: p, small: s.small, temporaries: s.temporaries, counts: make([]uint32, p.counters)})
		}
		w := s.workers[len(s.idle)]
		w.solve, w.wireValues, s.idle = s, call.Wires[:p.wires], append(s.idle, w)
	}
	s.idle[0].setInt(0, 1)
	s.mu.Lock()
	for id, t := range p.tasks {
		if s.waiting[id] = t.predecessors; t.predecessors == 0 {
			s.markReady(id)
		}
	}
	s.startThreads()
	s.mu.Unlock()
	if s.threads.Wait(); s.err != nil {
		return s.err // The state is dropped, since it has counts and ready tasks.
	}
	for _, w := range s.workers {
		w.solve, w.wireValues = nil, nil
	}
	p.states.Put(s.state)
	return nil
}

func (p *Program) takeState() *state {
	if s, ok := p.states.Get().(*state); ok {
		return s
	}
	return &state{
		small: make([]int64, p.slots), temporaries: make([]Element, p.slots-p.wires),
		waiting: make([]int32, len(p.tasks)), ready: make([]uint64, (len(p.tasks)+63)/64),
	}
}

// The next three methods need the mutex.

func (s *solve) markReady(id int) {
	s.ready[id/64] |= 1 << (id % 64)
	s.firstReady = min(s.firstReady, id/64)
}

// takeReady returns the most urgent task, or nil.
func (s *solve) takeReady() *task {
	for ; s.err == nil && s.firstReady < len(s.ready); s.firstReady++ {
		if word := &s.ready[s.firstReady]; *word != 0 {
			id := 64*s.firstReady + bits.TrailingZeros64(*word)
			*word &= *word - 1
			return &s.program.tasks[id]
		}
	}
	return nil
}

func (s *solve) startThreads() {
	for len(s.idle) > 0 {
		t, w := s.takeReady(), s.idle[len(s.idle)-1]
		if t == nil {
			return
		}
		s.idle = s.idle[:len(s.idle)-1]
		s.threads.Go(func() { s.work(w, t) })
	}
}

func (s *solve) work(w *worker, t *task) {
	defer func() {
		if t != nil {
			s.next(w, t, fmt.Errorf("a thread panicked or exited: %v", recover()))
		}
	}()
	for t != nil {
		t = s.next(w, t, w.run(s.program.code[t.start:t.end]))
	}
}

// next records the end of a worker's task, and returns another or nil.
func (s *solve) next(w *worker, ended *task, err error) *task {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = cmp.Or(s.err, err, s.ctx.Err())
	for _, id := range s.program.successors[ended.firstSuccessor:ended.endSuccessor] {
		if s.waiting[id]--; s.waiting[id] == 0 {
			s.markReady(int(id))
		}
	}
	t := s.takeReady()
	if t == nil {
		s.idle = append(s.idle, w)
	}
	s.startThreads()
	return t
}
