package snarkpack

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fp"

	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// products are the inner products of the proofs' points A, B and C with the keys, with
// each other, and with the weights R.
type products struct {
	comAB [2]gt // ⟨A, v⟩·⟨w, B⟩
	comC  [2]gt // ⟨C, v⟩
	ab    gt    // ⟨A, B⟩
	c     g1    // Σ Rᵢ·Cᵢ
}

// inGT lists all but c, in the order of the encoding.
func (p *products) inGT() []*gt {
	return []*gt{&p.comAB[0], &p.comAB[1], &p.comC[0], &p.comC[1], &p.ab}
}

// A round halves the vectors, and holds the products of unlike halves. The left ones
// take the high half of each vector in G1, and the low half of the others.
type round [2]products

// A proof is an aggregate.
type proof struct {
	claim  products
	rounds []round
	// The one element that the rounds leave of each vector.
	a, c g1
	b    g2
	v    [2]g2
	w    [2]g1
	// KZG openings, which show that v and w were folded from the SRS.
	vOpening [2]g2
	wOpening [2]g1
}

const (
	g1Bytes = bls12381.SizeOfG1AffineCompressed
	g2Bytes = bls12381.SizeOfG2AffineCompressed
	gtBytes = 6 * fp.Bytes

	productsBytes = 5*gtBytes + g1Bytes
	countBytes    = 4
)

// Size returns the bytes in the aggregate of n proofs.
func Size(n int) int {
	return productsBytes + countBytes + roundsFor(n)*2*productsBytes + 6*g1Bytes + 5*g2Bytes
}

func roundsFor(n int) int { return bits.TrailingZeros(uint(Padded(n))) }

// A field is a *g1, a *g2 or a *gt of a proof, and its place in the encoding.
type field struct {
	value      any
	first, end int
}

// fields returns the layout. The padded count, a little-endian uint32, follows the claim.
func (p *proof) fields() (fields []field) {
	offset := 0
	add := func(size int, values ...any) {
		for _, value := range values {
			fields = append(fields, field{value, offset, offset + size})
			offset += size
		}
	}
	eachSide := func(do func(side *products)) {
		for i := range p.rounds {
			do(&p.rounds[i][left])
			do(&p.rounds[i][right])
		}
	}
	for _, product := range p.claim.inGT() {
		add(gtBytes, product)
	}
	add(g1Bytes, &p.claim.c)
	offset += countBytes
	eachSide(func(s *products) { add(gtBytes, &s.comAB[0], &s.comAB[1]) })
	eachSide(func(s *products) { add(gtBytes, &s.comC[0], &s.comC[1]) })
	eachSide(func(s *products) { add(gtBytes, &s.ab) })
	eachSide(func(s *products) { add(g1Bytes, &s.c) })
	add(g1Bytes, &p.a)
	add(g2Bytes, &p.b)
	add(g1Bytes, &p.c)
	add(g2Bytes, &p.v[0], &p.v[1])
	add(g1Bytes, &p.w[0], &p.w[1])
	add(g2Bytes, &p.vOpening[0], &p.vOpening[1])
	add(g1Bytes, &p.wOpening[0], &p.wOpening[1])
	return fields
}

func (p *proof) encode() ([]byte, error) {
	n := 1 << len(p.rounds)
	data := make([]byte, Size(n))
	binary.LittleEndian.PutUint32(data[productsBytes:], uint32(n))
	for _, f := range p.fields() {
		switch dst := data[f.first:f.end]; value := f.value.(type) {
		case *g1:
			*(*[g1Bytes]byte)(dst) = value.Bytes()
		case *g2:
			*(*[g2Bytes]byte)(dst) = value.Bytes()
		case *gt:
			torus, err := value.CompressTorus()
			if err != nil {
				return nil, fmt.Errorf("%w: a product of the proofs' pairings is 1, which the format cannot hold", snark.ErrBadInput)
			}
			for i, x := range coordinates(&torus) {
				fp.LittleEndian.PutElement((*[fp.Bytes]byte)(dst[i*fp.Bytes:]), *x)
			}
		}
	}
	return data, nil
}

func coordinates(x *bls12381.E6) []*fp.Element {
	return []*fp.Element{&x.B0.A0, &x.B0.A1, &x.B1.A0, &x.B1.A1, &x.B2.A0, &x.B2.A1}
}

// decode reads the aggregate of n proofs, and checks that every element is canonical and
// in its group. It allocates by n, whatever data claims. Like the chain, it ignores bytes
// past the end.
func decode(ctx context.Context, data []byte, n int) (*proof, error) {
	if len(data) < Size(n) {
		return nil, fmt.Errorf("%w: it has %d bytes, and an aggregate of %d proofs has %d", snark.ErrInvalidProof, len(data), n, Size(n))
	}
	if count := binary.LittleEndian.Uint32(data[productsBytes:]); count != uint32(Padded(n)) {
		return nil, fmt.Errorf("%w: it claims to hold %d proofs, and %d are padded to %d", snark.ErrInvalidProof, count, n, Padded(n))
	}
	p := &proof{rounds: make([]round, roundsFor(n))}
	fields := p.fields()
	faults := make([]error, len(fields))
	err := parallel.Chunks(ctx, len(fields), 1, func(i, _ int) error {
		faults[i] = decodeElement(fields[i].value, data[fields[i].first:fields[i].end])
		return faults[i]
	})
	if i := slices.IndexFunc(faults, func(err error) bool { return err != nil }); i >= 0 {
		return nil, fmt.Errorf("%w: the element at byte %d is malformed: %w", snark.ErrInvalidProof, fields[i].first, faults[i])
	}
	return p, err
}

// decodeElement needs src to end with the element, which keeps SetBytes from reading an
// uncompressed point.
func decodeElement(value any, src []byte) (err error) {
	switch value := value.(type) {
	case *g1:
		_, err = value.SetBytes(src)
	case *g2:
		_, err = value.SetBytes(src)
	case *gt:
		var torus bls12381.E6
		for i, x := range coordinates(&torus) {
			if *x, err = fp.LittleEndian.Element((*[fp.Bytes]byte)(src[i*fp.Bytes:])); err != nil {
				return err
			}
		}
		if *value = torus.DecompressTorus(); !value.IsInSubGroup() {
			return errors.New("it is not in GT")
		}
	}
	return err
}
