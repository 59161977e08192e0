package circuits_test

import (
	"bytes"
	"os"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/circuits"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
	"github.com/kilnzk/kiln/synth"
)

// Package conformance compares the circuits' digests with the reference's.

func compile(t testing.TB, c fil.Circuit) *synth.Circuit {
	circuit, err := circuits.Compile(c)
	require.NoError(t, err)
	return circuit
}

// spec asks for a WindowPoSt of one sector, which is then padded to a partition.
func spec(c fil.Circuit) simulate.Spec {
	return simulate.Spec{Proof: c.Usual(), Seed: 1, MinerID: 1000, SectorNumber: 7, Sectors: 1}
}

func simulated(t testing.TB, c fil.Circuit) *task.Task {
	job, err := simulate.Task(t.Context(), spec(c))
	require.NoError(t, err)
	return job
}

func TestSimulatedSectorsSatisfyTheCircuits(t *testing.T) {
	for _, c := range fil.Circuits() {
		t.Run(c.ID(), func(t *testing.T) {
			quick := c.Size <= fil.Size8MiB || c.Kind == fil.WinningPoSt
			if !quick && os.Getenv("KILN_CONFORMANCE") == "" {
				t.Skip("set KILN_CONFORMANCE=1: the largest circuits take 4 GiB and half a minute each")
			}
			circuit, job := compile(t, c), simulated(t, c)
			last := len(job.Definitions) - 1
			dirty := bytes.Repeat([]byte{0xff}, circuit.WitnessBytes())
			witness, err := circuit.Assign(t.Context(), job.Definitions[last], synth.AssignOptions{Buffer: dirty, Parallelism: 3})
			require.NoError(t, err)
			require.Equal(t, job.Inputs[last], witness.PublicInputs())
			require.NoError(t, circuit.Check(t.Context(), witness))
		})
	}
}

func requireBreaks(t *testing.T, c fil.Circuit, define synth.Definition, scope string) {
	t.Helper()
	circuit := compile(t, c)
	witness, err := circuit.Assign(t.Context(), define, synth.AssignOptions{})
	require.NoError(t, err)
	var broken *synth.UnsatisfiedError
	require.ErrorAs(t, circuit.Check(t.Context(), witness), &broken)
	require.Equal(t, scope, broken.Scope)
}

func payload(t *testing.T, c fil.Circuit) []byte {
	req, err := simulate.Request(t.Context(), spec(c))
	require.NoError(t, err)
	return req.Payloads[0]
}

func TestAlteredParentLabelIsNamed(t *testing.T) {
	c := fil.Circuit{Kind: fil.PoRep, Size: fil.Size2KiB}
	seal, err := simulate.Seal(t.Context(), spec(c))
	require.NoError(t, err)
	p := &vanilla.PoRepPartition{ReplicaID: seal.ReplicaID, CommD: seal.CommD, CommR: seal.CommR, Challenges: seal.Partitions[0]}
	p.Challenges[1].Parents[9].Labels = make([]fr.Element, c.Size.PoRep().Layers)
	requireBreaks(t, c, circuits.PoRep(c.Size, p), "challenge[1]/parent[9]/path")
}

func TestAlteredPoStLeafIsNamed(t *testing.T) {
	c := fil.Circuit{Kind: fil.WindowPoSt, Size: fil.Size2KiB}
	good, _, err := vanilla.ReadPoStSector(payload(t, c))
	require.NoError(t, err)
	bad := good
	bad.Paths = slices.Clone(good.Paths)
	bad.Paths[4].Leaf.SetOne()
	requireBreaks(t, c, circuits.PoSt(c, []vanilla.PoStSector{good, bad}), "sector[1]/path[4]")
}

func TestAlteredSnapDataIsNamed(t *testing.T) {
	c := fil.Circuit{Kind: fil.Snap, Size: fil.Size2KiB}
	proof, _, err := vanilla.ReadSnapProof(payload(t, c))
	require.NoError(t, err)
	first := proof.Challenges[0]
	p := &vanilla.SnapPartition{
		CommROld:  vanilla.CommR(proof.CommC, first.OldReplica.Root),
		CommDNew:  first.NewData.Root,
		CommRNew:  vanilla.CommR(proof.CommC, first.NewReplica.Root),
		SnapProof: proof,
	}
	p.Challenges[6].NewData.Leaf.SetOne()
	requireBreaks(t, c, circuits.Snap(c.Size, p), "challenge[6]/new replica")
}

func TestWrongCountsAreErrors(t *testing.T) {
	const size = fil.Size2KiB
	window := fil.Circuit{Kind: fil.WindowPoSt, Size: size}
	shallow := vanilla.PoStSector{Paths: make([]vanilla.MerkleProof, 10)}
	for _, tc := range []struct {
		kind   fil.Kind
		define synth.Definition
		want   string
	}{
		{fil.PoRep, circuits.PoRep(size, &vanilla.PoRepPartition{}), "takes 2 challenges, not 0"},
		{fil.PoRep, circuits.PoRep(size, &vanilla.PoRepPartition{Challenges: make([]vanilla.SealChallenge, 2)}), "takes 2 labels"},
		{fil.Snap, circuits.Snap(size, &vanilla.SnapPartition{}), "takes 10 challenges, not 0"},
		{fil.WindowPoSt, circuits.PoSt(window, make([]vanilla.PoStSector, 3)), "takes 2 sectors, not 3"},
		{fil.WindowPoSt, circuits.PoSt(window, make([]vanilla.PoStSector, 2)), "takes 10 paths"},
		{fil.WindowPoSt, circuits.PoSt(window, []vanilla.PoStSector{shallow, shallow}), "does not allocate the variables"},
	} {
		_, err := compile(t, fil.Circuit{Kind: tc.kind, Size: size}).Assign(t.Context(), tc.define, synth.AssignOptions{})
		require.ErrorContains(t, err, tc.want)
	}
	_, err := circuits.Compile(fil.Circuit{Kind: fil.PoRep, Size: 4096})
	require.ErrorContains(t, err, "there is no")
}
