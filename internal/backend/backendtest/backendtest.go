// Package backendtest makes keys from known multiples of the generators, so that the sums of their
// witnesses have a closed form. The rows come with the witnesses, or from matrices.
package backendtest

import (
	"cmp"
	"math/big"
	"math/bits"
	"math/rand/v2"

	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
)

// A Shape is the sizes of a key.
type Shape struct {
	LogDomain, Rows, Wires, Committed int
	// Density is the chance that a query has a point for a wire.
	Density   float64
	ReversedH bool
	// ZeroTau makes all of H the identity, but for its first point.
	ZeroTau bool
	// LongestRow, if it is not zero, gives the key Matrices with that many terms in some rows.
	LongestRow int
}

// Edges are the shapes that a device might get wrong.
var Edges = map[string]Shape{
	"no rows":         {Wires: 1, Density: 1},
	"a domain of one": {Rows: 1, Wires: 2, Committed: 1, Density: 1, ReversedH: true},
	"a domain of two": {LogDomain: 1, Rows: 2, Wires: 3, Density: 1, ReversedH: true},
	"empty queries":   {LogDomain: 2, Rows: 3, Wires: 64, ReversedH: true},
	"a roomy domain":  {LogDomain: 5, Rows: 3, Wires: 5, Committed: 70, Density: 0.7, ReversedH: true},
	"identities in H": {LogDomain: 3, Rows: 8, Wires: 9, Density: 0.5, ZeroTau: true},
	"sparse rows":     {LogDomain: 4, Rows: 11, Wires: 30, Density: 0.6, ReversedH: true, LongestRow: 40},
	"very long rows":  {LogDomain: 3, Rows: 8, Wires: 20, Density: 0.6, ReversedH: true, LongestRow: 1300},
	"one sparse row":  {Rows: 1, Wires: 2, Density: 1, LongestRow: 512},
	"natural order":   {LogDomain: 4, Rows: 13, Wires: 130, Committed: 9, Density: 0.6},
}

// A Key has points whose discrete logarithms are known: τ^i for H. Its other queries include identity
// points, and equal and opposite ones. The queries are H, L, A, B2 and one over the committed values,
// which follow the wires.
type Key struct {
	*frontend.KeySpec
	curve device.Curve
	tau   *big.Int
	logs  [][]*big.Int
	// With Matrices, the witness has a scalar for each row of c, after the committed values.
	firstProduct int
}

// New makes the same key for the same arguments.
func New(curve device.Curve, shape Shape) *Key {
	random, order := rand.New(rand.NewPCG(1, 1)), curve.Order()
	k := &Key{curve: curve, tau: uniform(random, order), logs: make([][]*big.Int, 5), KeySpec: &frontend.KeySpec{
		Curve: curve.ID(), Rows: shape.Rows, Scalars: shape.Wires + shape.Committed, LogDomain: shape.LogDomain,
	}}
	if shape.LongestRow > 0 {
		k.addMatrices(random, shape.LongestRow)
	}
	if shape.ZeroTau {
		k.tau.SetInt64(0)
	}
	if shape.ReversedH {
		k.H = frontend.ReversedCoefficients
	}
	for i := range uint64(1)<<k.LogDomain - 1 {
		if shape.ReversedH {
			i = bits.Reverse64(i) >> (64 - k.LogDomain)
		}
		k.logs[0] = append(k.logs[0], new(big.Int).Exp(k.tau, new(big.Int).SetUint64(i), order))
	}
	for query, name := range []string{"h", "l", "a", "b2", "pok"} {
		hasPoint := r1cs.NewBitmap(k.Scalars)
		for i := 0; query > 0 && i < k.Scalars; i++ {
			if name == "pok" && i >= shape.Wires && i < shape.Wires+shape.Committed || name != "pok" && i < shape.Wires && random.Float64() < shape.Density {
				hasPoint.Set(i)
				k.logs[query] = append(k.logs[query], uniform(random, order))
			}
		}
		if logs := k.logs[query]; query > 0 && len(logs) > 4 {
			logs[1], logs[3], logs[4] = new(big.Int), logs[2], new(big.Int).Neg(logs[2])
		}
		k.Queries = append(k.Queries, frontend.Query{Name: name, Title: "query " + name, G2: name == "b2", HasPoint: hasPoint})
		k.Memory = append(k.Memory, points(backend.GroupOf(k.KeySpec, query), k.logs[query]...))
	}
	k.Bases = [][]byte{k.Memory[committedQuery]}
	return k
}

const committedQuery = 4

// Committed returns the scalars of a witness that go with the key's one basis. Their sum is the last query's.
func (k *Key) Committed(witness []byte) []byte {
	end := cmp.Or(k.firstProduct, k.Scalars)
	return witness[(end-len(k.logs[committedQuery]))*device.ScalarBytes : end*device.ScalarBytes]
}

// Witness fills buf, or a new buffer if that is nil, and returns the sums that a device must find.
// Most scalars are 0, 1, -1 or little more than a byte, as in a circuit of hashes.
func (k *Key) Witness(seed uint64, buf []byte) ([]byte, snark.Sums) {
	if buf == nil {
		buf = device.Bytes(make([]device.Scalar, k.WitnessBytes()/device.ScalarBytes))
	}
	rest, random, order := device.Values[device.Scalar](buf), rand.New(rand.NewPCG(2, seed)), k.curve.Order()
	fill := func(count int, value func(i int) *big.Int) (values []*big.Int) {
		for i := range count {
			values = append(values, value(i))
			rest[0], rest = k.curve.Scalar(values[i]), rest[1:]
		}
		return values
	}
	skewed := func(int) *big.Int {
		return []*big.Int{big.NewInt(random.Int64N(3) - 1), big.NewInt(random.Int64N(260)), uniform(random, order)}[random.IntN(3)]
	}
	var a, b []*big.Int
	scalars := fill(cmp.Or(k.firstProduct, k.Scalars), skewed)
	if k.Matrices != nil {
		a, b = k.multiply(scalars)
	} else {
		a, b = fill(k.Rows, skewed), fill(k.Rows, skewed)
	}
	c := fill(k.Rows, func(i int) *big.Int { return new(big.Int).Mul(a[i], b[i]) })
	sums := snark.Sums{points(k.curve.G1(), k.quotientAtTau(a, b, c))}
	for query := 1; query < len(k.Queries); query++ {
		sums = append(sums, k.sum(query, scalars))
	}
	return buf, sums
}

func (k *Key) sum(query int, scalars []*big.Int) []byte {
	total, logs := new(big.Int), k.logs[query]
	for i, scalar := range scalars {
		if r1cs.Bitmap(k.Queries[query].HasPoint).Get(i) {
			total.Add(total, new(big.Int).Mul(scalar, logs[0]))
			logs = logs[1:]
		}
	}
	return points(backend.GroupOf(k.KeySpec, query), total)
}

// quotientAtTau needs no transform: Lagrange's polynomial i is ω^i (τ^n - 1) / n (τ - ω^i) at τ.
func (k *Key) quotientAtTau(a, b, c []*big.Int) *big.Int {
	order, n := k.curve.Order(), big.NewInt(1<<k.LogDomain)
	mul := func(x, y *big.Int) *big.Int { return new(big.Int).Mod(new(big.Int).Mul(x, y), order) }
	div := func(x, y *big.Int) *big.Int { return mul(x, new(big.Int).ModInverse(y, order)) }
	vanishing := new(big.Int).Sub(new(big.Int).Exp(k.tau, n, order), big.NewInt(1))
	var atTau [3]big.Int
	for i, power := 0, big.NewInt(1); i < k.Rows; i, power = i+1, mul(power, k.curve.Integer(k.curve.RootOfUnity(k.LogDomain))) {
		lagrange := div(mul(power, vanishing), mul(n, new(big.Int).Sub(k.tau, power)))
		for m, rows := range [][]*big.Int{a, b, c} {
			atTau[m].Add(&atTau[m], mul(lagrange, rows[i]))
		}
	}
	return div(new(big.Int).Sub(mul(&atTau[0], &atTau[1]), &atTau[2]), vanishing)
}

func uniform(random *rand.Rand, order *big.Int) *big.Int {
	x := new(big.Int).SetBytes(device.Bytes([]uint64{random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64()}))
	return x.Mod(x, order)
}

// points returns the given multiples of a group's generator.
func points(group device.Group, logs ...*big.Int) []byte {
	if len(logs) == 0 {
		return nil
	}
	scalars := make([]device.Scalar, len(logs))
	for i := range logs {
		scalars[i] = group.Curve().Scalar(logs[i])
	}
	return devicetest.Points(group, scalars)
}
