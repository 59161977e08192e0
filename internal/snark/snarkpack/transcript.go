package snarkpack

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
)

// A message is what one challenge hashes.
type message []byte

func newMessage(tag string) message { return message("snarkpack-v1" + tag) } // in version 2 too

func (m message) scalar(x fr.Element) message {
	var b [fr.Bytes]byte
	fr.LittleEndian.PutElement(&b, x)
	return append(m, b[:]...)
}

func (m message) g1(points ...g1) message {
	for _, p := range points {
		b := p.Bytes()
		m = append(m, b[:]...)
	}
	return m
}

func (m message) g2(points ...g2) message {
	for _, p := range points {
		b := p.Bytes()
		m = append(m, b[:]...)
	}
	return m
}

// gt appends elements uncompressed: twelve little-endian coordinates, the lowest first.
func (m message) gt(values ...gt) message {
	for _, x := range values {
		b := x.Bytes()
		slices.Reverse(b[:])
		m = append(m, b[:]...)
	}
	return m
}

func (m message) round(r *round) message {
	lt, rt := &r[left], &r[right]
	return m.gt(lt.ab, rt.ab).g1(lt.c, rt.c).gt(lt.comAB[:]...).gt(rt.comAB[:]...).gt(lt.comC[:]...).gt(rt.comC[:]...)
}

// challenge appends 1, 2, … until the digest's low 255 bits are a scalar above 1.
func (m message) challenge() fr.Element {
	for counter := uint64(1); ; counter++ {
		m = binary.BigEndian.AppendUint64(m, counter)
		digest := sha256.Sum256(m)
		digest[31] &= 0x7f
		if x, err := fr.LittleEndian.Element(&digest); err == nil && !x.IsZero() && !x.IsOne() {
			return x
		}
	}
}

// A transcript derives a proof's challenges. Its functions are called in the order in which
// they stand here.
type transcript struct {
	commitments fr.Element   // their hash
	r           fr.Element   // proof i has the weight rⁱ
	last        fr.Element   // the challenge that the next one chains from
	y           []fr.Element // one for each round
}

// newTranscript reads only the claim's commitments.
func newTranscript(claim *products, binding [32]byte) *transcript {
	t := &transcript{commitments: newMessage("hcom").gt(claim.comAB[:]...).gt(claim.comC[:]...).challenge()}
	m := binary.LittleEndian.AppendUint64(newMessage("random-r").scalar(t.commitments), uint64(len(binding)))
	t.r = message(append(m, binding[:]...)).challenge()
	return t
}

func (t *transcript) addClaim(claim *products) {
	t.last = newMessage("gipa-0").scalar(t.commitments).gt(claim.ab).g1(claim.c).scalar(t.r).challenge()
}

// addRound returns the factors of the high halves: x in G1, and y = 1/x elsewhere.
func (t *transcript) addRound(r *round) (x, y fr.Element) {
	t.last = newMessage("gipa-" + strconv.Itoa(len(t.y))).scalar(t.last).round(r).challenge()
	t.y = append(t.y, t.last)
	return inverse(t.last), t.last
}

// openingPoint reads all of p but its openings.
func (t *transcript) openingPoint(p *proof) fr.Element {
	link := newMessage("gipa-extra-link").scalar(inverse(t.last)).g1(p.a).g2(p.b).g1(p.c).round(&p.rounds[len(p.rounds)-1]).challenge()
	return newMessage("random-z").scalar(link).g2(p.v[:]...).g1(p.w[:]...).g1(p.a).g2(p.b).g1(p.c).challenge()
}

// keyPolynomials returns the polynomials whose values at a secret are the logarithms of
// the folded keys. Over L rounds and for n = 2ᴸ, they are
//
//	v(X) = ∏ⱼ (1 + y[L−1−j]·X^(2ʲ))
//	w(X) = Xⁿ · ∏ⱼ (1 + x[L−1−j]·(X/r)^(2ʲ))
func (t *transcript) keyPolynomials() (v, w polynomial) {
	w.shift = 1 << len(t.y)
	scale := inverse(t.r)
	for _, y := range slices.Backward(t.y) {
		x := inverse(y)
		v.factors, w.factors = append(v.factors, y), append(w.factors, *x.Mul(&x, &scale))
		scale.Square(&scale)
	}
	return v, w
}
