package simulate_test

import (
	"context"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/internal/fil/task"
)

func usual(kind fil.Kind, size fil.SectorSize) fil.Registered {
	return fil.Circuit{Kind: kind, Size: size}.Usual()
}

func TestSimulatedSectorsAreValid(t *testing.T) {
	// The largest PoRep has every kind of path. The other large ones take seconds each.
	proofs := []fil.Registered{usual(fil.PoRep, fil.Size64GiB)}
	for _, c := range fil.Circuits() {
		switch {
		case c.Size == fil.Size2KiB || c.Kind.IsPoSt():
			proofs = append(proofs, c.Versions()...)
		case os.Getenv("KILN_CONFORMANCE") != "":
			proofs = append(proofs, c.Usual())
		}
	}
	for _, proof := range proofs {
		got, err := simulate.Task(t.Context(), simulate.Spec{Proof: proof, Seed: 1, MinerID: 1000, SectorNumber: 7, Sectors: 3})
		require.NoError(t, err, proof)
		assert.Equal(t, proof, got.Proof)
		assert.Len(t, got.Definitions, proof.Partitions(3), proof)
		assert.Len(t, got.Inputs[0], proof.Inputs()-1, proof)
		assert.EqualValues(t, 7, got.Sectors[0])
	}
}

func TestSpecDecidesTheBytes(t *testing.T) {
	for _, kind := range fil.Kinds() {
		var files []string
		for _, spec := range []simulate.Spec{{}, {}, {Seed: 1}, {MinerID: 1}, {SectorNumber: 1}} {
			spec.Proof = usual(kind, fil.Size2KiB)
			req, err := simulate.Request(t.Context(), spec)
			require.NoError(t, err)
			files = append(files, string(req.File()))
		}
		assert.True(t, files[0] == files[1], "%v: equal specs differ", kind)
		slices.Sort(files)
		assert.Equal(t, 4, len(slices.Compact(files)), "%v: different specs agree", kind)
	}
}

func TestImpossibleSpecs(t *testing.T) {
	nonInteractive, err := fil.Lookup(fil.PoRep, 18)
	require.NoError(t, err)
	window := usual(fil.WindowPoSt, fil.Size2KiB)
	for cause, spec := range map[string]simulate.Spec{
		"no such proof":     {},
		"takes a real seal": {Proof: nonInteractive},
		"-1 sectors":        {Proof: window, Sectors: -1},
		"as partition 1":    {Proof: window, Sectors: 3, Partition: 1},
		"cannot number":     {Proof: window, SectorNumber: 1<<64 - 1},
		"has 1 bytes":       {Proof: window, Randomness: []byte{1}},
	} {
		_, err := simulate.Request(t.Context(), spec)
		assert.ErrorContains(t, err, cause)
	}
}

func TestCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, kind := range fil.Kinds() {
		_, err := simulate.Request(ctx, simulate.Spec{Proof: usual(kind, fil.Size64GiB)})
		assert.ErrorIs(t, err, context.Canceled)
	}
}

func benchmarkKinds(b *testing.B, run func(b *testing.B, spec simulate.Spec)) {
	for _, kind := range fil.Kinds() {
		b.Run(kind.String(), func(b *testing.B) { run(b, simulate.Spec{Proof: usual(kind, fil.Size32GiB)}) })
	}
}

func BenchmarkSimulate32GiB(b *testing.B) {
	benchmarkKinds(b, func(b *testing.B, spec simulate.Spec) {
		for b.Loop() {
			_, err := simulate.Request(b.Context(), spec)
			require.NoError(b, err)
		}
	})
}

// BenchmarkParse32GiB times all that a request goes through before the engine.
func BenchmarkParse32GiB(b *testing.B) {
	benchmarkKinds(b, func(b *testing.B, spec simulate.Spec) {
		req, err := simulate.Request(b.Context(), spec)
		require.NoError(b, err)
		b.ReportAllocs()
		for b.Loop() {
			_, err := task.Parse(b.Context(), req)
			require.NoError(b, err)
		}
	})
}
