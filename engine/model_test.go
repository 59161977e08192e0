package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/fake"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/testhook"
	"github.com/kilnzk/kiln/synth"
)

// The pipeline's tests run in testing/synctest, on a virtual clock, with fake
// cards and a model in place of the mathematics. The model's witness is a serial
// number, the card echoes it, and the proof is valid if the echo is true. So
// times are exact, full-size work costs nothing, and a goroutine that is left
// behind fails the test.

const (
	mib = bytesize.MiB
	gib = bytesize.GiB
	ms  = time.Millisecond
)

// A model stands in for a circuit and its key.
type model struct {
	name         string
	costs        fake.Costs
	witnessBytes int
	fillsWitness bool // or else it takes only a page of RAM
	heapBytes    int
	serial       bool
	synthesis    time.Duration
	verification time.Duration
	wrongKey     atomic.Bool // no proof verifies

	key frontend.Key
}

// The models have roughly the costs of Filecoin's 32 GiB circuits on an 80 GB card.
func sealModel() *model {
	return &model{name: "seal", witnessBytes: 60 * mib, synthesis: 700 * ms, verification: 5 * ms, costs: fake.Costs{
		Workspace: 14 * gib, Points: 44 * gib, Load: 15 * time.Second, Upload: 10 * ms, Batch: 50 * ms, Batches: 18, Collect: 20 * ms}}
}

// groupedModel is the seal circuit with a pass of 1 s for up to ten partitions.
func groupedModel() *model {
	m := sealModel().named("grouped")
	m.synthesis = 35 * ms
	m.costs.Workspace, m.costs.Batches, m.costs.Group, m.costs.PassBatches = 4*gib, 8, 10, 20
	return m
}

func windowModel() *model {
	return &model{name: "window", witnessBytes: 4 * gib, synthesis: 3 * time.Second, verification: 100 * ms, costs: fake.Costs{
		Workspace: 8 * gib, Points: 57 * gib, Load: 20 * time.Second, Upload: 100 * ms, Batch: 50 * ms, Batches: 80, Collect: 20 * ms}}
}

func winningModel() *model {
	return &model{name: "winning", witnessBytes: 12 * mib, synthesis: 20 * ms, verification: 5 * ms, costs: fake.Costs{
		Small: true, Points: 200 * mib, Load: 300 * ms, Upload: ms, Batch: 30 * ms, Batches: 1, Collect: ms}}
}

func (m *model) named(name string) *model {
	m.name = name
	return m
}

// A modelJob's inputs are a serial number, and whether the witness is unsatisfying.
type (
	modelJob struct {
		*model
		partitions []Partition
	}
	modelWitness struct {
		*model
		values []fr.Element
	}
)

func (j modelJob) Partitions() int { return len(j.partitions) }
func (j modelJob) KeyOwner() any   { return nil }

func (j modelJob) Open(context.Context, frontend.OpenOptions) (*frontend.Key, error) {
	return &j.key, nil
}

func (j modelJob) Assign(ctx context.Context, _ *frontend.Key, index int, buf []byte, _ int) (frontend.Witness, error) {
	if j.fillsWitness {
		clear(buf)
	}
	values := frontend.Values[fr.Element](buf)
	copy(values, j.partitions[index].Inputs)
	select {
	case <-time.After(j.synthesis):
		j.partitions[index].Define(nil)
		return modelWitness{j.model, values}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (w modelWitness) Check(context.Context) error {
	if !w.values[1].IsZero() {
		return errors.New("unsatisfied")
	}
	return nil
}

func (w modelWitness) Finish(sums [][]byte) (_ []byte, err error) {
	time.Sleep(w.verification)
	proof := modelProof(w.values[0])
	if w.wrongKey.Load() || !w.values[1].IsZero() || !bytes.Equal(sums[0], proof[:]) {
		err = groth16.ErrInvalidProof
	}
	return sums[0], err
}

func modelProof(serial fr.Element) (proof groth16.Proof) {
	copy(proof[:], serial.Marshal())
	return proof
}

// echoDevice does the model's mathematics for a fake card.
type (
	echoDevice struct{ backend.Device }
	echoKey    struct{ backend.Key }
	echoRun    struct {
		backend.Run
		witness []byte
		echo    groth16.Proof
	}
)

func (echoDevice) LoadKey(context.Context, backend.KeyRequest) (backend.Key, error) {
	return echoKey{}, nil
}

func (echoKey) Close() error { return nil }

func (echoKey) Enqueue(witness []byte, _ backend.RunOptions) backend.Run {
	return &echoRun{witness: witness}
}

func (r *echoRun) Compute(context.Context, backend.ComputeOptions) error {
	r.echo = modelProof(frontend.Values[fr.Element](r.witness)[0])
	return nil
}

func (r *echoRun) Collect() (snark.Sums, error) { return snark.Sums{r.echo[:]}, nil }
func (r *echoRun) Upload() error                { return nil }
func (r *echoRun) Release()                     {}

// A rig is an engine over fake cards, with a record of its events.
type rig struct {
	*Engine
	*testhook.Hooks
	t      *testing.T
	fakes  []*fake.Device
	models sync.Map // by name and by spec
	serial atomic.Uint64
	calls  sync.WaitGroup
	// unhang ends the hangs of its cards. It is closed after the engine.
	unhang chan struct{}

	recordMu sync.Mutex
	record   []Event
}

// A setup describes a rig. The zero value has one 80 GiB card and a 100 GiB budget.
type setup struct {
	Config
	cards []fake.Options
}

// runRig runs a test on the virtual clock, then closes the engine and checks that
// nothing is left.
func runRig(t *testing.T, s setup, test func(t *testing.T, r *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, s)
		defer r.tearDown()
		test(t, r)
	})
}

// errHang, when injected, makes a card's call hang until the test is over.
var errHang = errors.New("hang")

func newRig(t *testing.T, s setup) *rig {
	r := &rig{t: t, unhang: make(chan struct{})}
	r.Hooks = &testhook.Hooks{SkipSelfTest: true}
	observer := s.OnEvent
	s.OnEvent = func(event Event) {
		if observer != nil {
			observer(event)
		}
		r.recordMu.Lock()
		defer r.recordMu.Unlock()
		r.record = append(r.record, event)
	}
	if len(s.cards) == 0 {
		s.cards = make([]fake.Options, 1)
	}
	for i, opts := range s.cards {
		opts.Ordinal, opts.Inner = i, echoDevice{}
		opts.Model = func(spec *frontend.KeySpec) fake.Costs { return r.model(spec).costs }
		if inject := opts.Inject; inject != nil {
			opts.Inject = func(op fake.Op) error {
				err := inject(op)
				if errors.Is(err, errHang) {
					<-r.unhang
					return nil
				}
				return err
			}
		}
		r.fakes = append(r.fakes, fake.New(opts))
		r.Devices = append(r.Devices, r.fakes[i])
	}
	if s.MemoryBudget == 0 {
		s.MemoryBudget = 100 * gib
	}
	var err error
	r.Engine, err = New(testhook.With(t.Context(), r.Hooks), s.Config)
	require.NoError(t, err)
	return r
}

// Prove and the preloads are the engine's, with the model for the mathematics.

func (r *rig) Prove(ctx context.Context, job Job) (Result, error) {
	proofs, timings, err := r.ProveWith(ctx, job, modelJob{r.model(job.Key.Name), job.Partitions})
	result := Result{Timings: timings}
	for _, proof := range proofs {
		result.Proofs = append(result.Proofs, groth16.Proof(proof))
	}
	return result, err
}

func (r *rig) Preload(ctx context.Context, key Key) (bool, error) {
	return r.PreloadWith(ctx, Job{Key: key}, modelJob{model: r.model(key.Name)})
}

func (r *rig) PreloadUrgent(ctx context.Context, key Key) (bool, error) {
	return r.PreloadWith(ctx, Job{Key: key, Priority: PriorityHigh}, modelJob{model: r.model(key.Name)})
}

func (r *rig) tearDown() {
	if err := r.Close(); err != nil {
		assert.ErrorContains(r.t, err, "hangs")
	}
	r.calls.Wait()
	close(r.unhang)
	time.Sleep(time.Hour)
	require.NoError(r.t, r.Close())

	status := r.Status()
	assert.Zero(r.t, status.Memory.Used, "host memory is left")
	assert.LessOrEqual(r.t, status.Memory.Peak, status.Memory.Budget)
	assert.Equal(r.t, newOccupancy().Now, status.Occupancy.Now, "partitions are left")
	assert.LessOrEqual(r.t, status.Occupancy.Peak[Computing], len(r.fakes))
	for _, dev := range r.fakes {
		assert.NoError(r.t, dev.Check())
	}
}

func (r *rig) model(by any) *model {
	m, _ := r.models.Load(by)
	return m.(*model)
}

func (r *rig) key(m *model) Key {
	if _, known := r.models.Load(m.name); !known {
		m.key = frontend.Key{HeapBytes: m.heapBytes, Serial: func() bool { return m.serial }, KeySpec: frontend.KeySpec{
			Curve: ecc.BLS12_381, LogDomain: 27, Scalars: m.witnessBytes / fr.Bytes, Queries: make([]frontend.Query, 1),
			Encoding: frontend.Uncompressed, Source: struct{ frontend.Source }{},
		}}
		if m.costs.Small {
			m.key.LogDomain = 19
		}
		r.models.Store(m.name, m)
		r.models.Store(&m.key.KeySpec, m)
	}
	return Key{Name: m.name}
}

func (r *rig) preload(models ...*model) {
	for _, m := range models {
		_, err := r.Preload(r.t.Context(), r.key(m))
		require.NoError(r.t, err)
	}
}

func (r *rig) job(m *model, priority Priority, partitions int) Job {
	job := Job{ID: fmt.Sprint(m.name, "-", r.serial.Add(1)), Key: r.key(m), Priority: priority}
	for range partitions {
		inputs := []fr.Element{fr.NewElement(r.serial.Add(1)), {}}
		job.Partitions = append(job.Partitions, Partition{Define: func(*synth.Builder) {}, Inputs: inputs})
	}
	return job
}

// A call is a job in progress.
type call struct {
	Job
	cancel context.CancelFunc
	done   chan struct{}
	result Result
	err    error
	ended  time.Time
}

// start submits a job, and returns once the engine has it. Any proofs that it
// yields are checked, each against its own partition.
func (r *rig) start(job Job) *call { return r.startWithin(0, job) }

// startWithin is start with a timeout, unless that is zero.
func (r *rig) startWithin(timeout time.Duration, job Job) *call {
	ctx, cancel := withTimeout(timeout)
	c := &call{Job: job, cancel: cancel, done: make(chan struct{})}
	r.calls.Go(func() {
		defer close(c.done)
		defer cancel()
		c.result, c.err = r.Prove(ctx, job)
		c.ended = time.Now()
		var want []groth16.Proof
		if c.err == nil {
			for _, partition := range job.Partitions {
				want = append(want, modelProof(partition.Inputs[0]))
			}
		}
		assert.True(r.t, slices.Equal(want, c.result.Proofs), "job %s has wrong proofs", job.ID)
	})
	synctest.Wait()
	return c
}

func withTimeout(timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(context.Background())
	}
	return context.WithTimeout(context.Background(), timeout)
}

func (r *rig) startMany(count int, m *model, priority Priority, partitions int) (calls []*call) {
	for range count {
		calls = append(calls, r.start(r.job(m, priority, partitions)))
	}
	return calls
}

func (c *call) wait() error {
	<-c.done
	return c.err
}

func (r *rig) succeed(calls ...*call) {
	r.t.Helper()
	for _, c := range calls {
		require.NoError(r.t, c.wait(), c.ID)
	}
}

// prove runs one job to a good end.
func (r *rig) prove(m *model, priority Priority, partitions int) Timings {
	r.t.Helper()
	c := r.start(r.job(m, priority, partitions))
	r.succeed(c)
	return c.result.Timings
}

func (r *rig) events(kinds ...EventKind) (events []Event) {
	assert.NoError(r.t, r.Flush(context.Background()))
	r.recordMu.Lock()
	defer r.recordMu.Unlock()
	for _, event := range r.record {
		if slices.Contains(kinds, event.Kind) {
			events = append(events, event)
		}
	}
	return events
}

func (r *rig) spans(kind SpanKind) (spans []Span) {
	for _, event := range r.events(DeviceSpan) {
		if event.Span.Kind == kind {
			spans = append(spans, event.Span)
		}
	}
	slices.SortFunc(spans, func(a, b Span) int { return a.Start.Compare(b.Start) })
	return spans
}

// kernelIdleTime returns the time between the first kernel and the last in which
// none ran. It is for rigs of one card.
func (r *rig) kernelIdleTime() (idle time.Duration) {
	kernels := r.spans(KernelSpan)
	for i := 1; i < len(kernels); i++ {
		idle += kernels[i].Start.Sub(kernels[i-1].End)
	}
	return idle
}

func (r *rig) loadedKeys() (names []string) {
	synctest.Wait()
	for _, key := range r.Status().Keys {
		names = append(names, key.Name)
	}
	return names
}

// failing returns a card that answers some calls of op with err. The first is 1.
func failing(op fake.Op, err error, when func(call int) bool) fake.Options {
	var calls atomic.Int64
	return fake.Options{Inject: func(at fake.Op) error {
		if at == op && when(int(calls.Add(1))) {
			return err
		}
		return nil
	}}
}

func always(int) bool { return true }

func onCall(numbers ...int) func(int) bool {
	return func(call int) bool { return slices.Contains(numbers, call) }
}
