// Package bytesize reads and writes amounts of memory such as "32GiB".
package bytesize

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"
)

// Binary units.
const (
	KiB = 1 << 10
	MiB = 1 << 20
	GiB = 1 << 30
	TiB = 1 << 40
)

// maxLength is well above the 19 digits of the largest size.
const maxLength = 64

// Parse reads a number of bytes, bare or with a unit: B, KiB, MiB, GiB, TiB, or
// the decimal kB, MB, GB, TB. Case and spaces around the number do not matter.
// With a unit the number may have a fraction, and is rounded down to whole
// bytes. "32G" is refused, as it could mean either kind of unit.
func Parse(text string) (int64, error) {
	if len(text) > maxLength {
		return 0, fmt.Errorf("size %.20q... is longer than %d characters", text, maxLength)
	}
	trimmed := strings.TrimSpace(text)
	suffix := strings.TrimLeft(trimmed, "0123456789.")
	number := trimmed[:len(trimmed)-len(suffix)]
	value, ok := new(big.Rat).SetString(number)
	if !ok {
		return 0, fmt.Errorf("size %q is not a number of bytes such as 32GiB or 34359738368", text)
	}
	unit, err := parseUnit(strings.TrimSpace(suffix))
	if err != nil {
		return 0, fmt.Errorf("size %q: %w", text, err)
	}
	if unit == 1 && !value.IsInt() {
		return 0, fmt.Errorf("size %q is not a whole number of bytes; add a unit such as GiB", text)
	}
	n := new(big.Int).Mul(value.Num(), big.NewInt(unit))
	if !n.Quo(n, value.Denom()).IsInt64() {
		return 0, fmt.Errorf("size %q is too large", text)
	}
	return n.Int64(), nil
}

func parseUnit(unit string) (int64, error) {
	switch strings.ToLower(unit) {
	case "", "b", "byte", "bytes":
		return 1, nil
	case "kib":
		return KiB, nil
	case "mib":
		return MiB, nil
	case "gib":
		return GiB, nil
	case "tib":
		return TiB, nil
	case "kb":
		return 1e3, nil
	case "mb":
		return 1e6, nil
	case "gb":
		return 1e9, nil
	case "tb":
		return 1e12, nil
	case "k", "m", "g", "t":
		return 0, fmt.Errorf("the unit is ambiguous; write %[1]siB (binary) or %[1]sB (decimal)", strings.ToUpper(unit))
	}
	return 0, fmt.Errorf("unknown unit %q; use B, KiB, MiB, GiB, TiB, kB, MB, GB or TB", unit)
}

// Format rounds n for people to read, as in "44.1 GiB", "2 KiB" or "512 B".
func Format(n int64) string {
	value, unit := float64(n), "B"
	for _, larger := range [...]string{"KiB", "MiB", "GiB", "TiB"} {
		if -1024 < value && value < 1024 {
			break
		}
		value, unit = value/1024, larger
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', 1, 64), ".0") + " " + unit
}
