package synth

import (
	"crypto/sha256"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/require"
)

func bytesOf(bits []Bit) []byte {
	bytes := make([]byte, len(bits)/8)
	for i, bit := range bits {
		bytes[i/8] |= byte(bit.value() << (7 - i%8))
	}
	return bytes
}

func TestSHA256AroundThePadding(t *testing.T) {
	for _, length := range []int{0, 1, 55, 56, 64, 119} {
		var message, hash []byte
		mustSatisfy(t, func(b *Builder) {
			rng, bits := seeded(4), make([]Bit, 8*length)
			for i := range bits {
				bits[i] = b.Bit(rng.IntN(2) == 1)
			}
			result := b.SHA256(bits)
			message, hash = bytesOf(bits), bytesOf(result[:])
		})
		require.Equal(t, sha256.Sum256(message), [32]byte(hash), "%d bytes", length)
	}
}

// mixedMessage returns two blocks in which runs of constants, variables, negated
// variables and copies of earlier bits alternate.
func mixedMessage(b *Builder, seed uint64) []Bit {
	rng := seeded(seed)
	var bits []Bit
	for len(bits) < 2*shaBlockBits {
		form := rng.IntN(bitForms + 1)
		for range 1 << rng.IntN(9) {
			if form == bitForms && len(bits) > 0 {
				bits = append(bits, bits[rng.IntN(len(bits))])
			} else {
				bits = append(bits, bitOfForm(b, form%bitForms, rng.IntN(2) == 1))
			}
		}
	}
	return bits[:2*shaBlockBits]
}

func TestWordsAndBlocksEqualGates(t *testing.T) {
	for seed := range uint64(6) {
		define := func(compress func(b *Builder, state *[shaStateBits]Bit, block []Bit)) Definition {
			return func(b *Builder) {
				// The second hash has the first one's shapes, on other variables.
				for range 2 {
					message := mixedMessage(b, seed)
					var state [shaStateBits]Bit
					if seed%2 == 1 {
						state = [shaStateBits]Bit(mixedMessage(b, seed+100))
					}
					for block := range slices.Chunk(message, shaBlockBits) {
						compress(b, &state, block)
					}
					b.PackInputs(state[:])
				}
			}
		}
		c, fast := mustSatisfy(t, define((*Builder).compress))
		gates := define((*Builder).compressBits)
		require.Equal(t, raw(mustAssign(t, c, gates, 1)).Buffer, raw(fast).Buffer, "seed %d", seed)
		if seed < 2 {
			require.Equal(t, mustDigest(t, mustCompile(t, gates)), mustDigest(t, c), "seed %d", seed)
		}
	}
}

func TestSHA256Nums(t *testing.T) {
	rng := seeded(5)
	left, right := randomElement(rng), randomElement(rng)
	_, w := mustSatisfy(t, func(b *Builder) { b.Inputize(b.SHA256Nums(b.Num(left), b.Num(right))) })

	var message [2][fr.Bytes]byte
	fr.LittleEndian.PutElement(&message[0], left)
	fr.LittleEndian.PutElement(&message[1], right)
	hash := sha256.Sum256(slices.Concat(message[0][:], message[1][:]))
	hash[31] &= 0x3f
	want, err := fr.LittleEndian.Element(&hash)
	require.NoError(t, err)
	require.Equal(t, []fr.Element{want}, w.PublicInputs())
}
