package samples

import (
	"crypto/sha256"
	"hash"
	"math/big"

	"github.com/consensys/gnark-crypto/ecc"
	blsmimc "github.com/consensys/gnark-crypto/ecc/bls12-381/fr/mimc"
	bn254mimc "github.com/consensys/gnark-crypto/ecc/bn254/fr/mimc"
	"github.com/consensys/gnark/frontend"
	"github.com/consensys/gnark/std/accumulator/merkle"
	"github.com/consensys/gnark/std/hash/mimc"
	"github.com/consensys/gnark/std/hash/sha2"
	"github.com/consensys/gnark/std/math/uints"
)

type sha256Circuit struct {
	Digest  [sha256.Size]uints.U8 `gnark:",public"`
	Message []uints.U8
	Extra   Commitments
}

// SHA256 knows the preimage of a digest, of so many blocks. Its lookups need a commitment beside
// the extra ones.
func SHA256(blocks, extraCommitments int) Sample {
	return func(_ ecc.ID, seed uint64) frontend.Circuit {
		const padding = 9
		random, message := newRandom(seed), make([]byte, blocks*sha256.BlockSize-padding)
		_, _ = random.Read(message) // never fails
		digest := sha256.Sum256(message)
		return &sha256Circuit{[sha256.Size]uints.U8(uints.NewU8Array(digest[:])), uints.NewU8Array(message), newCommitments(extraCommitments, random)}
	}
}

func (c *sha256Circuit) Define(api frontend.API) error {
	hasher, err := sha2.New(api)
	if err != nil {
		return err
	}
	bytes, err := uints.NewBytes(api)
	if err != nil {
		return err
	}
	hasher.Write(c.Message)
	for i, b := range hasher.Sum() {
		bytes.AssertIsEqual(b, c.Digest[i])
	}
	return c.Extra.commit(api, c.Digest[0].Val)
}

type merkleCircuit struct {
	Roots   []frontend.Variable `gnark:",public"`
	Paths   [][]frontend.Variable
	Indexes []frontend.Variable
	Extra   Commitments
}

// Merkle opens a leaf in each of some MiMC trees.
func Merkle(trees, depth, commitments int) Sample {
	return func(curve ecc.ID, seed uint64) frontend.Circuit {
		random, c := newRandom(seed), new(merkleCircuit)
		for range trees {
			index, leaf := random.Uint64()%(1<<depth), new(big.Int).SetUint64(random.Uint64())
			path, node := []frontend.Variable{leaf}, mimcOf(curve, leaf)
			for level := range depth {
				sibling := new(big.Int).SetUint64(random.Uint64())
				if path = append(path, sibling); index>>level&1 == 1 {
					node, sibling = sibling, node
				}
				node = mimcOf(curve, node, sibling)
			}
			c.Roots, c.Paths, c.Indexes = append(c.Roots, node), append(c.Paths, path), append(c.Indexes, index)
		}
		c.Extra = newCommitments(commitments, random)
		return c
	}
}

func (c *merkleCircuit) Define(api frontend.API) error {
	hasher, err := mimc.NewMiMC(api)
	if err != nil {
		return err
	}
	for i := range c.Roots {
		opening := merkle.MerkleProof{RootHash: c.Roots[i], Path: c.Paths[i]}
		opening.VerifyProof(api, &hasher, c.Indexes[i])
	}
	return c.Extra.commit(api, c.Roots[0])
}

func newMiMC(curve ecc.ID) hash.Hash {
	if curve == ecc.BN254 {
		return bn254mimc.NewMiMC()
	}
	return blsmimc.NewMiMC()
}

func mimcOf(curve ecc.ID, values ...*big.Int) *big.Int {
	h := newMiMC(curve)
	for _, value := range values {
		h.Write(value.FillBytes(make([]byte, h.BlockSize())))
	}
	return new(big.Int).SetBytes(h.Sum(nil))
}
