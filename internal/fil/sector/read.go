package sector

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/sys/infile"
)

const (
	arity      = 8
	groupBytes = arity * fil.NodeBytes
	// maxSegment bounds what one challenge reads, in nodes. It is that of rows_to_discard = 4,
	// where the reference's default is 2.
	maxSegment = 1 << 15
)

// contents holds the parts of a sector's files that its challenges need.
type contents struct {
	aux      [2 * fil.NodeBytes]byte // comm_c, then comm_r_last
	trees    []treeFile
	openings []opening // one for each challenge
}

// A treeFile holds the upper rows of the tree over an equal share of the replica, widest first.
// Each node of the widest row is the root of a segment of the replica, which is hashed again.
type treeFile struct {
	path    string
	segment uint64 // in nodes
	root    [fil.NodeBytes]byte
}

// An opening is what was read for one challenge.
type opening struct {
	node    uint64
	tree    int
	segment []byte
	groups  []byte // from each row below the tree file's root, the siblings that the path passes
}

// TreeFiles returns the names of tree R's files in a cache folder, from left to right.
func TreeFiles(size fil.SectorSize) []string {
	tree, count := size.TreeR(), 1
	for _, n := range tree.Arities[len(tree.Arities)-tree.Upper:] {
		count *= n
	}
	if count == 1 {
		return []string{"sc-02-data-tree-r-last.dat"}
	}
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("sc-02-data-tree-r-last-%d.dat", i)
	}
	return names
}

// read has one file open at a time. Only a short read makes it look at the replica's size,
// so a sector is proved whenever it can be.
func (t *turn) read(req *Request) (*contents, error) {
	names := TreeFiles(req.Size)
	c := &contents{trees: make([]treeFile, len(names))}
	leaves := req.Size.Nodes() / uint64(len(names))
	for _, node := range req.Challenges {
		c.openings = append(c.openings, opening{node: node, tree: int(node / leaves)})
	}
	err := t.readFile(t.cache, filepath.Join(req.Cache, "p_aux"), func(int64) ([]extent, error) { return []extent{{0, c.aux[:]}}, nil })
	for i := 0; err == nil && i < len(names); i++ {
		c.trees[i].path = filepath.Join(req.Cache, names[i])
		err = t.readFile(t.cache, c.trees[i].path, func(size int64) ([]extent, error) { return c.planTree(i, leaves, uint64(size)) })
	}
	if err != nil {
		return nil, err
	}
	return c, t.readFile(t.sealed, req.Sealed, func(int64) (extents []extent, _ error) {
		for i := range c.openings {
			o := &c.openings[i]
			segment := c.trees[o.tree].segment
			o.segment = make([]byte, segment*fil.NodeBytes)
			extents = append(extents, extent{(o.node - o.node%segment) * fil.NodeBytes, o.segment})
		}
		return extents, nil
	})
}

// planTree tells from a tree file's size how many rows were discarded, and returns what to read of it.
func (c *contents) planTree(index int, leaves, size uint64) ([]extent, error) {
	tree := &c.trees[index]
	rowsBytes := func(widest uint64) uint64 { return (arity*widest - 1) / (arity - 1) * fil.NodeBytes }
	for tree.segment = arity; rowsBytes(leaves/tree.segment) != size; tree.segment *= arity {
		if tree.segment == min(leaves, maxSegment) {
			return nil, fmt.Errorf("%s has %d bytes, which fits no rows_to_discard up to 4: it is cut off, or for another sector size", tree.path, size)
		}
	}
	var extents []extent
	for i := range c.openings {
		o := &c.openings[i]
		if o.tree != index {
			continue
		}
		var offsets []uint64
		at, row := o.node%leaves/tree.segment, uint64(0)
		for width := leaves / tree.segment; width > 1; at, row, width = at/arity, row+width, width/arity {
			offsets = append(offsets, (row+at-at%arity)*fil.NodeBytes)
		}
		o.groups = make([]byte, len(offsets)*groupBytes)
		for k, offset := range offsets {
			extents = append(extents, extent{offset, o.groups[k*groupBytes:][:groupBytes]})
		}
	}
	return append(extents, extent{size - fil.NodeBytes, tree.root[:]}), nil
}

type file interface {
	io.ReaderAt
	io.Closer
}

func openFile(path string) (file, int64, error) { return infile.OpenRegular(path) }

// An extent is a part of a file, and where to put it.
type extent struct {
	offset uint64
	into   []byte
}

// readFile fills the extents that plan returns for the file's size.
func (t *turn) readFile(folder, path string, plan func(size int64) ([]extent, error)) error {
	var f file
	var size int64
	if err := t.wait(folder, path, 1, func() (err error) { f, size, err = t.open(path); return err }); err != nil {
		return err
	}
	defer func() { go f.Close() }() // which can hang too
	fill := func(e extent) error {
		n, err := f.ReadAt(e.into, int64(e.offset))
		switch {
		case n == len(e.into):
			return nil
		case errors.Is(err, io.EOF):
			return fmt.Errorf("%s has only %d bytes: it is cut off, or for another sector size", path, size)
		}
		return err
	}
	extents, err := plan(size)
	for batch := range slices.Chunk(extents, t.reads) {
		if err != nil {
			break
		}
		err = t.wait(folder, path, len(batch), func() error {
			var others errgroup.Group
			for _, e := range batch[1:] {
				others.Go(func() error { return fill(e) })
			}
			return cmp.Or(fill(batch[0]), others.Wait())
		})
	}
	return err
}
