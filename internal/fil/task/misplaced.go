package task

import (
	"fmt"
	"strings"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/statement"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
)

// opens reports whether a readable entry's paths open the nodes that claim asks of its
// sector at a position of the whole proof.
func (e *postEntry) opens(claim *statement.PoSt, position uint64) bool {
	for i := range e.Paths {
		if e.Paths[i].Node() != claim.Challenge(e.Number, position, i) {
			return false
		}
	}
	return true
}

// countMatches counts the readable entries that open the nodes that claim asks for.
func countMatches(claim *statement.PoSt, entries []postEntry) (matches int) {
	for i := range entries {
		if e := &entries[i]; e.readable && e.opens(claim, claim.Position(e.slot)) {
			matches++
		}
	}
	return matches
}

// blameRequest explains misplaced entries, which are sound in themselves and open other
// nodes than claim asks for. Their sectors are healthy, and a node must not skip them for
// a mistake in the request. It returns nil if no other claim fits better and at least as
// many entries are in place: then these few are stale.
func blameRequest(claim *statement.PoSt, entries []postEntry, misplaced []*postEntry) error {
	first := misplaced[0]
	position, found := findPosition(*claim, first)
	claims := []statement.PoSt{*claim}
	if slot := uint64(first.slot); found && position >= slot {
		claims = append(claims, *claim)
		claims[1].FirstPartition = (position - slot) / uint64(claim.Proof.PoSt().Sectors)
	}
	best, matches := *claim, countMatches(claim, entries)
	for _, proof := range append([]fil.Registered{claim.Proof}, claim.Proof.Versions()...) {
		for _, other := range claims {
			other.Proof = proof
			if n := countMatches(&other, entries); n > matches {
				best, matches = other, n
			}
		}
	}
	if best.Proof != claim.Proof || best.FirstPartition != claim.FirstPartition {
		return otherClaim(claim, &best)
	}
	if found && claim.Proof.ChallengesBySlot() {
		return fmt.Errorf("the vanilla proof of sector %d was read for position %d, and is now at position %d: with registered proof %d "+
			"the challenges depend on that, so read the vanilla proofs again after adding or leaving out a sector",
			first.Number, position, claim.Position(first.slot), claim.Proof.Number)
	}
	if len(misplaced) <= matches {
		return nil
	}
	return fmt.Errorf("%d of %d vanilla proofs are sound, but open other nodes than the chain asks for: check the randomness, or read them again for it",
		len(misplaced), len(entries))
}

// findPosition searches for the position in a WindowPoSt of version 1 that e's challenges
// are those of.
func findPosition(claim statement.PoSt, e *postEntry) (position uint64, found bool) {
	if claim.Proof.Kind != fil.WindowPoSt {
		return 0, false
	}
	claim.Proof = claim.Proof.Versions()[0]
	for position := range uint64(vanilla.MaxProofs) {
		if e.opens(&claim, position) {
			return position, true
		}
	}
	return 0, false
}

func otherClaim(given, fitting *statement.PoSt) error {
	var differences []string
	if fitting.Proof != given.Proof {
		differences = append(differences, fmt.Sprintf("for registered proof %d, not %d", fitting.Proof.Number, given.Proof.Number))
	}
	if fitting.FirstPartition != given.FirstPartition {
		differences = append(differences, fmt.Sprintf("for partition %d, not %d", fitting.FirstPartition, given.FirstPartition))
	}
	return fmt.Errorf("the vanilla proofs are %s: correct the request, or read them again", strings.Join(differences, ", and "))
}
