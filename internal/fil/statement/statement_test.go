package statement

import (
	"encoding/binary"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/conformance"
)

// Package conformance compares the inputs of every registered proof with the
// reference's. These tests add a real sector, and the properties that callers rely on.

func TestGraphMatchesRealSealProofs(t *testing.T) {
	data, err := os.ReadFile(conformance.RealData(t, "seal32_x10.prf"))
	require.NoError(t, err)
	proof, err := fil.Lookup(fil.PoRep, 3)
	require.NoError(t, err)
	graph := NewGraph(proof)

	const partitions, perChallenge, proofBytes = 10, 18, 192
	inputBytes := (proof.Inputs() - 1) * fil.NodeBytes
	for partition := range slices.Chunk(data[len(data)-partitions*(proofBytes+inputBytes):], proofBytes+inputBytes) {
		for challenge := range slices.Chunk(partition[proofBytes+3*fil.NodeBytes:], perChallenge*fil.NodeBytes) {
			var nodes []uint64
			for input := range slices.Chunk(challenge, fil.NodeBytes) {
				nodes = append(nodes, binary.BigEndian.Uint64(input[24:]))
			}
			parents := graph.Parents(nodes[0])
			require.Equal(t, nodes[1:1+len(parents)], parents[:])
		}
	}
}

func TestGraphIsOrderedAndRegular(t *testing.T) {
	for _, proof := range (fil.Circuit{Kind: fil.PoRep, Size: fil.Size2KiB}).Versions() {
		graph, children := NewGraph(proof), map[uint64]int{}
		for node := range proof.Size.Nodes() {
			parents := graph.Parents(node)
			if drg := parents[:fil.DRGParents]; node > 0 {
				assert.Equal(t, node-1, slices.Max(drg), "the last DRG parent is the node before")
			}
			for _, parent := range parents[fil.DRGParents:] {
				children[parent]++
			}
		}
		for node := range proof.Size.Nodes() {
			assert.Equal(t, fil.ExpanderParents, children[node], "the expander is a permutation")
		}
	}
}

func TestPoStPartitionsStandAlone(t *testing.T) {
	sectors := []Sector{{Number: 3}, {Number: 5}, {Number: 8}, {Number: 13}, {Number: 21}}
	for _, proof := range (fil.Circuit{Kind: fil.WindowPoSt, Size: fil.Size8MiB}).Versions() {
		whole := (&PoSt{Proof: proof, Sectors: sectors}).Inputs()
		require.Len(t, whole, 3)
		for k, part := range slices.Collect(slices.Chunk(sectors, 2)) {
			assert.Equal(t, whole[k:k+1], (&PoSt{Proof: proof, Sectors: part, FirstPartition: uint64(k)}).Inputs())
			moved := (&PoSt{Proof: proof, Sectors: part, FirstPartition: uint64(k + 1)}).Inputs()
			assert.Equal(t, proof.ChallengesBySlot(), !slices.Equal(whole[k], moved[0]))
		}
	}
}

func TestUpdateChallengesStayInTheirPartition(t *testing.T) {
	for _, size := range fil.SectorSizes() {
		update, shape := Update{Size: size}, size.Snap()
		for k := range shape.Partitions {
			for _, node := range update.Challenges(k) {
				require.EqualValues(t, k, node>>(size.NodeBits()-shape.PartitionBits()))
			}
		}
	}
}

func TestRandomnessIsNotMasked(t *testing.T) {
	randomness := make([]byte, 32)
	randomness[31] = 0xff
	_, err := Randomness(randomness)
	require.ErrorContains(t, err, "clear the top two bits")
	_, err = Randomness(randomness[1:])
	require.ErrorContains(t, err, "31 bytes")
}
