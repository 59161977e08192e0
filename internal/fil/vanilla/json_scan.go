package vanilla

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/bits"
	"slices"
	"strconv"

	"github.com/kilnzk/kiln/internal/fil"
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
