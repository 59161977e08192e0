package gpu

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/circuits"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
)

// paperCards returns PaperCard's Forecast for one key, but measures the key only once for each shape.
// Call it with less and less VRAM.
func paperCards(t *testing.T, req backend.KeyRequest) func(vram int) Forecast {
	var k *key
	var fixed int
	return func(vram int) Forecast {
		tuning := defaultTuning.within(vram - contextBytes)
		if k != nil {
			k.device.tuning.vram = tuning.vram
		}
		if k == nil || k.device.tuning != tuning || k.needsMoreParts(&tuning) {
			d := &cudaDevice{card: paperCard{}, tuning: tuning}
			var err error
			k, err = d.newKey(req)
			require.NoError(t, err)
			fixed = contextBytes + k.circuitBytes + k.workspace.growth(k.needs)
			d.keys, k.workspace.size, k.loading = []*key{k}, k.needs, false
		}
		for _, b := range k.allocations {
			b.held = 0
		}
		taken := -k.device.whenRunning(k, vram-fixed).simulate()
		f := k.forecast()
		f.VRAM = int64(fixed - contextBytes + taken)
		return f
	}
}

func TestTrafficFallsWithMoreVRAM(t *testing.T) {
	const mib = 1 << 20
	reqs := map[snark.Form][]backend.KeyRequest{}
	for _, kind := range fil.Kinds() {
		circuit := fil.Circuit{Kind: kind, Size: fil.Size32GiB}
		compiled, err := circuits.Compile(circuit)
		require.NoError(t, err)
		partitions := circuit.Usual().Partitions(1)
		traffic := func(f Forecast) int64 {
			group := max(1, f.Group)
			return int64(partitions)*(f.PerRun+f.WitnessTraffic) + int64((partitions+group-1)/group)*f.PerPass
		}
		for _, form := range []snark.Form{snark.Plain, snark.Derived} {
			req := backend.KeyRequest{Key: backend.CircuitSpec((*r1cs.Handle)(compiled).System(), form, nil), Slots: 2}
			forecast := paperCards(t, req)
			last := forecast(80 << 10 * mib)
			assert.Equal(t, last.PointBytes, last.ResidentBytes)
			for vram := 80<<10 - 4; vram >= 9900; vram -= 4 {
				now := forecast(vram * mib)
				if traffic(now) < traffic(last) {
					t.Errorf("%v, %v: the traffic rises from %d to %d bytes above %d MiB", circuit, form, traffic(now), traffic(last), vram)
				}
				last = now
			}
			want, err := PaperCard(9900 * mib).Forecast([]backend.KeyRequest{req})
			require.NoError(t, err)
			require.Equal(t, want[0], last)
			reqs[form] = append(reqs[form], req)
		}
	}
	for form, all := range reqs {
		forecasts, err := PaperCard(9900 * mib).Forecast(all)
		require.NoError(t, err)
		for i, f := range forecasts {
			assert.True(t, f.WholeSparse, "%v, %v, beside all the other keys", fil.Kinds()[i], form)
		}
		// On the usual cards, no key enlarges the workspace of the first, the seal key.
		for _, vram := range []int{12_000, 16_000} {
			tuning, sizes := defaultTuning.within(vram*mib-contextBytes), []int{}
			for _, req := range all {
				s, err := newShape(paperCard{}, &tuning, req)
				require.NoError(t, err)
				sizes = append(sizes, s.needs.scratch)
			}
			assert.Equal(t, sizes[0], slices.Max(sizes), vram)
		}
	}
}
