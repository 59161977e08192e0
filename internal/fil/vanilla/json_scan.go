package vanilla

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strconv"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// A scanner reads JSON in one pass, into the values that its caller expects, and
// stops a list at its limit.
//
// It is hand-written for two reasons. On the tokens of jsontext v1.27.2 the same readers take
// several times as long for a 32 GiB C1 (39 MB, ten million numbers). And jsontext
// refuses a line break in a string, which base64(1) writes every 76 characters.
type scanner struct {
	data []byte
	pos  int
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.pos < len(s.data); s.pos++ {
		if c := s.data[s.pos]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

// accept consumes c if it is next.
func (s *scanner) accept(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.pos++
	return true
}

// acceptWord consumes a literal such as null if it is next.
func (s *scanner) acceptWord(word string) bool {
	if s.peek() != word[0] || !bytes.HasPrefix(s.data[s.pos:], []byte(word)) {
		return false
	}
	s.pos += len(word)
	return true
}

// expected describes what stands in the place of want.
func (s *scanner) expected(want string) error {
	s.peek()
	rest := s.data[s.pos:]
	if len(rest) < len("false") && !bytes.ContainsAny(rest, "]}") {
		return fmt.Errorf("byte %d: %w", len(s.data), errCutOff)
	}
	line := 1 + bytes.Count(s.data[:s.pos], []byte("\n"))
	return fmt.Errorf("line %d, byte %d: expected %s, found %.20q", line, s.pos, want, rest)
}

// end checks that nothing follows the value.
func (s *scanner) end() error {
	if s.peek(); s.pos < len(s.data) {
		return fmt.Errorf("byte %d: %.20q follows the end of the JSON value", s.pos, s.data[s.pos:])
	}
	return nil
}

// sequence reads items that stand between two brackets, with commas among them.
func (s *scanner) sequence(brackets string, readItem func(i int) error) error {
	if !s.accept(brackets[0]) {
		return s.expected(brackets[:1])
	}
	if s.accept(brackets[1]) {
		return nil
	}
	for i := 0; ; i++ {
		if err := readItem(i); err != nil {
			return err
		}
		if s.accept(brackets[1]) {
			return nil
		}
		if !s.accept(',') {
			return s.expected("a comma or " + brackets[1:])
		}
		if s.peek() == brackets[1] {
			return s.expected("no comma after the last item")
		}
	}
}

// array reads an array of at most limit items.
func (s *scanner) array(limit int, readItem func(i int) error) error {
	return s.sequence("[]", func(i int) error {
		if i == limit {
			return fmt.Errorf("has more than %d items", limit)
		}
		return atIndex(i, readItem(i))
	})
}

// members calls readValue for each member of an object, except those that are null.
func (s *scanner) members(readValue func(key []byte) error) error {
	return s.sequence("{}", func(int) error {
		key, err := s.text()
		if err != nil {
			return err
		}
		if !s.accept(':') {
			return s.expected("a colon")
		}
		if s.acceptWord("null") {
			return nil
		}
		return readValue(key)
	})
}

// A member is a key of an object, and how to read its value.
type member struct {
	key  string
	read func() error
}

// find returns the index of the member with a key, in any case, or -1.
func find(members []member, key []byte) int {
	return slices.IndexFunc(members, func(m member) bool { return bytes.EqualFold(key, []byte(m.key)) })
}

func errTwice(m member) error { return fmt.Errorf("has the key %s twice", strconv.Quote(m.key)) }

// someOf reads an object, and returns one bit for each of the members that it has.
// Keys match in any order and case. Other keys are skipped.
func (s *scanner) someOf(members ...member) (seen uint, err error) {
	return s.someOfNoting(nil, members...)
}

// someOfNoting is someOf that tells each of later about the keys that it skips.
func (s *scanner) someOfNoting(later []*deferred, members ...member) (seen uint, err error) {
	err = s.members(func(key []byte) error {
		i := find(members, key)
		switch {
		case i < 0:
			for _, d := range later {
				d.note(key, s.pos)
			}
			return s.skip(maxNesting)
		case seen>>i&1 == 1:
			return errTwice(members[i])
		}
		seen |= 1 << i
		return within(members[i].key, members[i].read())
	})
	return seen, err
}

// object is someOf for an object that must have every member.
func (s *scanner) object(members ...member) error {
	seen, err := s.someOf(members...)
	if err != nil {
		return err
	}
	return requireAll(seen, members)
}

// deferred holds members that have a meaning only beside certain others. Unless it is
// read, they may hold anything, like any unknown key.
type deferred struct {
	members []member
	starts  []int // of their values, or 0
	seen    uint  // as someOf returns it
	twice   error
}

func newDeferred(members ...member) *deferred {
	return &deferred{members: members, starts: make([]int, len(members))}
}

func (d *deferred) note(key []byte, start int) {
	if i := find(d.members, key); i >= 0 && d.starts[i] > 0 {
		d.twice = errTwice(d.members[i])
	} else if i >= 0 {
		d.starts[i], d.seen = start, d.seen|1<<i
	}
}

func (s *scanner) readDeferred(d *deferred) error {
	defer func(end int) { s.pos = end }(s.pos)
	for i, start := range d.starts {
		if s.pos = start; start == 0 {
			continue
		}
		if err := d.members[i].read(); err != nil {
			return within(d.members[i].key, err)
		}
	}
	return d.twice
}

func requireAll(seen uint, members []member) error {
	if i := bits.TrailingZeros(^seen); i < len(members) {
		return fmt.Errorf("the key %s is missing or null", strconv.Quote(members[i].key))
	}
	return nil
}

// skip passes over any value that nests no deeper than depth.
func (s *scanner) skip(depth int) error {
	if depth == 0 {
		return fmt.Errorf("byte %d: values nest more than %d deep", s.pos, maxNesting)
	}
	switch s.peek() {
	case '{':
		return s.members(func([]byte) error { return s.skip(depth - 1) })
	case '[':
		if depth > 1 && s.compactBytes32(new([fil.NodeBytes]byte)) {
			return nil
		}
		return s.sequence("[]", func(int) error { return s.skip(depth - 1) })
	case '"':
		_, err := s.text()
		return err
	}
	if token := s.token(); json.Valid(token) {
		s.pos += len(token)
		return nil
	}
	return s.expected("a value")
}

// token returns the number or literal that comes next, without consuming it.
func (s *scanner) token() []byte {
	s.peek()
	rest := s.data[s.pos:]
	if end := bytes.IndexAny(rest, ",]} \t\r\n"); end >= 0 {
		return rest[:end]
	}
	return rest
}

// text reads a string. The result may alias the input.
func (s *scanner) text() ([]byte, error) {
	if !s.accept('"') {
		return nil, s.expected("a string")
	}
	start := s.pos
	for escaped := true; escaped; {
		quote := bytes.IndexByte(s.data[s.pos:], '"')
		if quote < 0 {
			s.pos = len(s.data)
			return nil, s.expected("a closing quote")
		}
		backslashes := quote - len(bytes.TrimRight(s.data[s.pos:s.pos+quote], `\`))
		s.pos, escaped = s.pos+quote+1, backslashes%2 == 1
	}
	if raw := s.data[start : s.pos-1]; bytes.IndexByte(raw, '\\') < 0 {
		return raw, nil
	}
	var unescaped string
	if err := json.Unmarshal(s.data[start-1:s.pos], &unescaped); err != nil {
		return nil, fmt.Errorf("byte %d: %w", start, err)
	}
	return []byte(unescaped), nil
}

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
