package vanilla

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kilnzk/kiln/internal/fil"
)

var (
	errEmpty  = errors.New("is empty")
	errHex    = errors.New("is hex text: decode its digits first, with `xxd -r -p`")
	errBase64 = errors.New("is base64 text: decode it first, with `base64 -d`")

	hexText    = regexp.MustCompile(`^\s*"?(0[xX]|\\x)?([[:xdigit:]]\s*){64}`)
	base64Text = regexp.MustCompile(`^\s*"?([\w+/-]\r?\n?){64}`)
	jsonStart  = regexp.MustCompile(`^\s*[{[][[:print:]\s]{16}`)
)

// sniffBytes is how much of an input is looked at to name its encoding.
const sniffBytes = 1024

// isBincode tells bincode from text. A first byte cannot: a sector number or a
// count may well look like a bracket, a line end or a byte-order mark. But each of
// the bincode forms has a small 64-bit count near its start, and neither UTF-8 nor
// UTF-16 text has four zero bytes in a row.
func isBincode(data []byte) bool {
	return bytes.Contains(data[:min(len(data), 64)], make([]byte, 4))
}

// utf8Text decodes data as its byte-order mark says. Without a mark, it returns data itself.
func utf8Text(data []byte) ([]byte, error) {
	if len(data) == 0 || data[0] < utf8.RuneSelf {
		return data, nil
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}

// jsonText returns data as UTF-8 without a byte-order mark, or nil for bincode.
func jsonText(data []byte) ([]byte, error) {
	switch {
	case len(data) > MaxBytes:
		return nil, ErrTooLarge
	case isCompressed(data):
		return nil, errors.New("is compressed: decompress it first")
	case isBincode(data):
		return nil, nil
	}
	text, err := utf8Text(data)
	switch start := bytes.TrimSpace(text); {
	case err != nil:
		return nil, err
	case len(start) == 0:
		return nil, errEmpty
	case start[0] != '{' && start[0] != '[':
		return nil, cmp.Or(hexOrBase64(start), fmt.Errorf("is neither JSON nor bincode: it starts with %.20q", start))
	}
	return text, nil
}

// isCompressed recognises gzip and zstd, unless their magic starts a vanilla proof by chance.
func isCompressed(data []byte) bool {
	magic := bytes.HasPrefix(data, []byte("\x1f\x8b\x08")) || bytes.HasPrefix(data, []byte("\x28\xb5\x2f\xfd"))
	return magic && !KindOf(data).IsPoSt() && KindOf(data) != fil.Snap
}

// hexOrBase64 returns an error that names the encoding, if text starts like either.
func hexOrBase64(text []byte) error {
	switch start := text[:min(len(text), sniffBytes)]; {
	case hexText.Match(start) && bytes.ContainsAny(start, "0123456789"): // zeros in base64 are all As
		return errHex
	case base64Text.Match(start):
		return errBase64
	}
	return nil
}

// CheckRaw returns an error that names the encoding if data, which should be raw
// bytes, is hex, base64 or JSON text.
func CheckRaw(data []byte) error {
	if isBincode(data) {
		return nil
	}
	text, err := utf8Text(data[:min(len(data), sniffBytes)])
	if err == nil && jsonStart.Match(text) {
		return errors.New("is JSON, where raw bytes are needed")
	}
	return hexOrBase64(text)
}

// notBincode explains a payload that a bincode reader cannot start on.
func notBincode(data []byte) error {
	if len(data) == 0 {
		return errEmpty
	}
	return CheckRaw(data)
}

// JSON returns the UTF-8 text of a file that can only be JSON.
func JSON(data []byte) ([]byte, error) {
	text, err := jsonText(data)
	if err == nil && text == nil {
		err = errors.New("is binary, where JSON is needed")
	}
	return text, err
}
