package keys

import (
	"hash"
	"hash/crc32"
	"sync"
)

func newChecksum() hash.Hash32 { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) }

// A scatteredChecksum is newChecksum for the parts of a file that arrive in any order, so that the file
// need not be read back. A CRC is the sum of its parts' CRCs, each times x to the number of bits after it.
type scatteredChecksum struct {
	end int64
	mu  sync.Mutex
	sum uint32
}

func (c *scatteredChecksum) add(part []byte, offset int64) {
	const xToThe8 = 1 << (31 - 8)
	term := crc32.Checksum(part, crc32.MakeTable(crc32.Castagnoli))
	for after, power := c.end-offset-int64(len(part)), uint32(xToThe8); after > 0; after, power = after/2, crcProduct(power, power) {
		if after%2 == 1 {
			term = crcProduct(term, power)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sum ^= term
}

// crcProduct multiplies modulo Castagnoli's polynomial. The top bit is the constant term.
func crcProduct(a, b uint32) (product uint32) {
	for ; a != 0; a, b = a<<1, (b>>1)^(b&1)*crc32.Castagnoli {
		product ^= (a >> 31) * b
	}
	return product
}
