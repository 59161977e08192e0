package gpu

import (
	"errors"
	"fmt"
	"math"
	"sort"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/r1cs/testcircuit"
	"github.com/kilnzk/kiln/internal/snark"
)

// loadInParts loads a key as a card would that is too small for it. With bare, the card holds neither its
// points nor its witness.
func loadInParts(t *testing.T, req backend.KeyRequest, logParts int, bare bool) *key {
	d := openTest(t, 0)
	d.tuning.vram, d.tuning.minPartBytes = 1, device.ScalarBytes<<(req.Key.LogDomain-logParts)
	if bare {
		d.tuning.reserve = math.MaxInt / 2
	}
	k := loadKey(t, d, req).(*key)
	require.Equal(t, logParts, k.logParts)
	return k
}

func TestAQuotientInPartsGivesTheSameProof(t *testing.T) {
	samples := map[string]testcircuit.Sample{"passes": testcircuit.New(t, 9, 2)}
	if !devicetest.Slow(t) {
		samples["hashes"] = hashes(t, 2)
	}
	for name, sample := range samples {
		plain := newMemoryKey(t, sample.System)
		reversed := plain.request()
		reversed.Key.H = frontend.ReversedCoefficients
		for form, c := range map[string]struct{ req, oracle backend.KeyRequest }{
			"plain": {plain.request(), plain.request()}, "reversed": {reversed, reversed}, "derived": {derivedRequest(plain), plain.request()},
		} {
			want := prove(t, loadKey(t, cpu.Open(), c.oracle), sample.Witness)
			for logParts, bare := range map[int]bool{1: form == "plain", 2: form == "derived"} {
				t.Run(fmt.Sprint(name, "/", form, "/", logParts), func(t *testing.T) {
					k := loadInParts(t, c.req, logParts, bare)
					requireSameProof(t, want, prove(t, k, pinned(t, k.device, sample)))
				})
			}
		}
	}
}

func TestAKeyInPartsReadsItsWitnessAsOftenAsForecast(t *testing.T) {
	f := newFixture(t, 17, 1)
	k := loadInParts(t, f.request(), 1, true)
	r := stageWith(t, k, pinned(t, k.device, f.samples[0]), skipB1)
	defer r.Release()
	requireSums(t, f.want[0], compute(t, r, backend.ComputeOptions{}))
	var uploaded int64
	for _, span := range r.Spans() {
		if span.Name == "witness" {
			uploaded += span.Bytes
		}
	}
	require.InEpsilon(t, k.matrixReads()*f.sys.WideAux*device.ScalarBytes, uploaded, 0.05)
}

func TestHIsUploadedBesideTheTransforms(t *testing.T) {
	f := newFixture(t, 17, 1)
	k := loadInParts(t, f.request(), 1, false)
	h := &k.wide[hQuery]
	f.check(t, k)
	for _, resident := range []int{0, 2} {
		// The chunks that follow the resident ones go through the ring.
		h.held, h.filled = resident*k.needs.wideChunk, resident*h.chunk
		r := stageWith(t, k, f.samples[0].Witness, skipB1).(*run)
		require.ErrorIs(t, r.Compute(t.Context(), backend.ComputeOptions{Preempt: func() bool { return r.runner.Issued() == 2 }}), backend.ErrPreempted)
		require.EqualValues(t, 2*k.needs.wideChunk, movedBytes(r.trace.Spans()), "before the second of its transforms")
		// It is then interrupted wherever it can be.
		polls, err := 0, backend.ErrPreempted
		for errors.Is(err, backend.ErrPreempted) {
			err = r.Compute(t.Context(), backend.ComputeOptions{Preempt: func() bool { polls++; return polls%5 == 0 }})
		}
		require.NoError(t, err)
		sums, err := r.Collect()
		require.NoError(t, err)
		require.Equal(t, f.want[0][snark.H], sums[snark.H])
		r.Release()
	}
}

// A sharedCard has only so much VRAM that other processes do not hold.
type sharedCard struct {
	device.Card
	left   int
	memory *device.Memory
}

func (c *sharedCard) FreeMemory() (int64, error) {
	used, _ := c.memory.Usage()
	return int64(c.left - used), nil
}

func TestAKeyIsShapedForWhatOtherProcessesLeaveWhenItLoads(t *testing.T) {
	const plenty = 1 << 30
	// Its vectors are large enough for parts to save memory.
	req := backend.KeyRequest{Key: backend.CircuitSpec(hashes(t, 2).System, snark.Plain, nil), Slots: 2}
	tuning := testTuning
	tuning.minPartBytes = device.ScalarBytes << (req.Key.LogDomain - 1)
	plan := func(atOpen, atLoad int) (*key, error) {
		card := &sharedCard{Card: devicetest.Card(t), left: atOpen}
		d, err := openCard(card, 0, nil, tuning)
		require.NoError(t, err)
		defer d.Close()
		card.memory = d.memory
		d.tuneToVRAM()
		card.left = atLoad
		if _, err := d.PlanKey(req); err != nil {
			return nil, err
		}
		return d.fitKey(req)
	}
	least := sort.Search(plenty, func(left int) bool {
		_, err := plan(left, left)
		return err == nil
	})
	for name, c := range map[string]struct{ atOpen, atLoad, logParts int }{
		"a small card":                   {least, least, 1},
		"VRAM was freed":                 {least, plenty, 0},
		"VRAM was taken":                 {plenty, least, 1},
		"some was taken, and it may end": {plenty, least + 11*tuning.minPartBytes, 0},
	} {
		k, err := plan(c.atOpen, c.atLoad)
		if assert.NoError(t, err, name) {
			assert.Equal(t, c.logParts, k.logParts, name)
		}
	}
}
