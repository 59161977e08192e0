package samples

import (
	"crypto/sha256"
	nativesha3 "crypto/sha3"
	"hash"
	"math/big"

	"github.com/consensys/gnark-crypto/ecc"
	blsmimc "github.com/consensys/gnark-crypto/ecc/bls12-381/fr/mimc"
	blsposeidon "github.com/consensys/gnark-crypto/ecc/bls12-381/fr/poseidon2"
	bn254mimc "github.com/consensys/gnark-crypto/ecc/bn254/fr/mimc"
	bn254poseidon "github.com/consensys/gnark-crypto/ecc/bn254/fr/poseidon2"
	"github.com/consensys/gnark/frontend"
	"github.com/consensys/gnark/std/accumulator/merkle"
	"github.com/consensys/gnark/std/hash/mimc"
	"github.com/consensys/gnark/std/hash/sha2"
	"github.com/consensys/gnark/std/hash/sha3"
	"github.com/consensys/gnark/std/math/uints"
	"github.com/consensys/gnark/std/permutation/poseidon2"
)

type sha256Circuit struct {
	Digest  [sha256.Size]uints.U8 `gnark:",public"`
	Message []uints.U8
	Extra   Commitments
}

// SHA256 knows the preimage of a digest, of the given number of blocks. Its lookups need a commitment
// beside the extra ones.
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

type keccakCircuit struct {
	Digest  [32]uints.U8 `gnark:",public"`
	Message []uints.U8
}

// Keccak knows the preimage of a SHA3-256 digest, of the given number of blocks. It has one commitment.
func Keccak(blocks int) Sample {
	return func(_ ecc.ID, seed uint64) frontend.Circuit {
		message := make([]byte, blocks*KeccakBlockBytes-1)
		_, _ = newRandom(seed).Read(message) // never fails
		digest := nativesha3.Sum256(message)
		return &keccakCircuit{[32]uints.U8(uints.NewU8Array(digest[:])), uints.NewU8Array(message)}
	}
}

// KeccakBlockBytes is the rate of SHA3-256.
const KeccakBlockBytes = 136

func (c *keccakCircuit) Define(api frontend.API) error {
	hasher, err := sha3.New256(api)
	if err != nil {
		return err
	}
	hasher.Write(c.Message)
	for i, b := range hasher.Sum() {
		api.AssertIsEqual(b.Val, c.Digest[i].Val)
	}
	return nil
}

// Poseidon2's state and rounds, on either curve.
const poseidonWidth, poseidonFullRounds, poseidonPartialRounds = 3, 8, 56

type poseidonCircuit struct {
	Digests  []frontend.Variable `gnark:",public"`
	Messages [][]frontend.Variable
}

// Poseidon knows some messages, each of which is hashed by a chain of `length` Poseidon2 permutations.
func Poseidon(messages, length int) Sample {
	return func(curve ecc.ID, seed uint64) frontend.Circuit {
		random, c := newRandom(seed), new(poseidonCircuit)
		digest := poseidonOf(blsposeidon.NewPermutation(poseidonWidth, poseidonFullRounds, poseidonPartialRounds).Permutation)
		if curve == ecc.BN254 {
			digest = poseidonOf(bn254poseidon.NewPermutation(poseidonWidth, poseidonFullRounds, poseidonPartialRounds).Permutation)
		}
		for range messages {
			message := make([]frontend.Variable, length)
			for i := range message {
				message[i] = random.Uint64()
			}
			c.Digests, c.Messages = append(c.Digests, digest(message)), append(c.Messages, message)
		}
		return c
	}
}

func poseidonOf[E any, P interface {
	*E
	SetUint64(uint64) *E
}](permute func([]E) error) func([]frontend.Variable) frontend.Variable {
	return func(message []frontend.Variable) frontend.Variable {
		var digest E
		for _, word := range message {
			state := [poseidonWidth]E{digest}
			P(&state[1]).SetUint64(word.(uint64))
			digest = *must(&state[0], permute(state[:]))
		}
		return digest
	}
}

func (c *poseidonCircuit) Define(api frontend.API) error {
	permutation, err := poseidon2.NewPoseidon2FromParameters(api, poseidonWidth, poseidonFullRounds, poseidonPartialRounds)
	if err != nil {
		return err
	}
	for i, message := range c.Messages {
		digest := frontend.Variable(0)
		for _, word := range message {
			state := []frontend.Variable{digest, word, 0}
			if err := permutation.Permutation(state); err != nil {
				return err
			}
			digest = state[0]
		}
		api.AssertIsEqual(digest, c.Digests[i])
	}
	return nil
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
