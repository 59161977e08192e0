package sector

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// opened is a sector's vanilla proof, and how its files are laid out.
type opened struct {
	vanilla.PoStSector
	trees []treeFile
}

// readAndHash checks from comm_r downwards. So what a part is compared with is known to be
// right, and an error names the file that is not.
func (t *turn) readAndHash(req *Request) (*opened, error) {
	c, err := t.read(req)
	if err != nil {
		return nil, err
	}
	// More hashing than there are cores would delay other sectors' reads, and use up their time.
	if err := t.cores.Acquire(t.ctx, 1); err != nil {
		return nil, err
	}
	defer t.cores.Release(1)
	aux, ok := elements(c.aux[:])
	if !ok || vanilla.CommR(aux[0], aux[1]) != req.CommR {
		return nil, fmt.Errorf("%s does not hash to the sector's comm_r, %s: it is damaged, or is another sector's, or is from before a SnapDeals update",
			filepath.Join(req.Cache, "p_aux"), fil.Sealed().CID(req.CommR))
	}
	result := &opened{trees: c.trees, PoStSector: vanilla.PoStSector{
		Number: req.Number, CommR: req.CommR, CommC: aux[0], CommRLast: aux[1], Paths: make([]vanilla.MerkleProof, len(c.openings)),
	}}
	rows, ok := c.upperRows(req.Size.TreeR())
	if !ok || rows[len(rows)-1][0] != result.CommRLast {
		return nil, fmt.Errorf("the last 32 bytes of %s do not lead to the comm_r_last in p_aux: a tree file is damaged, or is another sector's",
			filepath.Join(req.Cache, "sc-02-data-tree-r-last*.dat"))
	}
	damage := make([]error, len(c.openings))
	chunk := 1
	if t.reads == 1 { // so there are sectors enough to fill the cores
		chunk = len(c.openings)
	}
	err = parallel.Chunks(t.ctx, len(c.openings), chunk, func(first, end int) error {
		for i := first; i < end; i++ {
			o := &c.openings[i]
			result.Paths[i], damage[i] = o.prove(req.Sealed, &c.trees[o.tree], rows)
		}
		return nil
	})
	return result, cmp.Or(err, cmp.Or(damage...))
}

// upperRows returns the row of the tree files' roots, and those above it.
func (c *contents) upperRows(shape fil.Tree) (rows [][]fr.Element, ok bool) {
	var roots []byte
	for i := range c.trees {
		roots = append(roots, c.trees[i].root[:]...)
	}
	row, ok := elements(roots)
	for _, n := range shape.Arities[len(shape.Arities)-shape.Upper:] {
		rows, row = append(rows, row), parents(row, n)
	}
	return append(rows, row), ok
}

// prove returns the path of a challenge, given upperRows.
func (o *opening) prove(sealed string, tree *treeFile, upper [][]fr.Element) (vanilla.MerkleProof, error) {
	row, sealedOK := elements(o.segment)
	cached, treeOK := elements(o.groups)
	proof := vanilla.MerkleProof{Root: upper[len(upper)-1][0], Leaf: row[o.node%tree.segment]}
	at := o.node
	// climb takes the next level from an aligned part of its row.
	climb := func(row []fr.Element, n uint64) {
		first, index := at%uint64(len(row))/n*n, int(at%n)
		siblings := slices.Delete(slices.Clone(row[first:first+n]), index, index+1)
		proof.Path, at = append(proof.Path, vanilla.Level{Siblings: siblings, Index: index}), at/n
	}
	for ; len(row) > arity; row = parents(row, arity) {
		climb(row, arity)
	}
	// The segment's top and the cached groups are all known, so they are hashed together.
	groups := slices.Concat(row, cached)
	var wanted []fr.Element
	for k := 0; k < len(groups); k += arity {
		if k > 0 {
			wanted = append(wanted, groups[k+int(at%arity)])
		}
		climb(groups[k:k+arity], arity)
	}
	wanted = append(wanted, upper[0][o.tree])
	for k, row := range upper[:len(upper)-1] {
		climb(row, uint64(len(row)/len(upper[k+1])))
	}
	switch hashes := parents(groups, arity); {
	case !treeOK || !slices.Equal(hashes[1:], wanted[1:]):
		return proof, fmt.Errorf("%s is damaged on the path of node %d: restore it, or build it again from the sealed file", tree.path, o.node)
	case !sealedOK || hashes[0] != wanted[0]:
		first := (o.node - o.node%tree.segment) * fil.NodeBytes
		return proof, fmt.Errorf("%s is damaged in the %d bytes from %d, or is another sector's: restore it, or seal the sector again", sealed, len(o.segment), first)
	}
	return proof, nil
}

// elements decodes nodes, and reports whether all are field elements.
func elements(data []byte) (nodes []fr.Element, ok bool) {
	nodes, ok = make([]fr.Element, len(data)/fil.NodeBytes), true
	for i := range nodes {
		var err error
		nodes[i], err = fil.Element((*[fil.NodeBytes]byte)(data[i*fil.NodeBytes:]))
		ok = ok && err == nil
	}
	return nodes, ok
}

func parents(row []fr.Element, arity int) []fr.Element {
	above := make([]fr.Element, len(row)/arity)
	vanilla.Poseidon.HashAll(above, row)
	return above
}
