package vanilla

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/fil"
)

// A decoder reads fixed-width little-endian bincode. After its first error it
// returns zeros, so that a struct reads as a list of its fields.
type decoder struct {
	data []byte
	pos  int
	err  error
}

func (d *decoder) fail(offset int, err error) {
	if d.err == nil {
		d.err = fmt.Errorf("byte %d: %w", offset, err)
	}
}

// field calls read, and puts name in the path of any error that it causes.
func (d *decoder) field(name string, read func()) {
	if d.err == nil {
		read()
		d.err = within(name, d.err)
	}
}

// list reads a count of at most limit, then that many items.
func (d *decoder) list(limit int, readItem func(i int)) {
	for i, n := 0, d.count(limit); i < n && d.err == nil; i++ {
		readItem(i)
		d.err = atIndex(i, d.err)
	}
}

// fill copies the next bytes to dst.
func (d *decoder) fill(dst []byte) {
	if len(d.data)-d.pos < len(dst) {
		d.fail(len(d.data), errCutOff)
	}
	if d.err == nil {
		d.pos += copy(dst, d.data[d.pos:])
	}
}

func (d *decoder) u32() uint32 {
	var b [4]byte
	d.fill(b[:])
	return binary.LittleEndian.Uint32(b[:])
}

func (d *decoder) u64() uint64 {
	var b [8]byte
	d.fill(b[:])
	return binary.LittleEndian.Uint64(b[:])
}

// count reads a length or an index. Every limit is small, which bounds allocation.
func (d *decoder) count(limit int) int {
	n := d.u64()
	if n > uint64(limit) {
		d.fail(d.pos-8, fmt.Errorf("found %d where at most %d can be", n, limit))
		return 0
	}
	return int(n)
}

func (d *decoder) element() fr.Element {
	var b [fil.NodeBytes]byte
	d.fill(b[:])
	x, err := fil.Element(&b)
	if err != nil {
		d.fail(d.pos-len(b), err)
	}
	return x
}

func (d *decoder) elements(limit int) []fr.Element {
	elements := make([]fr.Element, d.count(limit))
	for i := range elements {
		elements[i] = d.element()
	}
	return elements
}

// finish returns the first error, or one for bytes left over.
func (d *decoder) finish() error {
	if extra := len(d.data) - d.pos; extra > 0 {
		d.fail(d.pos, fmt.Errorf("%d bytes follow the end of the proof", extra))
	}
	return d.err
}

func (d *decoder) merkleProof(p *MerkleProof) {
	upper := d.u32() // the enum's tag: Single, Sub or Top
	if upper > 2 {
		d.fail(d.pos-4, fmt.Errorf("unknown kind of Merkle proof %d", upper))
		return
	}
	if upper == 0 {
		p.Root, p.Leaf = d.element(), d.element()
	}
	for range upper + 1 {
		d.list(maxLevels, func(int) {
			p.Path = append(p.Path, Level{d.elements(maxArity - 1), d.count(maxArity - 1)})
		})
	}
	if upper > 0 {
		p.Root, p.Leaf = d.element(), d.element()
	}
}

func (d *decoder) column(c *Column) {
	d.u32() // the node's index, which the path's indices also give
	d.field("column.rows", func() { c.Labels = d.elements(maxLayers) })
	d.field("inclusion_proof", func() { d.merkleProof(&c.Proof) })
}

// columns reads exactly len(columns) of them.
func (d *decoder) columns(columns []Column) {
	n := 0
	d.list(len(columns), func(i int) { d.column(&columns[i]); n++ })
	d.err = cmp.Or(d.err, checkCount("columns", n, len(columns)))
}

func (d *decoder) labeling() labeling {
	return labeling{d.elements(fil.LabelParents), uint64(d.u32()), d.u64()}
}

func (d *decoder) sealChallenge(c *rawChallenge) {
	d.field("comm_d_proofs", func() { d.merkleProof(&c.Data) })
	d.field("comm_r_last_proof", func() { d.merkleProof(&c.Replica) })
	d.field("replica_column_proofs", func() {
		d.field("c_x", func() { d.column(&c.Column) })
		d.field("drg_parents", func() { d.columns(c.Parents[:fil.DRGParents]) })
		d.field("exp_parents", func() { d.columns(c.Parents[fil.DRGParents:]) })
	})
	d.field("labeling_proofs", func() {
		d.list(maxLayers, func(int) { c.labelings = append(c.labelings, d.labeling()) })
	})
	d.field("encoding_proof", func() { c.encoding = d.labeling() })
}

// sealTags returns how many 32-bit enum tags precede a C1 output's counts. In
// filecoin-proofs-api's form there are two, the registered proof and the tree's shape; a
// worker's request has its own tag before those. No count of partitions is also a count
// of challenges, so at most one offset fits.
func sealTags(data []byte) int {
	for _, tags := range []int{0, 2, 3} {
		partitions, challenges := countAt(data, 4*tags), countAt(data, 4*tags+8)
		fits := func(size fil.SectorSize) bool { return uint64(size.PoRep().Challenges) == challenges }
		if 0 < partitions && partitions <= maxSealPartitions && slices.ContainsFunc(fil.SectorSizes(), fits) {
			return tags
		}
	}
	return 0
}

// readC1Bincode reads a C1 output. After a tagged one, a prover id and a sector number may follow.
func readC1Bincode(data []byte) (*C1, error) {
	tags := sealTags(data)
	d, c1 := &decoder{data: data, pos: 4 * tags}, &C1{Seal: &Seal{}}
	if d.seal(c1.Seal); tags > 0 && d.pos < len(data) {
		d.field("prover_id", func() {
			var id [fil.NodeBytes]byte
			d.fill(id[:])
			d.err = cmp.Or(d.err, claimProver(&c1.MinerID, &id))
		})
		d.field("sector_id", func() { c1.SectorNumber = new(d.u64()) })
	}
	if err := cmp.Or(d.finish(), c1.checkCounts()); err != nil || tags == 0 {
		return c1, err
	}
	return c1, within("the tag registered_proof", c1.setProof(int64(binary.LittleEndian.Uint32(data[4*(tags-2):]))))
}

func (d *decoder) seal(s *Seal) {
	d.field("vanilla_proofs", func() {
		d.list(maxSealPartitions, func(int) {
			s.Partitions = append(s.Partitions, nil)
			d.list(maxSealChallenges, func(int) {
				var c rawChallenge
				if d.sealChallenge(&c); d.err == nil {
					d.err = s.add(&c)
				}
			})
		})
	})
	d.field("comm_r", func() { s.CommR = d.element() })
	d.field("comm_d", func() { s.CommD = d.element() })
	d.field("replica_id", func() { s.ReplicaID = d.element() })
	d.field("seed", func() { d.fill(s.Seed[:]) })
	d.field("ticket", func() { d.fill(s.Ticket[:]) })
}

// ReadPoStSector reads one sector's vanilla proof, and returns the circuit that its
// paths are for. With an error, the sector's number is still set if data has one.
func ReadPoStSector(data []byte) (PoStSector, fil.Circuit, error) {
	d, s := &decoder{data: data}, PoStSector{}
	d.field("sector_id", func() { s.Number = d.u64() })
	d.field("comm_r", func() { s.CommR = d.element() })
	d.field("sectors", func() {
		if n := d.u64(); n != 1 {
			d.fail(d.pos-8, fmt.Errorf("found %d where a PoSt vanilla proof has 1", n))
		}
	})
	d.field("inclusion_proofs", func() {
		d.list(maxSectorPaths, func(i int) {
			s.Paths = append(s.Paths, MerkleProof{})
			d.merkleProof(&s.Paths[i])
		})
	})
	d.field("comm_c", func() { s.CommC = d.element() })
	d.field("comm_r_last", func() { s.CommRLast = d.element() })
	if err := d.finish(); err != nil {
		return s, fil.Circuit{}, cmp.Or(notBincode(data), err)
	}
	circuit, err := s.circuit()
	return s, circuit, within("inclusion_proofs", err)
}

func (s *PoStSector) circuit() (fil.Circuit, error) {
	c := fil.Circuit{Kind: fil.WindowPoSt}
	if len(s.Paths) != c.SectorPaths() {
		c.Kind = fil.WinningPoSt
	}
	if len(s.Paths) != c.SectorPaths() {
		return c, fmt.Errorf("has %d paths, but a WindowPoSt has 10 and a WinningPoSt 66", len(s.Paths))
	}
	var err error
	if c.Size, err = sizeOf(&s.Paths[0]); err != nil {
		return c, err
	}
	tree := c.Size.TreeR()
	for i := range s.Paths {
		if err := s.Paths[i].checkShape(tree); err != nil {
			return c, atIndex(i, err)
		}
	}
	return c, nil
}

// ReadSnapProof reads the vanilla proof of one SnapDeals partition, and returns its
// sector size.
func ReadSnapProof(data []byte) (SnapProof, fil.SectorSize, error) {
	d, p := &decoder{data: data}, SnapProof{}
	d.field("comm_c", func() { p.CommC = d.element() })
	d.field("apex_leafs", func() { p.ApexLeaves = d.elements(maxApexLeaves) })
	d.field("challenge_proofs", func() {
		d.list(maxSnapChallenges, func(i int) {
			p.Challenges = append(p.Challenges, SnapChallenge{})
			c := &p.Challenges[i]
			d.field("proof_r_old", func() { d.merkleProof(&c.OldReplica) })
			d.field("proof_d_new", func() { d.merkleProof(&c.NewData) })
			d.field("proof_r_new", func() { d.merkleProof(&c.NewReplica) })
		})
	})
	if err := d.finish(); err != nil {
		return p, 0, cmp.Or(notBincode(data), err)
	}
	size, err := p.size()
	return p, size, err
}

func (p *SnapProof) size() (fil.SectorSize, error) {
	if len(p.Challenges) == 0 {
		return 0, errors.New("holds no challenge")
	}
	size, err := sizeOf(&p.Challenges[0].OldReplica)
	if err != nil {
		return 0, err
	}
	treeD, treeR := size.TreeD(), size.TreeR()
	for i := range p.Challenges {
		c := &p.Challenges[i]
		err := cmp.Or(
			within("proof_r_old", c.OldReplica.checkShape(treeR)),
			within("proof_d_new", c.NewData.checkShape(treeD)),
			within("proof_r_new", c.NewReplica.checkShape(treeR)),
		)
		if err != nil {
			return 0, within("challenge_proofs", atIndex(i, err))
		}
	}
	return size, cmp.Or(
		checkCount("apex leaves", len(p.ApexLeaves), size.Snap().ApexLeaves),
		checkCount("challenges", len(p.Challenges), size.Snap().Challenges),
	)
}
