package gpu

// tuning holds the sizes that trade memory for speed. Tests shrink them, to take
// small circuits down the paths of large ones.
type tuning struct {
	// smallLogSize is the largest domain that runs in the small workspace.
	smallLogSize int
	// reserve is kept from a large key's points, for small circuits, the tables of
	// other large ones, and the making of development keys.
	reserve int
	// largeWitness is the size from which two witness slots are all that pay.
	largeWitness int
	// chunkBytes are the sizes to try for a streamed chunk of an MSM's points, best
	// first; subsetChunkBytes is that of points that are only summed.
	chunkBytes       []int
	subsetChunkBytes int
	// tupleSizes are those to try for a key's sign tables, best first. A key of fewer
	// than leastTabledBits bits gets none: the host's halving would cost what they save.
	tupleSizes      []int
	leastTabledBits int
	// loadBytes is how much of a key each of loadWorkers reads at a time.
	loadBytes, loadWorkers int
	// tableBits is the window of the table from which keys are made.
	tableBits int
	// deriveWindow is the number of points that enter or leave a derivation at a time.
	deriveWindow int
}

var defaultTuning = tuning{
	smallLogSize:     20,
	reserve:          1 << 30,
	largeWitness:     256 << 20,
	chunkBytes:       []int{96 << 23, 96 << 22},
	subsetChunkBytes: 96 << 21,
	tupleSizes:       []int{4, 3},
	leastTabledBits:  1 << 22,
	loadBytes:        96 << 16,
	loadWorkers:      14,
	tableBits:        15,
	deriveWindow:     1 << 21,
}
