package vanilla

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"github.com/kilnzk/kiln/internal/fil"
)

var errTooLarge = fmt.Errorf("is larger than the limit of %d GiB, which no real input reaches", MaxBytes>>30)

// ReadFile returns the contents of an input file or pipe of at most MaxBytes.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > MaxBytes {
		return nil, fmt.Errorf("%s %w", path, errTooLarge)
	}
	contents := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	if _, err := contents.ReadFrom(io.LimitReader(file, MaxBytes+1)); err != nil {
		return nil, err
	}
	if contents.Len() > MaxBytes {
		return nil, fmt.Errorf("%s %w", path, errTooLarge)
	}
	return contents.Bytes(), nil
}

// isBincode tells bincode from text. A first byte cannot: a sector number or a
// count may well look like a bracket, a line end or a byte-order mark. But each of
// the bincode forms has a small 64-bit count near its start, and neither UTF-8 nor
// UTF-16 text has four zero bytes in a row.
func isBincode(data []byte) bool {
	return bytes.Contains(data[:min(len(data), 64)], make([]byte, 4))
}

// jsonText returns data as UTF-8 without a byte-order mark, or nil for bincode.
func jsonText(data []byte) ([]byte, error) {
	if len(data) > MaxBytes {
		return nil, errTooLarge
	}
	if isCompressed(data) {
		return nil, errors.New("is compressed: decompress it first")
	}
	if isBincode(data) {
		return nil, nil
	}
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xfe")):
		data = fromUTF16(data, binary.LittleEndian)
	case bytes.HasPrefix(data, []byte("\xfe\xff")):
		data = fromUTF16(data, binary.BigEndian)
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	switch start := bytes.TrimSpace(data); {
	case len(start) == 0:
		return nil, errors.New("is empty")
	case start[0] != '{' && start[0] != '[':
		return nil, fmt.Errorf("is neither JSON nor bincode: it starts with %.20q", start)
	}
	return data, nil
}

// isCompressed recognises gzip and zstd, unless their magic starts a vanilla proof by chance.
func isCompressed(data []byte) bool {
	magic := bytes.HasPrefix(data, []byte("\x1f\x8b\x08")) || bytes.HasPrefix(data, []byte("\x28\xb5\x2f\xfd"))
	return magic && !KindOf(data).IsPoSt() && KindOf(data) != fil.Snap
}

// fromUTF16 converts what PowerShell's redirection writes. Surrogates become
// U+FFFD; every value that is read is ASCII.
func fromUTF16(data []byte, order binary.ByteOrder) []byte {
	text := make([]byte, 0, len(data)/2)
	for ; len(data) >= 2; data = data[2:] {
		text = utf8.AppendRune(text, rune(order.Uint16(data)))
	}
	return text
}

// A C1 is a seal's vanilla proof, with the fields that only some encodings have.
type C1 struct {
	*Seal
	Proof        *fil.Registered // nil in bincode
	SectorNumber *uint64         // only in a wrapper
}

// ReadC1 reads a C1 output as JSON or as bincode, bare or in a wrapper.
func ReadC1(data []byte) (*C1, error) {
	c1, w, err := readC1OrWrapper(data)
	if w == nil {
		return c1, err
	}
	c1, inner, err := readC1OrWrapper(w.phase1Out)
	switch {
	case err != nil:
		return nil, fmt.Errorf("in Phase1Out: %w", err)
	case inner != nil:
		return nil, errors.New("is a wrapper around another wrapper: wrap a C1 output only once")
	case w.sectorSize != 0 && w.sectorSize != c1.Size:
		return nil, fmt.Errorf("has SectorSize %v, but Phase1Out is from a %v sector", w.sectorSize, c1.Size)
	}
	c1.SectorNumber = w.sectorNumber
	return c1, nil
}

func readC1OrWrapper(data []byte) (*C1, *wrapper, error) {
	text, err := jsonText(data)
	if err != nil {
		return nil, nil, err
	}
	if text != nil {
		return readC1JSON(text)
	}
	seal, err := readSealBincode(data)
	if err != nil {
		return nil, nil, err
	}
	return &C1{Seal: seal}, nil, nil
}

// SplitList returns the vanilla proofs in a file: a JSON array of base64 strings,
// or else one proof as it is.
func SplitList(data []byte) ([][]byte, error) {
	text, err := jsonText(data)
	if err != nil {
		return nil, fmt.Errorf("the file of vanilla proofs %w", err)
	}
	s := &scanner{data: text}
	if s.peek() != '[' {
		return [][]byte{data}, nil
	}
	var proofs [][]byte
	err = s.array(MaxProofs, func(int) error {
		proof, err := s.base64()
		proofs = append(proofs, proof)
		return err
	})
	if err := cmp.Or(err, s.end()); err != nil {
		return nil, fmt.Errorf("the list of base64 vanilla proofs: %w", err)
	}
	return proofs, nil
}

// KindOf guesses a payload's kind from its first counts, and returns 0 if they fit
// none. It does not check the rest.
func KindOf(payload []byte) fil.Kind {
	countAt := func(offset int) uint64 {
		d := decoder{data: payload, pos: min(offset, len(payload))}
		return d.u64()
	}
	switch {
	case !isBincode(payload):
		return fil.PoRep
	case countAt(40) == 1 && countAt(48) == maxSectorPaths:
		return fil.WinningPoSt
	case countAt(40) == 1:
		return fil.WindowPoSt
	case countAt(0) <= maxSealPartitions && countAt(8) <= maxSealChallenges && countAt(0) > 0:
		return fil.PoRep
	case countAt(32) <= maxApexLeaves && countAt(32) > 0:
		return fil.Snap
	}
	return 0
}
