package vanilla

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"strconv"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// byteString reads bytes as Go writes them, in base64, or as serde does, in an array of
// numbers. Both write none as null too.
func (s *scanner) byteString() (data []byte, err error) {
	if s.acceptWord("null") {
		return nil, nil
	}
	if s.peek() != '[' {
		return s.base64()
	}
	err = s.array(MaxBytes, func(int) error {
		b, err := s.number(math.MaxUint8)
		data = append(data, byte(b))
		return err
	})
	return data, err
}

// base64 reads a string of base64, standard or URL-safe, padded or not.
func (s *scanner) base64() ([]byte, error) {
	text, err := s.text()
	if err != nil {
		return nil, err
	}
	if errors.Is(hexOrBase64(text), errHex) {
		return nil, errors.New("is hex, where base64 is needed: convert it with `xxd -r -p | base64`")
	}
	text = bytes.TrimRight(bytes.TrimSpace(text), "=")
	if data, ok := decodeOnAllCores(text); ok {
		return data, nil
	}
	encoding := base64.RawStdEncoding
	if bytes.IndexByte(text, '-') >= 0 || bytes.IndexByte(text, '_') >= 0 {
		encoding = base64.RawURLEncoding
	}
	return encoding.AppendDecode(nil, text)
}

// decodeOnAllCores reads a long text of standard base64 on one line, as nodes write it.
func decodeOnAllCores(text []byte) (data []byte, ok bool) {
	const chunk = 1 << 20 // a whole number of groups
	if len(text) <= chunk {
		return nil, false
	}
	encoding := base64.RawStdEncoding
	data = make([]byte, encoding.DecodedLen(len(text)))
	return data, nil == parallel.Chunks(context.Background(), len(text), chunk, func(first, end int) error {
		part := data[encoding.DecodedLen(first):encoding.DecodedLen(end)]
		if n, err := encoding.Decode(part, text[first:end]); err != nil || encoding.EncodedLen(n) != end-first { // Decode skips line ends
			return errors.New("not standard base64 on one line")
		}
		return nil
	})
}

// number reads a whole number of at most limit.
func (s *scanner) number(limit uint64) (uint64, error) {
	const safeDigits = 19 // any more might not fit 64 bits
	s.peek()
	var n uint64
	end := s.pos
	for ; end < len(s.data) && end-s.pos < safeDigits && s.data[end]-'0' <= 9; end++ {
		n = n*10 + uint64(s.data[end]-'0')
	}
	if end > s.pos && end < len(s.data) && n <= limit && (s.data[end] == ',' || s.data[end] == ']' || s.data[end] == '}') {
		s.pos = end
		return n, nil
	}
	return s.unusualNumber(limit)
}

// unusualNumber also takes the forms that a number has after passing through a
// tool that knows only floats or strings: 7.0 and "7".
func (s *scanner) unusualNumber(limit uint64) (uint64, error) {
	token := s.token()
	digits := token
	if len(token) > 2 && token[0] == '"' && token[len(token)-1] == '"' {
		digits = token[1 : len(token)-1]
	}
	n, err := strconv.ParseUint(string(digits), 10, 64)
	if err != nil {
		const exactFloats = 1 << 53
		f, floatErr := strconv.ParseFloat(string(digits), 64)
		if floatErr == nil && f >= 0 && f < exactFloats && f == math.Trunc(f) {
			n, err = uint64(f), nil
		}
	}
	if err != nil || n > limit {
		return 0, s.expected(fmt.Sprintf("a whole number from 0 to %d", limit))
	}
	s.pos += len(token)
	return n, nil
}

var errNot32Bytes = errors.New("is not an array of 32 numbers")

// bytes32 reads 32 bytes written as an array of numbers.
func (s *scanner) bytes32(dst *[fil.NodeBytes]byte) error {
	if s.compactBytes32(dst) {
		return nil
	}
	if !s.accept('[') {
		return s.expected("an array of 32 numbers")
	}
	for i := range dst {
		if i > 0 && !s.accept(',') {
			return s.wrongLength(']')
		}
		b, err := s.number(math.MaxUint8)
		if err != nil {
			return atIndex(i, err)
		}
		dst[i] = byte(b)
	}
	if !s.accept(']') {
		return s.wrongLength(',')
	}
	return nil
}

// compactBytes32 is bytes32 for the text that nodes write, and consumes nothing of any other.
// That is nearly all of a C1 output. Its numbers' lengths are random, so it does not branch on them.
func (s *scanner) compactBytes32(dst *[fil.NodeBytes]byte) bool {
	const longest = 1 + 4*fil.NodeBytes
	if s.peek() != '[' || len(s.data)-s.pos < longest {
		return false
	}
	text, at := s.data[s.pos:][:longest], 1
	var wrong uint32
	for i := range dst {
		word := binary.LittleEndian.Uint32(text[at:]) ^ 0x30303030 // digits become 0 to 9
		others := (word | (word&0x7f7f7f7f + 0x76767676)) & 0x80808080
		width := uint(bits.TrailingZeros32(others|1<<31)) - 7 // of the leading digits, in bits: at most 24
		digits := word << (24 - width)                        // hundreds, tens, units, and the separator
		value := digits&0xff*100 + digits>>8&0xff*10 + digits>>16&0xff
		separator := uint32(',')
		if i == len(dst)-1 {
			separator = ']'
		}
		wrong |= value>>8 | (digits>>24 ^ 0x30 ^ separator) | others&0x80
		dst[i], at = byte(value), at+int(width/8)+1
	}
	if wrong == 0 {
		s.pos += at
	}
	return wrong == 0
}

// wrongLength explains a missing separator in bytes32, where other is the one that
// an array of another length would have.
func (s *scanner) wrongLength(other byte) error {
	if s.peek() == other {
		return errNot32Bytes
	}
	return s.expected("a comma or ]")
}

func (s *scanner) element(dst *fr.Element) error {
	var b [fil.NodeBytes]byte
	err := s.bytes32(&b)
	if err == nil {
		*dst, err = fil.Element(&b)
	}
	return err
}

// elements reads an array of at most limit field elements.
func (s *scanner) elements(dst *[]fr.Element, limit int) error {
	var buffer [fil.LabelParents]fr.Element // the longest such array
	n := 0
	err := s.array(limit, func(i int) error { n++; return s.element(&buffer[i]) })
	*dst = append([]fr.Element(nil), buffer[:n]...)
	return err
}
