package samples

import (
	"math/big"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/frontend"
	"github.com/consensys/gnark/std/lookup/logderivlookup"
	"github.com/consensys/gnark/std/math/emulated"
)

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
