package samples

import (
	"math/big"

	"github.com/consensys/gnark-crypto/ecc"
	blseddsa "github.com/consensys/gnark-crypto/ecc/bls12-381/twistededwards/eddsa"
	bn254eddsa "github.com/consensys/gnark-crypto/ecc/bn254/twistededwards/eddsa"
	edwards "github.com/consensys/gnark-crypto/ecc/twistededwards"
	"github.com/consensys/gnark-crypto/signature"
	"github.com/consensys/gnark/frontend"
	"github.com/consensys/gnark/std/algebra/native/twistededwards"
	"github.com/consensys/gnark/std/hash/mimc"
	"github.com/consensys/gnark/std/lookup/logderivlookup"
	"github.com/consensys/gnark/std/math/emulated"
	"github.com/consensys/gnark/std/signature/eddsa"
)

type eddsaCircuit struct {
	Key       eddsa.PublicKey   `gnark:",public"`
	Message   frontend.Variable `gnark:",public"`
	Signature eddsa.Signature
	Extra     Commitments

	curve edwards.ID
}

// EdDSA knows a signature of a message.
func EdDSA(commitments int) Sample {
	return func(curve ecc.ID, seed uint64) frontend.Circuit {
		random := newRandom(seed)
		message := new(big.Int).SetUint64(random.Uint64())
		c := &eddsaCircuit{Message: message, Extra: newCommitments(commitments, random)}
		var signer signature.Signer
		if curve == ecc.BN254 {
			c.curve, signer = edwards.BN254, must(bn254eddsa.GenerateKey(random))
		} else {
			c.curve, signer = edwards.BLS12_381, must(blseddsa.GenerateKey(random))
		}
		c.Key.Assign(c.curve, signer.Public().Bytes())
		c.Signature.Assign(c.curve, must(signer.Sign(message.FillBytes(make([]byte, 32)), newMiMC(curve))))
		return c
	}
}

// must is for calls that fail only on arguments which this package never passes.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (c *eddsaCircuit) Define(api frontend.API) error {
	curve, err := twistededwards.NewEdCurve(api, c.curve)
	if err != nil {
		return err
	}
	hasher, err := mimc.NewMiMC(api)
	if err != nil {
		return err
	}
	if err := eddsa.Verify(curve, c.Signature, c.Message, c.Key, &hasher); err != nil {
		return err
	}
	return c.Extra.commit(api, c.Message)
}

type foreign = emulated.Secp256k1Fp

type emulatedCircuit struct {
	Quotient emulated.Element[foreign] `gnark:",public"`
	X, Y     emulated.Element[foreign]
	Extra    Commitments
}

// Emulated knows x and y whose x²/y is given, in secp256k1's base field. Its range checks need a
// commitment beside the extra ones.
func Emulated(extraCommitments int) Sample {
	return func(_ ecc.ID, seed uint64) frontend.Circuit {
		random, p := newRandom(seed), foreign{}.Modulus()
		draw := func() *big.Int { return new(big.Int).ModInverse(new(big.Int).SetUint64(random.Uint64()|1), p) }
		x, y := draw(), draw()
		q := new(big.Int).ModInverse(y, p)
		q.Mul(q, x).Mul(q, x).Mod(q, p)
		value := emulated.ValueOf[foreign]
		return &emulatedCircuit{value(q), value(x), value(y), newCommitments(extraCommitments, random)}
	}
}

func (c *emulatedCircuit) Define(api frontend.API) error {
	field, err := emulated.NewField[foreign](api)
	if err != nil {
		return err
	}
	field.AssertIsEqual(field.Div(field.Mul(&c.X, &c.X), &c.Y), &c.Quotient)
	return c.Extra.commit(api, c.Quotient.Limbs[0])
}

type lookupCircuit struct {
	Sum            frontend.Variable `gnark:",public"`
	Table, Indexes []frontend.Variable
}

// Lookup sums some entries of a secret table, which differs with the seed. It has one commitment.
func Lookup(entries int) Sample {
	return func(_ ecc.ID, seed uint64) frontend.Circuit {
		random, c := newRandom(seed), new(lookupCircuit)
		for range entries {
			c.Table = append(c.Table, random.Uint64()>>32)
		}
		var sum uint64
		for range entries {
			index := random.Uint64() % uint64(entries)
			c.Indexes = append(c.Indexes, index)
			sum += c.Table[index].(uint64)
		}
		c.Sum = sum
		return c
	}
}

func (c *lookupCircuit) Define(api frontend.API) error {
	table := logderivlookup.New(api)
	for _, entry := range c.Table {
		table.Insert(entry)
	}
	sum := frontend.Variable(0)
	for _, index := range c.Indexes {
		sum = api.Add(sum, table.Lookup(index)[0])
	}
	api.AssertIsEqual(sum, c.Sum)
	return nil
}
