package plan

import (
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

var limitNames = map[Limit]string{LimitRAM: "RAM", LimitVRAM: "VRAM", LimitDisk: "the disk", LimitLink: "kernels or link"}

// WriteText prints the plan for people.
func (p *Plan) WriteText(out io.Writer) error {
	size, h, form := bytesize.Format, p.Host, "derived"
	if h.PlainKeys {
		form = "plain"
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "%d × %s of VRAM at %s, %s keys on a disk of %s, %d of each proof in flight\n\n",
		h.Cards, size(h.VRAM), formatRate(int64(h.Link)), form, formatRate(int64(h.Disk)), h.InFlight)
	p.writeProofs(w)

	r := p.RAM
	fmt.Fprintf(w, "\nRAM\t%s, and up to %s in a daemon that runs for long\n", size(r.Total), size(r.Most))
	fmt.Fprintf(w, "\twitnesses %s, circuits %s, inputs %s, pinned ring %s, program and driver %s\n",
		size(r.Witnesses), size(r.Circuits), size(r.Inputs), size(r.Ring), size(r.Base))
	fmt.Fprintf(w, "Disk\t%s of keys\n", size(p.DiskBytes))
	if p.KeyCacheBytes > 0 {
		fmt.Fprintf(w, "Key cache\t%s more is pinned while the host can spare it, and saves copying\n", size(p.KeyCacheBytes))
	}
	if rest := p.PageCacheBytes - p.KeyCacheBytes; rest > 0 {
		fmt.Fprintf(w, "Page cache\t%s more keeps the streamed points off the disk\n", size(rest))
	}
	if b := p.Budget; b != nil {
		fmt.Fprintf(w, "The daemon's budget\t%s\n", DescribeBudget(b))
	}
	for _, proof := range p.Proofs {
		if proof.Refusal != "" {
			fmt.Fprintf(w, "\n%s cannot be proved: %s.\n", proof.Circuit, proof.Refusal)
		} else if proof.InFlight < h.InFlight {
			fmt.Fprintf(w, "\nThe daemon's queue holds %d of the %d %s requests, and the others wait for room.\n", proof.InFlight, h.InFlight, proof.Circuit)
		}
	}
	switch {
	case p.RAMSuffices == nil && p.PageCacheBytes > 0:
		fmt.Fprintln(w, "\nThis takes the page cache to hold the streamed points. With --ram, the plan says what comes from the disk, and what copying the key cache saves.")
	case p.RAMSuffices == nil:
	case !*p.RAMSuffices:
		fmt.Fprintf(w, "\n%s of RAM is too little, after the margin that kiln leaves to the system.\n", size(h.RAM))
	case !*p.PageCacheSuffices:
		fmt.Fprintf(w, "\n%s of RAM is enough, but not for that page cache and a margin: it leaves %s, and a change of key may read from the disk too.\n",
			size(h.RAM), size(p.pageCacheAlone()))
	default:
		fmt.Fprintf(w, "\n%s of RAM is enough, page cache included.\n", size(h.RAM))
	}
	fmt.Fprintln(w)
	for _, proof := range p.Proofs {
		fmt.Fprintf(w, "%s is limited by %s: %s.\n", proof.Circuit, limitNames[proof.Limit], p.Explain(proof))
	}
	fmt.Fprintln(w, "\nTimes are between proofs, with all cards at work. The link's is a lower bound and the disk's an estimate. `kiln bench batch` measures a card's kernels.")
	return w.Flush()
}

// pageCacheAlone returns the room that the key cache leaves. It needs Host.RAM.
func (p *Plan) pageCacheAlone() int64 { return max(0, *p.PageCacheLeftBytes-p.KeyCacheBytes) }

// DescribeBudget says how the daemon divides its memory.
func DescribeBudget(b *config.MemoryPlan) string {
	size := bytesize.Format
	return fmt.Sprintf("%s: %s for witnesses and keys, %s for requests, %s for the rest", size(b.Total), size(b.Engine), size(b.Requests), size(b.Runtime))
}

// writeProofs gives each circuit a column.
func (p *Plan) writeProofs(w io.Writer) {
	size := bytesize.Format
	row := func(title string, cell func(Proof) string) {
		for _, proof := range p.Proofs {
			title += "\t" + cell(proof)
		}
		fmt.Fprintln(w, title)
	}
	answer := map[bool]string{true: "yes", false: "no"}
	row("", func(f Proof) string { return f.Circuit })
	row("VRAM while it runs", func(f Proof) string { return size(f.VRAMBytes) })
	row("Points that a proof reads", func(f Proof) string { return size(f.PointBytes) })
	row("  of those, on the card", func(f Proof) string { return size(f.ResidentBytes) })
	row("All of H on the card", func(f Proof) string { return answer[f.WholeH] })
	row("Witness on the card", func(f Proof) string { return answer[f.WitnessOnCard] })
	row("RAM of its own", func(f Proof) string { return size(f.RAMBytes) })
	row("Disk", func(f Proof) string { return size(f.DiskBytes) })
	row("Traffic a proof", func(f Proof) string { return size(f.TrafficBytes) })
	row("  of that, key traffic", func(f Proof) string { return size(f.FileBytes) })
	row("  of that, copied by the CPU", func(f Proof) string { return size(f.CopiedBytes) })
	row("The link's time a proof", func(f Proof) string { return fmt.Sprintf("%.3f s", f.LinkSeconds) })
	if p.PageCacheLeftBytes != nil {
		row("Read from the disk a proof", func(f Proof) string { return size(f.DiskReadBytes) })
		row("The disk's time a proof", func(f Proof) string { return fmt.Sprintf("%.3f s", f.DiskSeconds) })
	}
	row("Limited by", func(f Proof) string { return limitNames[f.Limit] })
}
