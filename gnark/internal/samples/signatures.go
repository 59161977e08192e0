package samples

import (
	"math/big"

	"github.com/consensys/gnark-crypto/ecc"
	blseddsa "github.com/consensys/gnark-crypto/ecc/bls12-381/twistededwards/eddsa"
	bn254eddsa "github.com/consensys/gnark-crypto/ecc/bn254/twistededwards/eddsa"
	secpecdsa "github.com/consensys/gnark-crypto/ecc/secp256k1/ecdsa"
	edwards "github.com/consensys/gnark-crypto/ecc/twistededwards"
	"github.com/consensys/gnark-crypto/signature"
	"github.com/consensys/gnark/frontend"
	"github.com/consensys/gnark/std/algebra/emulated/sw_emulated"
	"github.com/consensys/gnark/std/algebra/native/twistededwards"
	"github.com/consensys/gnark/std/hash/mimc"
	"github.com/consensys/gnark/std/math/emulated"
	"github.com/consensys/gnark/std/signature/ecdsa"
	"github.com/consensys/gnark/std/signature/eddsa"
)

type eddsaCircuit struct {
	Messages   []frontend.Variable `gnark:",public"`
	Keys       []eddsa.PublicKey
	Signatures []eddsa.Signature
	Extra      Commitments

	curve edwards.ID
}

// EdDSA knows a key and a signature for each of some messages.
func EdDSA(signatures, commitments int) Sample {
	return func(curve ecc.ID, seed uint64) frontend.Circuit {
		random := newRandom(seed)
		c := &eddsaCircuit{Keys: make([]eddsa.PublicKey, signatures), Signatures: make([]eddsa.Signature, signatures), Extra: newCommitments(commitments, random)}
		var signer signature.Signer
		if curve == ecc.BN254 {
			c.curve, signer = edwards.BN254, must(bn254eddsa.GenerateKey(random))
		} else {
			c.curve, signer = edwards.BLS12_381, must(blseddsa.GenerateKey(random))
		}
		for i := range signatures {
			message := new(big.Int).SetUint64(random.Uint64())
			c.Messages = append(c.Messages, message)
			c.Keys[i].Assign(c.curve, signer.Public().Bytes())
			c.Signatures[i].Assign(c.curve, must(signer.Sign(message.FillBytes(make([]byte, 32)), newMiMC(curve))))
		}
		return c
	}
}

func (c *eddsaCircuit) Define(api frontend.API) error {
	curve, err := twistededwards.NewEdCurve(api, c.curve)
	if err != nil {
		return err
	}
	for i, message := range c.Messages {
		hasher, err := mimc.NewMiMC(api)
		if err != nil {
			return err
		}
		if err := eddsa.Verify(curve, c.Signatures[i], message, c.Keys[i], &hasher); err != nil {
			return err
		}
	}
	return c.Extra.commit(api, c.Messages[0])
}

type foreignScalar = emulated.Secp256k1Fr

type ecdsaCircuit struct {
	Digests    []emulated.Element[foreignScalar] `gnark:",public"`
	Keys       []ecdsa.PublicKey[foreign, foreignScalar]
	Signatures []ecdsa.Signature[foreignScalar]
}

// ECDSA knows a key and a signature on secp256k1 for each of some digests. It has one commitment.
func ECDSA(signatures int) Sample {
	return func(_ ecc.ID, seed uint64) frontend.Circuit {
		random, c := newRandom(seed), new(ecdsaCircuit)
		scalar := func(bytes []byte) emulated.Element[foreignScalar] {
			return emulated.ValueOf[foreignScalar](new(big.Int).SetBytes(bytes))
		}
		for range signatures {
			key, digest := must(secpecdsa.GenerateKey(random)), make([]byte, 32)
			_, _ = random.Read(digest) // never fails
			signed, point := must(key.Sign(digest, nil)), key.PublicKey.A
			c.Digests = append(c.Digests, emulated.ValueOf[foreignScalar](secpecdsa.HashToInt(digest)))
			c.Keys = append(c.Keys, ecdsa.PublicKey[foreign, foreignScalar]{X: emulated.ValueOf[foreign](point.X), Y: emulated.ValueOf[foreign](point.Y)})
			c.Signatures = append(c.Signatures, ecdsa.Signature[foreignScalar]{R: scalar(signed[:32]), S: scalar(signed[32:])})
		}
		return c
	}
}

func (c *ecdsaCircuit) Define(api frontend.API) error {
	for i := range c.Digests {
		c.Keys[i].Verify(api, sw_emulated.GetCurveParams[foreign](), &c.Digests[i], &c.Signatures[i])
	}
	return nil
}
