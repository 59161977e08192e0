package gpu

// A reach says what a wish may take from other keys.
type reach int

const (
	onlyFree reach = iota
	cheapToo
	costlyToo // but only to be granted whole
)

// A wish is for VRAM. It may be granted in part, in multiples of unit.
type wish struct {
	bytes, unit int
	reach       reach
}

// A holding is another key's VRAM, which is given up whole. A costly one takes far more than
// its own size to refill.
type holding struct {
	bytes  int
	costly bool
}

// share grants wishes in order, out of the free bytes and then of the holdings. It returns
// the indexes of the holdings to give up: the cheap ones before the costly, and otherwise in
// order. free is negative if the reserve has been broken into.
func share(free int, wishes []wish, holdings []holding) (grants, victims []int) {
	within := [...]int{onlyFree: free, cheapToo: free, costlyToo: free}
	for _, h := range holdings {
		if within[costlyToo] += h.bytes; !h.costly {
			within[cheapToo] += h.bytes
		}
	}
	granted := 0
	for _, w := range wishes {
		grant := w.bytes
		if grant > 0 && granted+grant > within[w.reach] {
			grant = max(0, within[min(w.reach, cheapToo)]-granted) / w.unit * w.unit
		}
		grants, granted = append(grants, grant), granted+grant
	}
	for _, costly := range []bool{false, true} {
		for i, h := range holdings {
			if h.costly == costly && granted > max(0, free) {
				victims, free = append(victims, i), free+h.bytes
			}
		}
	}
	return grants, victims
}
