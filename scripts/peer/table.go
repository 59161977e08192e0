//go:build peer

package main

import (
	"fmt"
	"io"
	"time"
)

// A table is written as Markdown, a row at a time, so that a failure loses no
// earlier result.
type table struct{ out io.Writer }

func newTable(out io.Writer, card string) table {
	fmt.Fprintf(out, "| %-46s | %9s | %9s | %11s |\n", card, "kiln, ms", "peer, ms", "peer / kiln")
	fmt.Fprintln(out, "|---|--:|--:|--:|")
	return table{out}
}

func (t table) add(work string, ours, theirs time.Duration) {
	a, b := 1e3*ours.Seconds(), 1e3*theirs.Seconds()
	fmt.Fprintf(t.out, "| %-46s | %9.2f | %9.2f | %11.2f |\n", work, a, b, b/a)
}
