package bench

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/kilnzk/kiln/internal/sys/plain"
)

// A page collects a report's text. Tabs separate columns, which are aligned up to
// the next heading.
type page struct {
	text    bytes.Buffer
	columns *tabwriter.Writer
}

func newPage(h header, title string) *page {
	p := &page{}
	p.columns = tabwriter.NewWriter(&p.text, 0, 0, 3, ' ', 0)
	fmt.Fprintln(p.columns, title)
	if h.Error != "" {
		fmt.Fprintf(p.columns, "INCOMPLETE: %s\n", h.Error)
	}
	return p
}

// headingf starts a table.
func (p *page) headingf(format string, args ...any) {
	fmt.Fprintf(p.columns, "\n"+format+"\n", args...)
}

func (p *page) rowf(format string, args ...any) { fmt.Fprintf(p.columns, "  "+format+"\n", args...) }

func (p *page) writeTo(w io.Writer) error {
	_ = p.columns.Flush() // a bytes.Buffer takes every write
	var trimmed strings.Builder
	for line := range strings.Lines(p.text.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	_, err := io.WriteString(w, trimmed.String())
	return err
}

// seconds rounds a time to about three digits.
func seconds(s float64) string {
	switch {
	case s == 0:
		return "0 s"
	case s >= 0.9995:
		return threeDigits(s) + " s"
	case s >= 0.9995e-3:
		return threeDigits(s*1e3) + " ms"
	}
	return fmt.Sprintf("%.0f µs", s*1e6)
}

// threeDigits rounds a positive number without going over to an exponent.
func threeDigits(x float64) string {
	decimals := min(6, max(0, 2-math.Floor(math.Log10(x*1.0005))))
	return fmt.Sprintf("%.*f", int(decimals), x)
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

func (m machine) String() string {
	if m.Remote != "" {
		return m.Remote
	}
	threads := plain.Count(m.Threads, "CPU thread")
	if len(m.Cards) == 0 {
		return threads
	}
	text := strings.Join(m.Cards, ", ") + " with " + threads
	if kernels := slices.Compact(slices.Clone(m.Kernels)); len(kernels) > 0 && kernels[0] != "" {
		text += " (" + strings.Join(kernels, "; ") + ")"
	}
	return text
}
