package circuits

import (
	"math/bits"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
	"github.com/kilnzk/kiln/internal/r1cs/poseidon"
	"github.com/kilnzk/kiln/synth"
)

// Snap defines a partition of a SnapDeals proof: each challenged node of the new
// replica is that of the old one plus ρ times the new data. The challenges are
// derived inside the circuit, so the paths' own indexes play no part.
func Snap(size fil.SectorSize, p *vanilla.SnapPartition) synth.Definition {
	return func(b *synth.Builder) {
		u := update{shape: size.Snap()}
		requireCount(b, "challenges", len(p.Challenges), u.shape.Challenges)
		requireCount(b, "apex leaves", len(p.ApexLeaves), u.shape.ApexLeaves)
		dataPath := p.Challenges[0].NewData.Path
		requireCount(b, "levels in tree D", len(dataPath), size.NodeBits())
		lowBits := size.NodeBits() - u.shape.PartitionBits()

		selector := public(b, fr.NewElement(u.shape.Selector(p.Index)))
		chosen := b.Decompose(selector, u.shape.PartitionBits()+len(u.shape.Hs))
		u.partition, u.hChoice = chosen[:u.shape.PartitionBits()], chosen[u.shape.PartitionBits():]
		partition := b.Pack(u.partition)
		commROld, commDNew, commRNew := public(b, p.CommROld), public(b, p.CommDNew), public(b, p.CommRNew)
		u.phi = b.PoseidonTagged(poseidon.RandomnessTag, commDNew, commROld)

		commC := b.Num(p.CommC)
		u.rootOld, u.rootNew = b.Num(p.Challenges[0].OldReplica.Root), b.Num(p.Challenges[0].NewReplica.Root)
		u.apexLeaves = private(b, p.ApexLeaves)
		aboveApex := newSiblings(b, dataPath[lowBits:])

		b.Begin("comm_r_old")
		b.AssertEqual(b.Poseidon(commC, u.rootOld), commROld)
		b.End()
		b.Begin("comm_r_new")
		b.AssertEqual(b.Poseidon(commC, u.rootNew), commRNew)
		b.End()
		aboveApex.assertRoot(b, "comm_d_new", synth.SHA256Tree, apexRoot(b, u.apexLeaves), u.partition, commDNew)

		challenges := deriveChallenges(b, commRNew, partition, u.shape.Challenges, lowBits)
		b.Repeat("challenge", len(challenges), func(b *synth.Builder, i int) {
			low := b.PassBits(func(i int) []synth.Bit { return challenges[i] })
			u.challenge(b, low, &p.Challenges[i])
		})
	}
}

// An update holds the variables that all challenges share.
type update struct {
	shape                 fil.SnapShape
	partition             []synth.Bit // the highest bits of every challenged node
	hChoice               []synth.Bit // one-hot, among shape.Hs
	phi, rootOld, rootNew synth.Num
	apexLeaves            []synth.Num
}

func apexRoot(b *synth.Builder, row []synth.Num) synth.Num {
	for len(row) > 1 {
		children := row
		row = b.Map("apex", len(children)/2, func(b *synth.Builder, _ int) synth.Num {
			left := b.PassNum(func(i int) synth.Num { return children[2*i] })
			right := b.PassNum(func(i int) synth.Num { return children[2*i+1] })
			return b.SHA256Nums(left, right)
		})
	}
	return row[0]
}

// deriveChallenges returns the bits of n nodes, without those of the partition. It
// cuts them from hashes of comm_r_new and a counter that runs across partitions.
func deriveChallenges(b *synth.Builder, commRNew, partition synth.Num, n, bitsEach int) [][]synth.Bit {
	b.Begin("challenge bits")
	defer b.End()
	perDigest := (fr.Bits - 1) / bitsEach
	digests := uint64((n + perDigest - 1) / perDigest)
	var challenges [][]synth.Bit
	for j := range digests {
		counter := b.Linear(synth.Sum{partition.Times(fr.NewElement(digests)), synth.Constant(fr.NewElement(j))})
		digest := b.Decompose(b.PoseidonTagged(poseidon.RandomnessTag, commRNew, counter), fr.Bits)
		challenges = slices.AppendSeq(challenges, slices.Chunk(digest[:perDigest*bitsEach], bitsEach))
	}
	return challenges[:n]
}

func (u *update) challenge(b *synth.Builder, low []synth.Bit, c *vanilla.SnapChallenge) {
	node := slices.Concat(low, u.partition)
	rho := b.PoseidonTagged(poseidon.RandomnessTag, u.phi, u.highBits(b, node))
	oldLeaf, data := b.Num(c.OldReplica.Leaf), b.Num(c.NewData.Leaf)
	newLeaf := b.Add(oldLeaf, b.Mul(data, rho))
	newSiblings(b, c.OldReplica.Path).assertRoot(b, "old replica", synth.PoseidonTree, oldLeaf, node, u.rootOld)
	newSiblings(b, c.NewReplica.Path).assertRoot(b, "new replica", synth.PoseidonTree, newLeaf, node, u.rootNew)

	requireCount(b, "levels in tree D", len(c.NewData.Path), len(node))
	belowApex := len(low) - u.shape.ApexBits()
	apexLeaf := b.Lookup(low[belowApex:], u.apexLeaves)
	newSiblings(b, c.NewData.Path[:belowApex]).assertRoot(b, "data", synth.SHA256Tree, data, low[:belowApex], apexLeaf)
}

// highBits returns the number in the highest h bits of a node, for the chosen h.
func (u *update) highBits(b *synth.Builder, node []synth.Bit) synth.Num {
	sum := make(synth.Sum, 0, len(u.shape.Hs))
	for i, h := range u.shape.Hs {
		high := b.Pack(node[len(node)-h:])
		var value fr.Element
		if u.hChoice[i].Value() {
			value = b.Value(high)
		}
		ifChosen := b.Num(value).Term()
		b.Enforce(synth.Sum{high.Term()}, synth.Sum{u.hChoice[i].Term()}, synth.Sum{ifChosen})
		sum = append(sum, ifChosen)
	}
	return b.Linear(sum)
}

// siblings are those of a Merkle path, by level. Unlike the other circuits, this
// one allocates them all before it hashes the first level.
type siblings [][]synth.Num

func newSiblings(b *synth.Builder, path []vanilla.Level) siblings {
	levels := make(siblings, len(path))
	for i, level := range path {
		levels[i] = private(b, level.Siblings)
	}
	return levels
}

// assertRoot proves that node, at the given index, is in the tree under root.
func (s siblings) assertRoot(b *synth.Builder, name string, hash synth.TreeHash, node synth.Num, index []synth.Bit, root synth.Num) {
	b.Begin(name)
	defer b.End()
	for _, level := range s {
		n := bits.Len(uint(len(level)))
		node, index = b.MerkleParent(hash, node, index[:n], level), index[n:]
	}
	b.AssertEqual(node, root)
}
