package gpu

// An evictionPolicy says which of other keys' allocations a request may evict.
type evictionPolicy int

const (
	evictNothing evictionPolicy = iota
	evictCheap
	evictAny // costly ones too, but only if that grants the request whole
)

// A request is for VRAM. It may be granted in part, in multiples of unit.
type request struct {
	bytes, unit int
	policy      evictionPolicy
}

// A holding is another key's VRAM, which is evicted whole. A costly one takes far more than its own size
// to refill.
type holding struct {
	bytes  int
	costly bool
}

// grantRequests grants requests in order, out of the free bytes and then of the holdings. It returns the
// indexes of the holdings to evict: the cheap ones before the costly, and otherwise in order. free is
// negative if large keys already use part of the small keys' reserve.
func grantRequests(free int, requests []request, holdings []holding) (grants, victims []int) {
	within := [...]int{evictNothing: free, evictCheap: free, evictAny: free}
	for _, h := range holdings {
		if within[evictAny] += h.bytes; !h.costly {
			within[evictCheap] += h.bytes
		}
	}
	granted := 0
	for _, w := range requests {
		grant := w.bytes
		if grant > 0 && granted+grant > within[w.policy] {
			grant = max(0, within[min(w.policy, evictCheap)]-granted) / w.unit * w.unit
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
