package snarkpack

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"

	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/infile"
)

// Open reads the part of an SRS file that MaxProofs can need, at most 9 MiB. Points are
// decoded when they are first needed. An error wraps snark.ErrBadKey, unless it is the host's.
func Open(path string) (*SRS, error) {
	file, size, err := infile.OpenRegular(path)
	if err != nil {
		return nil, snark.BlameKey(path, err)
	}
	defer file.Close()
	vectors, powers, err := readVectors(file, size)
	if err != nil {
		return nil, (&SRS{name: path}).damaged(err)
	}
	// bellperson wants 2n powers in all four vectors.
	return newSRS(path, Padded(powers+1)/4, vectors)
}

// fileVectors is the source that holds the start of each vector of a file.
type fileVectors [4][]byte

// readVectors also returns the least number of points that it read of a vector.
func readVectors(file io.ReaderAt, size int64) (vectors *fileVectors, powers int, err error) {
	vectors, powers = new(fileVectors), 2*MaxProofs
	var offset int64
	for i, pointBytes := range [...]int64{g1Bytes, g1Bytes, g2Bytes, g2Bytes} {
		var head [countBytes]byte
		if _, err := file.ReadAt(head[:], offset); err != nil && !errors.Is(err, io.EOF) {
			return nil, 0, err
		}
		count, start := int64(binary.BigEndian.Uint32(head[:])), offset+countBytes
		if offset = start + count*pointBytes; offset > size {
			return nil, 0, fmt.Errorf("it is cut off, or no SRS: it has %d bytes, and vector %d of 4 ends at %d", size, i+1, offset)
		}
		if powers = int(min(int64(powers), count)); powers < 4 {
			return nil, 0, fmt.Errorf("vector %d of 4 has %d points, and the smallest aggregate needs 4", i+1, count)
		}
		vectors[i] = make([]byte, int64(powers)*pointBytes)
		if _, err := file.ReadAt(vectors[i], start); err != nil {
			return nil, 0, err
		}
	}
	return vectors, powers, nil
}

func (f *fileVectors) readG1(secret, first int, dst []g1) error {
	return decompress(dst, f[secret], first, g1Bytes)
}

func (f *fileVectors) readG2(secret, first int, dst []g2) error {
	return decompress(dst, f[2+secret], first, g2Bytes)
}

// decompress does not check the subgroup, which would cost more than the rest. A point
// outside it can only spoil an aggregate, and each is verified with the head alone.
func decompress[T comparable](dst []T, vector []byte, first, pointBytes int) error {
	for i := range dst {
		src := bytes.NewReader(vector[(first+i)*pointBytes:][:pointBytes])
		var infinity T
		if err := bls12381.NewDecoder(src, bls12381.NoSubgroupChecks()).Decode(&dst[i]); err != nil || dst[i] == infinity {
			return fmt.Errorf("power %d of a vector is not a finite, compressed point", first+i)
		}
	}
	return nil
}
