package frontend_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/big"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark-crypto/ecc/bn254"
	"github.com/consensys/gnark-crypto/ecc/bn254/fr"
	"github.com/consensys/gnark-crypto/ecc/bn254/fr/fft"
	"github.com/consensys/gnark-crypto/utils"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/frontend"
)

// A front end of its own, without package synth, proves that it knows a cube root of 27.
func Example() {
	ctx := context.Background()
	e, err := engine.New(ctx, engine.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer e.Close()

	keys, job := setUp(), engine.Job{Key: engine.Key{Name: "cube"}}
	proofs, _, err := e.ProveWith(ctx, job, &statement{keys, fr.NewElement(3), fr.NewElement(27)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("27:", keys.verify(proofs[0], fr.NewElement(27)))
	fmt.Println("28:", keys.verify(proofs[0], fr.NewElement(28)))

	_, _, err = e.ProveWith(ctx, job, &statement{keys, fr.NewElement(3), fr.NewElement(28)})
	fmt.Println("bad input:", errors.Is(err, engine.ErrBadInput))
	// Output:
	// 27: <nil>
	// 28: the proof does not hold
	// bad input: true
}

// The circuit's wires. The first two are public.
const (
	one = iota
	cube
	root
	square
	wires
	nothing = -1
)

// Each row says that a·b = c, for one wire or nothing on each side. The last two tie the public
// wires to the proof.
var rows = [1 << logDomain][3]int{{root, root, square}, {square, root, cube}, {one, nothing, nothing}, {cube, nothing, nothing}}

const logDomain = 2

// The key's queries.
const (
	queryH = iota
	queryL
	queryA
	queryB
)

// A statement is a frontend.Job of one partition, and that partition's frontend.Witness.
type statement struct {
	*keyPair
	root, cube fr.Element
}

func (*statement) Partitions() int { return 1 }
func (s *statement) KeyOwner() any { return s.keyPair }

func (s *statement) Open(context.Context, frontend.OpenOptions) (*frontend.Key, error) {
	return &frontend.Key{KeySpec: frontend.KeySpec{
		Curve: ecc.BN254, LogDomain: logDomain, Scalars: wires, Rows: len(rows), H: frontend.Coefficients,
		Queries: []frontend.Query{queryH: {Name: "h"}, queryL: {Name: "l"}, queryA: {Name: "a"}, queryB: {Name: "b", G2: true}},
		Memory:  [][]byte{queryH: frontend.Bytes(s.h), queryL: frontend.Bytes(s.l), queryA: frontend.Bytes(s.a), queryB: frontend.Bytes(s.b)},
	}}, nil
}

// Assign writes the wires, and then the rows' values of a, of b and of c.
func (s *statement) Assign(_ context.Context, _ *frontend.Key, _ int, buf []byte, _ int) (frontend.Witness, error) {
	values := frontend.Values[fr.Element](buf)
	clear(values)
	values[one], values[cube], values[root] = fr.One(), s.cube, s.root
	values[square].Square(&s.root)
	for i, row := range rows {
		for side, wire := range row {
			if wire != nothing {
				values[wires+side*len(rows)+i] = values[wire]
			}
		}
	}
	return s, nil
}

func (s *statement) Finish(sums [][]byte) ([]byte, error) {
	a, b, c, err := frontend.Blind(ecc.BN254, &s.alpha, &s.beta, &s.delta, sums[queryH], sums[queryL], sums[queryA], sums[queryB])
	if err != nil {
		return nil, err
	}
	proof := append(append(a.Marshal(), b.Marshal()...), c.Marshal()...)
	return proof, s.verify(proof, s.cube)
}

func (s *statement) Check(context.Context) error {
	if *new(fr.Element).Exp(s.root, big.NewInt(3)) != s.cube {
		return errors.New("the root is wrong")
	}
	return nil
}

// A keyPair is a Groth16 proving key and its verifying key, with γ = 1.
type keyPair struct {
	alpha           bn254.G1Affine
	beta, delta     bn254.G2Affine
	h, l, a, inputs []bn254.G1Affine
	b               []bn254.G2Affine
}

// setUp stands in for a ceremony: whoever saw its secrets could forge proofs.
func setUp() *keyPair {
	secrets := make(fr.Vector, 4)
	secrets.MustSetRandom()
	tau, alpha, beta, delta := secrets[0], secrets[1], secrets[2], secrets[3]
	_, _, g1, g2 := bn254.Generators()

	// The inverse transform of τ's powers gives each row's Lagrange polynomial at τ.
	powers, lagrange := make(fr.Vector, len(rows)+1), make(fr.Vector, len(rows))
	fft.BuildExpTable(tau, powers)
	copy(lagrange, powers)
	utils.BitReverse(lagrange)
	fft.NewDomain(uint64(len(rows))).FFTInverse(lagrange, fft.DIT)
	var sides [3][wires]fr.Element
	for i, row := range rows {
		for side, wire := range row {
			if wire != nothing {
				sides[side][wire].Add(&sides[side][wire], &lagrange[i])
			}
		}
	}

	l, overDelta := make(fr.Vector, wires), new(fr.Element).Inverse(&delta)
	for wire := range l {
		l[wire].Mul(&beta, &sides[0][wire]).Add(&l[wire], new(fr.Element).Mul(&alpha, &sides[1][wire])).Add(&l[wire], &sides[2][wire])
	}
	inputs := bn254.BatchScalarMultiplicationG1(&g1, l[:root])
	clear(l[:root]) // the identity; Query.HasPoint could leave these points out instead
	l.ScalarMul(l, overDelta)
	h, vanishing := powers[:len(rows)-1], new(fr.Element).Sub(&powers[len(rows)], &powers[0])
	h.ScalarMul(h, vanishing.Mul(vanishing, overDelta))

	inG2 := bn254.BatchScalarMultiplicationG2(&g2, []fr.Element{beta, delta})
	return &keyPair{
		alpha: bn254.BatchScalarMultiplicationG1(&g1, []fr.Element{alpha})[0], beta: inG2[0], delta: inG2[1], inputs: inputs,
		h: bn254.BatchScalarMultiplicationG1(&g1, h), l: bn254.BatchScalarMultiplicationG1(&g1, l),
		a: bn254.BatchScalarMultiplicationG1(&g1, sides[0][:]), b: bn254.BatchScalarMultiplicationG2(&g2, sides[1][:]),
	}
}

// verify checks that e(A, B) = e(α, β)·e(inputs, γ)·e(C, δ).
func (k *keyPair) verify(proof []byte, public fr.Element) error {
	var a, c, inputs bn254.G1Affine
	var b bn254.G2Affine
	if err := errors.Join(a.Unmarshal(proof[:64]), b.Unmarshal(proof[64:192]), c.Unmarshal(proof[192:])); err != nil {
		return err
	}
	inputs.ScalarMultiplication(&k.inputs[cube], public.BigInt(new(big.Int))).Add(&inputs, &k.inputs[one])
	_, _, _, gamma := bn254.Generators()
	holds, err := bn254.PairingCheck([]bn254.G1Affine{*a.Neg(&a), k.alpha, inputs, c}, []bn254.G2Affine{b, k.beta, gamma, k.delta})
	if err == nil && !holds {
		return errors.New("the proof does not hold")
	}
	return err
}
