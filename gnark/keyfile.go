package gnark

import (
	"encoding/binary"
	"fmt"
	"os"

	"github.com/consensys/gnark-crypto/ecc"
	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bn254"
)

// A keyWalk follows the lengths in a key's file, and skips what they count. gnark's readers allocate for
// a length before they read, and a damaged one would end the process for want of memory.
type keyWalk struct {
	file     *os.File
	at, size int64
	// g1 and g2 are the sizes of uncompressed points. A point is half that if its first byte has one of
	// compressedBits.
	g1, g2         int64
	compressedBits byte
	err            error // the first
}

// checkLengths reads a few bytes for each vector. It passes a pipe, which can be read only once.
func checkLengths(file *os.File, curve ecc.ID, walk func(*keyWalk)) error {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	w := &keyWalk{file: file, size: info.Size(), g1: bls12381.SizeOfG1AffineUncompressed, g2: bls12381.SizeOfG2AffineUncompressed, compressedBits: 0x80}
	if curve == ecc.BN254 {
		w.g1, w.g2, w.compressedBits = bn254.SizeOfG1AffineUncompressed, bn254.SizeOfG2AffineUncompressed, 0xc0
	}
	walk(w)
	return w.err
}

// domainBytes counts a domain's size, five scalars and a flag.
const domainBytes = 8 + 5*scalarBytes + 1

func (w *keyWalk) provingKey() {
	w.skip(1, domainBytes)
	w.points(w.g1, w.g1, w.g1)
	w.vectors(w.g1, w.g1, w.g1, w.g1)
	w.points(w.g2, w.g2)
	w.vectors(w.g2)
	w.infinities()
	for left := w.count(); left > 0 && w.err == nil; left-- {
		w.vectors(w.g1, w.g1)
	}
}

func (w *keyWalk) dump() {
	w.skip(1, 8+domainBytes)
	w.points(w.g1, w.g1, w.g1, w.g2, w.g2)
	w.infinities()
	left := w.count()
	w.dumpedVectors(w.g1, w.g1, w.g1, w.g1, w.g2)
	for ; left > 0 && w.err == nil; left-- {
		w.dumpedVectors(w.g1, w.g1)
	}
}

// verifyingKey leaves out the commitments' keys, which gnark reads one by one.
func (w *keyWalk) verifyingKey() {
	w.points(w.g1, w.g1, w.g2, w.g2, w.g1, w.g2)
	w.vectors(w.g1)
	for left := w.count(); left > 0 && w.err == nil; left-- {
		w.skip(w.count(), 8)
	}
}

// infinities skips the number of wires, two counts, and two flags for each wire.
func (w *keyWalk) infinities() {
	w.skip(binary.BigEndian.Uint64(w.take(3*8)), 2)
}

func (w *keyWalk) points(sizes ...int64) {
	for _, size := range sizes {
		w.skip(1, w.nextPointBytes(size))
	}
}

// vectors takes each to be all compressed or all not. If the form of an inner point is damaged, gnark
// fails on those after it. If that of the last is, it would take a length from the wrong place.
func (w *keyWalk) vectors(sizes ...int64) {
	for _, size := range sizes {
		if count := w.count(); count > 0 {
			first := w.nextPointBytes(size)
			if w.skip(count-1, first); w.nextPointBytes(size) != first {
				w.fail()
			}
			w.skip(1, first)
		}
	}
}

func (w *keyWalk) dumpedVectors(sizes ...int64) {
	for _, size := range sizes {
		w.skip(binary.LittleEndian.Uint64(w.take(8)), size)
	}
}

func (w *keyWalk) nextPointBytes(uncompressed int64) int64 {
	defer func(at int64) { w.at = at }(w.at)
	if w.take(1)[0]&w.compressedBits != 0 {
		return uncompressed / 2
	}
	return uncompressed
}

func (w *keyWalk) count() uint64 { return uint64(binary.BigEndian.Uint32(w.take(4))) }

// take returns zeros after an error.
func (w *keyWalk) take(size int64) []byte {
	bytes := make([]byte, size)
	if w.skip(1, size); w.err == nil {
		_, w.err = w.file.ReadAt(bytes, w.at-size)
	}
	return bytes
}

func (w *keyWalk) skip(count uint64, size int64) {
	if count > uint64((w.size-w.at)/size) {
		w.fail()
	} else {
		w.at += int64(count) * size
	}
}

func (w *keyWalk) fail() {
	if w.err == nil {
		w.err = fmt.Errorf("its lengths do not fit the file at byte %d of %d; it is cut short, damaged, another curve's or no such key, so check the path or copy it again", w.at, w.size)
	}
}
