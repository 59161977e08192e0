package r1cs

import (
	"encoding/binary"
	"hash"
	"unsafe"

	sha256 "github.com/minio/sha256-simd" // see Digest
)

// Fingerprint hashes the system as it is stored, which takes milliseconds where Digest
// takes seconds. Systems with equal fingerprints have equal digests. The reverse need not
// hold: a system that is cut into other blocks has another fingerprint.
func (s *System) Fingerprint() [sha256.Size]byte {
	h := sha256.New()
	hashArray(h, []int{s.Rows, s.Inputs, s.Aux, s.WideAux, len(s.Blocks), len(s.Instances)})
	hashArray(h, s.Coefficients)
	for i := range s.Blocks {
		block := &s.Blocks[i]
		hashArray(h, block.WideAux)
		for _, matrix := range block.Matrices {
			hashArray(h, matrix.RowStart)
			hashArray(h, matrix.Terms)
		}
	}
	for _, in := range s.Instances {
		hashArray(h, []int{in.Block, in.FirstRow, in.FirstInput, in.FirstAux, in.FirstWide})
		hashArray(h, in.Imports)
	}
	return [sha256.Size]byte(h.Sum(nil))
}

// hashArray writes the length and the raw bytes of values that hold no pointers or
// padding.
func hashArray[T any](h hash.Hash, values []T) {
	var zero T
	h.Write(binary.LittleEndian.AppendUint64(nil, uint64(len(values))))
	h.Write(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(zero))))
}
