package bytesize

import (
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var sizes = map[string]int64{
	"32GiB": 32 << 30, "32 gib": 32 << 30, " 32\tGIB\r\n": 32 << 30, "34359738368": 32 << 30,
	"2KiB": 2048, "2048 B": 2048, "2048 bytes": 2048, "512MiB": 512 << 20, "1TiB": 1 << 40,
	"16GB": 16e9, "3 MB": 3e6, "7kB": 7000, "2TB": 2e12,
	"1.5GiB": 3 << 29, "0.1KiB": 102, "0": 0, "010": 10, "9223372036854775807": math.MaxInt64,
}

var refusals = map[string]string{
	"": "not a number", "GiB": "not a number", "-1": "not a number", "1.2.3GiB": "not a number", ".": "not a number",
	"32G": "GiB (binary) or GB (decimal)", "32 gigs": `unknown unit "gigs"`, "1,5GiB": "unknown unit",
	"1e9": "unknown unit", "0x10": "unknown unit", "1.5": "whole number",
	"9223372036854775808": "too large", "8388608TiB": "too large", strings.Repeat("1", 65): "longer than",
}

func TestParse(t *testing.T) {
	for text, want := range sizes {
		got, err := Parse(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for text, want := range refusals {
		_, err := Parse(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestFormat(t *testing.T) {
	for n, want := range map[int64]string{
		0: "0 B", 1023: "1023 B", 2048: "2 KiB", 47_373_928_632: "44.1 GiB", 5000 * TiB: "5000 TiB", -3 * MiB: "-3 MiB",
	} {
		assert.Equal(t, want, Format(n))
	}
}

func FuzzParse(f *testing.F) {
	for text := range sizes {
		f.Add(text)
	}
	for text := range refusals {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		n, err := Parse(text)
		if err != nil {
			return
		}
		exact, err := Parse(strconv.FormatInt(n, 10))
		require.NoError(t, err)
		require.Equal(t, n, exact)
		if n < math.MaxInt64/2 {
			rounded, err := Parse(Format(n))
			require.NoError(t, err)
			require.InDelta(t, n, rounded, 0.051*float64(n))
		}
	})
}
