package synth

import (
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/r1cs"
)

const (
	shaBlockBits = 512
	shaStateBits = 256
)

// The constants of FIPS 180-4.
var (
	shaInitial = [8]uint32{0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19}
	shaKeys    = [64]uint32{
		0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
		0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
		0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
		0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
		0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
		0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
		0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
		0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
	}
)

// SHA256 returns the hash of a whole number of bytes. In the message and in the
// hash, each byte has its highest bit first. It costs up to about 26,000 constraints
// for each 64 bytes of the padded message.
func (b *Builder) SHA256(message []Bit) (hash [256]Bit) {
	if len(message)%8 != 0 {
		failf("SHA256 takes whole bytes, not %d bits", len(message))
	}
	b.Begin("sha256")
	defer b.End()
	for i := range hash {
		hash[i] = ConstantBit(shaInitial[i/32]>>(31-i%32)&1 == 1)
	}
	whole := len(message) - len(message)%shaBlockBits
	b.compress(&hash, message[:whole])

	var buffer [2 * shaBlockBits]Bit
	rest := copy(buffer[:], message[whole:])
	buffer[rest] = ConstantBit(true)
	tail := buffer[:(rest+64)/shaBlockBits*shaBlockBits+shaBlockBits]
	for i := range 64 {
		tail[len(tail)-1-i] = ConstantBit(uint64(len(message))>>i&1 == 1)
	}
	b.compress(&hash, tail)
	return hash
}

// SHA256Nums hashes numbers as Filecoin's data tree does: each is written as 32
// little-endian bytes, and the hash is read likewise, without its two highest bits.
func (b *Builder) SHA256Nums(in ...Num) Num {
	message := make([]Bit, 0, shaBlockBits)
	for _, x := range in {
		encoded := b.ToBytes(x)
		message = append(message, encoded[:]...)
	}
	return b.PackHash(b.SHA256(message))
}

// ToBytes is [Builder.ToBits] in the order that [Builder.SHA256] takes: the 32
// little-endian bytes of x, each with its highest bit first.
func (b *Builder) ToBytes(x Num) (bytes [256]Bit) {
	for i, bit := range b.ToBits(x) {
		bytes[i^7] = bit
	}
	return bytes
}

// PackHash reads a result of [Builder.SHA256] as a little-endian number, without
// its two highest bits.
func (b *Builder) PackHash(hash [256]Bit) Num {
	var bits [fr.Bits - 1]Bit
	for i := range bits {
		bits[i] = hash[i^7]
	}
	return b.Pack(bits[:])
}

// compress applies the compression function for each block of a message.
func (b *Builder) compress(state *[shaStateBits]Bit, message []Bit) {
	if b.rec == nil {
		b.fillCompressions(state, message)
		return
	}
	for ; len(message) > 0; message = message[shaBlockBits:] {
		b.recordCompression(state, message[:shaBlockBits])
	}
}

// A compressionShape is what a compression's constraints depend on: which bits of its
// state and block are constants, which are negated, and which share a variable.
type compressionShape [shaStateBits + shaBlockBits]struct {
	flags    uint8
	firstUse uint16 // the first position with the same variable
}

// A compression is the block that serves every compression of one shape.
type compression struct {
	block   int
	imports []uint16          // positions in the state and message block
	state   [shaStateBits]Bit // the result, counted from the block's first variable
}

// recordCompression makes a compression a block of its own. A circuit's thousands of
// compressions have about a dozen shapes, and each shape is synthesized only once.
func (b *Builder) recordCompression(state *[shaStateBits]Bit, block []Bit) {
	var in [len(compressionShape{})]Bit
	copy(in[:], state[:])
	copy(in[len(state):], block)
	var shape compressionShape
	firstUse := make(map[r1cs.Ref]uint16, len(in))
	for i, bit := range in {
		shape[i].flags = uint8(bit.shape())
		if bit.isConstant() {
			continue
		}
		b.rec.mustBeAllocated(bit)
		if _, ok := firstUse[bit.ref]; !ok {
			firstUse[bit.ref] = uint16(i)
		}
		shape[i].firstUse = firstUse[bit.ref]
	}

	b.rec.cut()
	start := b.rec.at
	if known := b.rec.compressions[shape]; known != nil {
		imports := make([]r1cs.Ref, len(known.imports))
		for i, position := range known.imports {
			imports[i] = in[position].ref
		}
		b.rec.place(known.block, imports)
		*state = shiftBits(known.state, start.Aux)
		return
	}
	b.compressBits(state, block)
	b.rec.cut()
	if b.rec.at == start {
		return // all constants
	}
	placed := b.rec.placed[len(b.rec.placed)-1]
	known := &compression{block: placed.block, state: shiftBits(*state, -start.Aux)}
	for _, ref := range placed.imports {
		known.imports = append(known.imports, firstUse[ref])
	}
	b.rec.compressions[shape] = known
}

func shiftBits(bits [shaStateBits]Bit, by int) [shaStateBits]Bit {
	for i := range bits {
		if !bits[i].isConstant() {
			bits[i].ref += r1cs.Ref(by)
		}
	}
	return bits
}
