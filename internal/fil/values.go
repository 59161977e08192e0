package fil

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/ipfs/go-cid"
	"github.com/multiformats/go-multihash"
)

// ErrNotInField means that 32 bytes are not a canonical field element.
var ErrNotInField = errors.New("field element out of range")

// Element reads a field element from its 32 little-endian bytes.
func Element(b *[NodeBytes]byte) (fr.Element, error) {
	x, err := fr.LittleEndian.Element(b)
	if err != nil {
		return x, ErrNotInField
	}
	return x, nil
}

// Bytes is the inverse of Element.
func Bytes(x fr.Element) (b [NodeBytes]byte) {
	fr.LittleEndian.PutElement(&b, x)
	return b
}

// ParseMinerID reads an actor id, as a number or as an address such as f01000 or
// t01000.
func ParseMinerID(text string) (uint64, error) {
	digits := strings.ToLower(strings.TrimSpace(text))
	if strings.HasPrefix(digits, "f0") || strings.HasPrefix(digits, "t0") {
		digits = digits[2:]
	}
	id, err := strconv.ParseUint(digits, 10, 63)
	if err != nil {
		return 0, fmt.Errorf("%.100q is not a miner id: give a number such as 1000, or an ID address such as f01000", text)
	}
	return id, nil
}

// ParseHex32 reads 32 bytes of hex, in either case, with or without 0x.
func ParseHex32(text string) ([]byte, error) {
	digits := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "0x")
	if strings.Trim(digits, "0123456789abcdef") != "" {
		return nil, fmt.Errorf("%.100q is not hex: give 64 hex digits", text)
	}
	if len(digits) != 2*NodeBytes {
		return nil, fmt.Errorf("%.100q has %d hex digits: give 64", text, len(digits))
	}
	return hex.DecodeString(digits)
}

// A CommitmentKind tells comm_r from comm_d. Their CIDs differ, which catches
// arguments in the wrong order.
type CommitmentKind struct {
	name        string
	codec, hash uint64
}

// Sealed returns the kind of comm_r, whose CIDs start with "bagb".
func Sealed() CommitmentKind {
	return CommitmentKind{"a sealed CID (bagb...)", cid.FilCommitmentSealed, multihash.POSEIDON_BLS12_381_A1_FC1}
}

// Unsealed returns the kind of comm_d, whose CIDs start with "baga".
func Unsealed() CommitmentKind {
	return CommitmentKind{"an unsealed CID (baga...)", cid.FilCommitmentUnsealed, multihash.SHA2_256_TRUNC254_PADDED}
}

// CID returns the CID of a commitment.
func (k CommitmentKind) CID(commitment fr.Element) cid.Cid {
	digest := Bytes(commitment)
	hash, _ := multihash.Encode(digest[:], k.hash) // documented never to fail
	return cid.NewCidV1(k.codec, hash)
}

// FromCID returns the commitment in a CID.
func (k CommitmentKind) FromCID(c cid.Cid) (fr.Element, error) {
	if !c.Defined() {
		return fr.Element{}, fmt.Errorf("the CID is undefined: give %s", k.name)
	}
	hash, err := multihash.Decode(c.Hash())
	if err != nil || c.Type() != k.codec || hash.Code != k.hash || len(hash.Digest) != NodeBytes {
		return fr.Element{}, fmt.Errorf("%.100s is not %s", c, k.name)
	}
	return Element((*[NodeBytes]byte)(hash.Digest))
}

// FromBytes reads a commitment's 32 bytes, or its CID in binary.
func (k CommitmentKind) FromBytes(b []byte) (fr.Element, error) {
	if len(b) == NodeBytes {
		return Element((*[NodeBytes]byte)(b))
	}
	c, err := cid.Cast(b)
	if err != nil {
		return fr.Element{}, fmt.Errorf("has %d bytes: give 32, or %s in binary", len(b), k.name)
	}
	return k.FromCID(c)
}

// Parse returns the 32 bytes of a commitment written as hex or as a CID.
func (k CommitmentKind) Parse(text string) ([]byte, error) {
	raw, hexErr := ParseHex32(text)
	if hexErr == nil {
		return raw, nil
	}
	c, err := cid.Decode(strings.TrimSpace(text))
	if err != nil {
		return nil, fmt.Errorf("%w, or %s", hexErr, k.name)
	}
	commitment, err := k.FromCID(c)
	if err != nil {
		return nil, err
	}
	b := Bytes(commitment)
	return b[:], nil
}
