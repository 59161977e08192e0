package plan

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/internal/snark"
)

const gib = 1 << 30

func TestSealProofsOf32GiB(t *testing.T) {
	key := keyOf32GiB(t, fil.PoRep, snark.Derived)
	try := func(h Host) (*Plan, error) {
		h.Link = links["pcie4"]
		return Make(h, *config.Defaults(), key)
	}
	plan := func(h Host) *Plan {
		p, err := try(h)
		require.NoError(t, err)
		return p
	}

	// In GiB, from an H200: kiln bench batch -c 7 -j 4 --params KEYS --kernel-set consumer --vram-limit L. The RAM is
	// without the key cache. The first proof makes a pass alone, so the traffic at 23 GiB is that of the other six.
	for limit, measured := range map[int64]struct{ vram, traffic, ram float64 }{23 << 10: {21.7, 10.9, 4.2}, 11 << 10: {9.5, 113.6, 4.2}, 9900: {8.4, 120.6, 4.2}} {
		p := plan(Host{Cards: 1, VRAM: limit * mib, InFlight: 4})
		assert.InEpsilon(t, measured.vram*gib, p.Proofs[0].VRAMBytes, 0.05)
		assert.InEpsilon(t, measured.traffic*gib, p.Proofs[0].TrafficBytes, 0.05)
		assert.InEpsilon(t, measured.ram*gib, p.RAM.Most, 0.05)
		assert.InEpsilon(t, measured.traffic*gib/25e9, p.Proofs[0].LinkSeconds, 0.05)
		assert.InEpsilon(t, (44+23.6)*gib, p.DiskBytes, 0.01)
		assert.Equal(t, limit == 23<<10, p.Proofs[0].WholeH)
	}

	one, busy, spread := plan(Host{Cards: 1, VRAM: 23 * gib, InFlight: 1}), plan(Host{Cards: 2, VRAM: 23 * gib, InFlight: 2}), plan(Host{Cards: 2, VRAM: 23 * gib, InFlight: 1})
	assert.Equal(t, one.Proofs[0].LinkSeconds/2, busy.Proofs[0].LinkSeconds)
	assert.Equal(t, 2*one.Proofs[0].FileBytes, spread.Proofs[0].FileBytes)
	assert.Equal(t, 2*one.RAM.Witnesses, busy.RAM.Witnesses)

	// A card that holds all the bits' points has less to gain from sharing a pass, and so holds fewer witnesses.
	witnesses := func(vram int64) int64 { return plan(Host{Cards: 1, VRAM: vram * gib, InFlight: 4}).RAM.Witnesses }
	assert.Equal(t, witnesses(23), witnesses(48))
	assert.EqualValues(t, (40-23)*key.System.WitnessBytes(), witnesses(48)-witnesses(78))

	for ram, verdict := range map[int64]string{1: "too little", 16: "not for that page cache", 64: "page cache included"} {
		var text strings.Builder
		require.NoError(t, plan(Host{Cards: 1, VRAM: 23 * gib, InFlight: 2, RAM: ram * gib}).WriteText(&text))
		assert.Contains(t, text.String(), verdict)
	}
	// A C1 has 50 MB, and a daemon in 4 GiB queues 112 MiB of them.
	var text strings.Builder
	require.NoError(t, plan(Host{Cards: 1, VRAM: 23 * gib, InFlight: 4, RAM: 4 * gib}).WriteText(&text))
	assert.Contains(t, text.String(), "queue holds 2 of the 4 porep-32g requests")
	assert.Equal(t, 10, plan(Host{Cards: 1, VRAM: 23 * gib, InFlight: 10, RAM: 16 * gib}).Proofs[0].InFlight)
	assert.Contains(t, plan(Host{Cards: 1, VRAM: 23 * gib, InFlight: 1, RAM: gib}).Proofs[0].Refusal, "the daemon takes 28 MiB")

	_, err := try(Host{Cards: 1, VRAM: 6 * gib, InFlight: 1})
	require.ErrorIs(t, err, device.ErrNoRoom)
}

func TestAWitnessThatStaysInRAMCrossesTheLinkOnEveryPass(t *testing.T) {
	key, err := Compile(fil.Circuit{Kind: fil.WindowPoSt, Size: fil.Size32GiB})
	require.NoError(t, err)
	for vram, passes := range map[int64]float64{11: 12, 23: 1} {
		p, err := Make(Host{Cards: 1, VRAM: vram * gib, InFlight: 1}, *config.Defaults(), key)
		require.NoError(t, err)
		proof := p.Proofs[0]
		assert.Equal(t, passes == 1, proof.WitnessOnCard)
		assert.InEpsilon(t, passes*float64(key.System.WitnessBytes()), proof.TrafficBytes-proof.FileBytes, 0.02)
	}
}

func TestInputsHaveTheSizeOfSimulatedOnes(t *testing.T) {
	for _, kind := range fil.Kinds() {
		circuit := fil.Circuit{Kind: kind, Size: fil.Size512MiB}
		req, err := simulate.Request(t.Context(), simulate.Spec{Proof: circuit.Usual()})
		require.NoError(t, err)
		assert.InEpsilon(t, len(slices.Concat(req.Payloads...)), inputOf(circuit).request, 0.1, circuit)
	}
}

func TestParseLink(t *testing.T) {
	for text, want := range map[string]Link{"PCIe 4 x16": 25e9, "pcie3x8": 6e9, "20GB/s": 20e9, "pcie9": 0, "20GB": 0, "0/s": 0} {
		got, err := ParseLink(text)
		assert.Equal(t, want, got, text)
		assert.Equal(t, want == 0, err != nil, text)
	}
}
