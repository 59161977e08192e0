package tape

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/constraint/solver"
	"github.com/consensys/gnark/frontend"
	"github.com/consensys/gnark/std/lookup/logderivlookup"
	"github.com/consensys/gnark/std/math/bitslice"
	"github.com/consensys/gnark/std/math/emulated"
	"github.com/consensys/gnark/std/math/uints"
	"github.com/consensys/gnark/std/rangecheck"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/gnark/internal/samples"
)

// edgeValue draws a residue that is mostly within two of ±2^k, where k is a width at which the program
// changes its arithmetic.
func edgeValue(random *rand.Rand, modulus *big.Int) *big.Int {
	widths := []uint{0, 0, 1, 10, 16, 31, 32, 34, 50, 61, 62, 63, 64, 128, 253}
	x := new(big.Int).Lsh(big.NewInt(1), widths[random.IntN(len(widths))])
	switch x.Add(x, big.NewInt(random.Int64N(4)-2)); random.IntN(6) {
	case 0:
		x.Exp(new(big.Int).SetUint64(random.Uint64()), big.NewInt(7), nil)
	case 1, 2:
		x.Neg(x)
	}
	return x.Mod(x, modulus)
}

// oddHint changes its inputs, replaces an output, leaves one alone, and gives values outside the field.
func oddHint(modulus *big.Int, inputs, outputs []*big.Int) error {
	outputs[0].Neg(inputs[0])
	outputs[1].Mul(inputs[0], inputs[1]).Add(outputs[1], modulus)
	outputs[2] = new(big.Int).Set(inputs[1].Rsh(inputs[1], 3))
	outputs[4].SetInt64(notSmall)
	return nil
}

// A randomCircuit has no assertion that can fail, so any values are a witness.
type randomCircuit struct {
	Inputs [12]frontend.Variable

	seed  uint64
	steps int
}

func randomSample(seed uint64, steps int) samples.Sample {
	return func(curve ecc.ID, witnessSeed uint64) frontend.Circuit {
		random, c := rand.New(rand.NewPCG(seed, witnessSeed)), &randomCircuit{seed: seed, steps: steps}
		for i := range c.Inputs {
			c.Inputs[i] = edgeValue(random, curve.ScalarField())
		}
		return c
	}
}

// A generator adds random gadgets to a circuit.
type generator struct {
	frontend.API
	random *rand.Rand
	values []frontend.Variable
	table  logderivlookup.Table
	size   int
}

func (c *randomCircuit) Define(api frontend.API) error {
	g := &generator{API: api, random: rand.New(rand.NewPCG(c.seed, 1<<40)), values: append([]frontend.Variable(nil), c.Inputs[:]...)}
	gadgets := []func() []frontend.Variable{
		g.sum, g.sum, g.product, g.product, g.quotients, g.logic, g.custom, g.lookup, g.ranges, g.linearLayer, g.foreign,
	}
	for range c.steps {
		for _, value := range gadgets[g.random.IntN(len(gadgets))]() {
			if _, isConstant := api.Compiler().ConstantValue(value); !isConstant {
				g.values = append(g.values, value)
			}
		}
	}
	if c.seed%8 == 0 {
		g.bytes()
	}
	return nil
}

func list(values ...frontend.Variable) []frontend.Variable { return values }

// pick prefers recent values, so that chains form, and the inputs, which are edge values.
func (g *generator) pick() frontend.Variable {
	switch n := len(g.values); g.random.IntN(3) {
	case 0:
		return g.values[n-1-g.random.IntN(4)]
	case 1:
		return g.values[g.random.IntN(12)]
	default:
		return g.values[g.random.IntN(n)]
	}
}

func (g *generator) coefficient() *big.Int {
	for {
		if c := edgeValue(g.random, g.Compiler().Field()); c.Sign() != 0 {
			return c
		}
	}
}

func (g *generator) low(bits int) frontend.Variable {
	return g.FromBinary(g.ToBinary(g.pick())[:bits]...)
}

func (g *generator) sum() []frontend.Variable {
	sum := g.pick()
	for range g.random.IntN(9) {
		sum = g.Add(sum, g.Mul(g.pick(), g.coefficient()))
	}
	return list(sum, g.Add(sum, g.coefficient()), g.Sub(sum, g.pick()))
}

func (g *generator) product() []frontend.Variable {
	x := g.pick()
	return list(g.Mul(x, x), g.Mul(x, g.pick()))
}

func (g *generator) quotients() []frontend.Variable {
	x, y := g.pick(), g.pick()
	nonzero := g.Add(x, g.IsZero(x))
	return list(g.Inverse(nonzero), g.Div(y, nonzero), g.DivUnchecked(g.Mul(x, y), x))
}

func (g *generator) logic() []frontend.Variable {
	a, b := g.IsZero(g.pick()), g.low(1)
	return list(g.Xor(a, b), g.Or(a, b), g.Select(b, g.pick(), g.pick()), g.Lookup2(a, b, g.pick(), 5, g.pick(), -1))
}

func (g *generator) custom() []frontend.Variable {
	outputs, _ := g.Compiler().NewHint(oddHint, 5, g.pick(), g.pick())
	return outputs
}

// lookup grows a table between its queries.
func (g *generator) lookup() []frontend.Variable {
	if g.table == nil {
		g.table = logderivlookup.New(g.API)
	}
	g.table.Insert(g.coefficient())
	for range 3 {
		g.table.Insert(g.pick())
	}
	g.size += 4
	return g.table.Lookup(g.Add(g.low(2), g.size-4), g.low(1), 0)
}

func (g *generator) ranges() []frontend.Variable {
	bits := []int{9, 62, 63, 64, 65, 130, 250}[g.random.IntN(7)]
	x := g.low(bits)
	rangecheck.New(g.API).Check(x, bits)
	lower, upper := bitslice.Partition(g.API, x, uint(1+g.random.IntN(bits-1)), bitslice.WithNbDigits(bits))
	return list(lower, upper)
}

// linearLayer is partial rounds of a hash. One matrix serves all calls, so recipes are tried again.
func (g *generator) linearLayer() []frontend.Variable {
	state := list(g.pick(), g.pick(), g.pick())
	for range 14 {
		x := g.Add(state[0], g.coefficient())
		state[0] = g.Mul(x, x, x)
		sum := g.Add(state[0], state[1], state[2])
		state = list(g.Add(sum, state[0]), g.Add(sum, g.Mul(state[1], 3)), g.Add(sum, g.Mul(state[2], challenge(0))))
	}
	return state
}

func (g *generator) foreign() []frontend.Variable {
	type element = emulated.Element[emulated.Secp256k1Fp]
	f, _ := emulated.NewField[emulated.Secp256k1Fp](g.API)
	x, y := f.FromBits(g.ToBinary(g.pick())...), f.FromBits(g.ToBinary(g.pick())[:1+g.random.IntN(250)]...)
	product := f.Mul(f.Sub(x, y), f.Add(x, x))
	return slices.Concat(f.Eval([][]*element{{x, x, y}, {product, product, product}}, []int{3, 1 - 2*g.random.IntN(2)}).Limbs, product.Limbs)
}

func (g *generator) bytes() {
	words, _ := uints.New[uints.U64](g.API)
	x, y := words.ValueOf(g.low(64)), words.ValueOf(g.low(64))
	words.Xor(words.Lrot(x, 13), words.Add(x, y))
}

func TestRandomCircuitsHaveGnarksWires(t *testing.T) {
	circuits := uint64(7)
	if full() {
		circuits = 100
	}
	onBothCurves(t, func(t *testing.T, curve ecc.ID) {
		for seed := uint64(1); seed <= circuits; seed++ {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				sample := randomSample(seed, 60)
				s := newSubject(t, curve, sample, solver.WithHints(oddHint))
				require.Greater(t, len(s.tasks), 3)
				for witnessSeed := range 4 {
					s.requireGnarksWires(t, witnessOf(t, curve, sample, uint64(witnessSeed)), 1, 2+(int(seed)*4+witnessSeed)%15)
				}
			})
		}
	})
}
