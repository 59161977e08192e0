package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// A Link is the rate at which a card takes pinned memory, in bytes a second.
type Link int64

// UsualLink is PCIe 4 with 16 lanes.
const UsualLink Link = 25e9

// links are about four fifths of the nominal rates, which is what uploads reach.
var links = map[string]Link{
	"pcie3": 12e9, "pcie3x8": 6e9, "pcie3x4": 3e9,
	"pcie4": UsualLink, "pcie4x8": 12.5e9, "pcie4x4": 6.25e9,
	"pcie5": 50e9, "pcie5x8": 25e9, "pcie5x4": 12.5e9,
}

// LinkNames returns the names that ParseLink knows.
func LinkNames() []string { return slices.Sorted(maps.Keys(links)) }

// ParseLink reads a name, or a rate such as "20GB/s".
func ParseLink(text string) (Link, error) {
	if link, ok := links[strings.TrimSuffix(strings.ToLower(strings.ReplaceAll(text, " ", "")), "x16")]; ok {
		return link, nil
	}
	if rate, ok := parseRate(text); ok {
		return Link(rate), nil
	}
	return 0, errors.New("use pcie3, pcie4 or pcie5, with x8 or x4 after it for a narrow slot, or a rate such as 20GB/s")
}

func parseRate(text string) (bytesPerSecond int64, ok bool) {
	size, isRate := strings.CutSuffix(text, "/s")
	rate, err := bytesize.Parse(size)
	return rate, isRate && err == nil && rate > 0
}

func formatRate(bytesPerSecond int64) string {
	return fmt.Sprintf("%.3g GB/s", float64(bytesPerSecond)/1e9)
}
