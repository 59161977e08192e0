package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/filecoin-project/go-state-types/abi"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/circuits"
	"github.com/kilnzk/kiln/internal/fil/statement"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
	"github.com/kilnzk/kiln/internal/sys/parallel"
)

// A postEntry is one of a PoSt's payloads.
type postEntry struct {
	vanilla.PoStSector
	circuit fil.Circuit
	// numbered says that it starts like a vanilla proof, so Number is a sector's, and
	// readable that it decodes as one for the request's circuit.
	numbered, readable bool
	rank               uint64 // orders it: its sector's number, or else the rank of the payload before
	slot               int    // its sector's position in the proof
	err                error  // the first thing found wrong with it
}

func parsePoSt(ctx context.Context, req *Request) (*Task, error) {
	claim, err := postHeader(req)
	if err != nil {
		return nil, err
	}
	entries, size, err := readSectors(ctx, req)
	if err != nil {
		return nil, err
	}
	candidates, err := req.candidates(size)
	if err != nil {
		return nil, err
	}
	sectors := arrange(entries)
	for _, s := range sectors {
		claim.Sectors = append(claim.Sectors, statement.Sector{Number: s.Number, CommR: s.CommR})
	}
	claim.Proof = bestFit(candidates, func(proof fil.Registered) int {
		claim.Proof = proof
		return countMatches(claim, entries)
	})
	if limit := claim.Proof.PoSt().Sectors; req.Partition != nil && len(sectors) > limit {
		return nil, fmt.Errorf("one partition holds at most %d sectors of %v, not %d: give only its sectors, or no partition index", limit, size, len(sectors))
	}
	if err := checkSectors(ctx, claim, entries); err != nil {
		return nil, err
	}
	t := &Task{Proof: claim.Proof, Inputs: claim.Inputs()}
	for _, s := range sectors {
		t.Sectors = append(t.Sectors, s.Number)
	}
	for partition := range slices.Chunk(fillSlots(claim.Proof, sectors), claim.Proof.PoSt().Sectors) {
		t.Definitions = append(t.Definitions, circuits.PoSt(claim.Proof.Circuit, partition))
	}
	return t, nil
}

// postHeader returns the part of the statement that needs no payload.
func postHeader(req *Request) (*statement.PoSt, error) {
	if req.Kind == fil.WinningPoSt && len(req.Payloads) != 1 {
		return nil, fmt.Errorf("a winning-post takes the vanilla proof of one sector, not %d", len(req.Payloads))
	}
	claim := &statement.PoSt{}
	if req.Partition != nil {
		if *req.Partition < 0 {
			return nil, fmt.Errorf("the partition index %d is negative", *req.Partition)
		}
		claim.FirstPartition = uint64(*req.Partition)
	}
	if req.Randomness == nil {
		return claim, nil
	}
	var err error
	claim.Randomness, err = statement.Randomness(req.Randomness)
	return claim, err
}

// readSectors decodes every payload, and returns the sector size that most have.
func readSectors(ctx context.Context, req *Request) ([]postEntry, fil.SectorSize, error) {
	entries := make([]postEntry, len(req.Payloads))
	_, err := parallel.Each(ctx, len(entries), func(i int) error {
		e := &entries[i]
		e.PoStSector, e.circuit, e.err = vanilla.ReadPoStSector(req.Payloads[i])
		e.numbered = vanilla.KindOf(req.Payloads[i]).IsPoSt()
		return nil
	})
	if err != nil {
		return nil, 0, err
	}
	votes := map[fil.SectorSize]int{}
	for i := range entries {
		if entries[i].err == nil {
			votes[entries[i].circuit.Size]++
		}
	}
	if len(votes) == 0 {
		return nil, 0, listBadSectors(entries)
	}
	size := slices.MaxFunc(fil.SectorSizes(), func(a, b fil.SectorSize) int { return votes[a] - votes[b] })
	if stated, err := req.size(); err == nil && votes[stated] > 0 {
		size = stated
	}
	want, found := fil.Circuit{Kind: req.Kind, Size: size}, fil.Circuit{}
	for i := range entries {
		e := &entries[i]
		if e.readable = e.err == nil && e.circuit == want; e.err == nil && !e.readable {
			found, e.err = e.circuit, fmt.Errorf("is a proof for %v, not for %v", e.circuit, want)
		}
	}
	if !slices.ContainsFunc(entries, func(e postEntry) bool { return e.readable }) {
		return nil, 0, fmt.Errorf("the vanilla proofs are for %v, but the type is %v", found, req.Kind)
	}
	return entries, size, nil
}

// arrange gives each entry its slot, and returns the sectors in the order in which
// the chain's verifier takes them: ascending, and each once. The miner actor repeats
// a good sector in the place of each skipped one, so repeats are normal. Bad entries
// get slots too, so that their neighbours are judged where they were meant to be.
func arrange(entries []postEntry) []vanilla.PoStSector {
	order := make([]*postEntry, len(entries))
	var rank uint64
	for i := range entries {
		if order[i] = &entries[i]; order[i].numbered {
			rank = order[i].Number
		}
		order[i].rank = rank
	}
	slices.SortStableFunc(order, func(a, b *postEntry) int { return cmp.Compare(a.rank, b.rank) })
	var sectors []vanilla.PoStSector
	var sound *postEntry // the current sector's first readable proof
	for i, e := range order {
		if i == 0 || !e.numbered || !order[i-1].numbered || order[i-1].Number != e.Number {
			sectors, sound = append(sectors, e.PoStSector), nil
		}
		e.slot = len(sectors) - 1
		if e.err != nil {
			continue
		}
		if sound = cmp.Or(sound, e); e.CommR != sound.CommR {
			e.err = errors.New("an earlier proof of this sector has another comm_r")
		}
	}
	return sectors
}

// checkSectors lists the sectors that are damaged or stale, unless the request is at fault.
func checkSectors(ctx context.Context, claim *statement.PoSt, entries []postEntry) error {
	if err := findDamage(ctx, entries); err != nil {
		return err
	}
	if claim.Proof.ChallengesBySlot() && slices.ContainsFunc(entries, func(e postEntry) bool { return !e.numbered }) {
		return listBadSectors(entries) // the others' positions are a guess
	}
	var misplaced []*postEntry
	for i := range entries {
		if e := &entries[i]; e.err == nil && !e.opens(claim, claim.Position(e.slot)) {
			e.err = errors.New("its paths are sound, but open other nodes than the chain asks for: read its vanilla proof again")
			misplaced = append(misplaced, e)
		}
	}
	if misplaced == nil {
		return listBadSectors(entries)
	}
	return cmp.Or(blameRequest(claim, entries, misplaced), listBadSectors(entries))
}

// findDamage sets the error of each entry that is not sound in itself.
func findDamage(ctx context.Context, entries []postEntry) error {
	var paths []*vanilla.MerkleProof
	for i := range entries {
		for j := 0; entries[i].err == nil && j < len(entries[i].Paths); j++ {
			paths = append(paths, &entries[i].Paths[j])
		}
	}
	sound := make(soundPaths, len(paths))
	if err := sound.climb(ctx, vanilla.Poseidon, paths); err != nil {
		return err
	}
	_, err := parallel.Each(ctx, len(entries), func(i int) error {
		if e := &entries[i]; e.err == nil {
			e.err = e.damage(sound)
		}
		return nil
	})
	return err
}

func (e *postEntry) damage(sound soundPaths) error {
	if vanilla.CommR(e.CommC, e.CommRLast) != e.CommR {
		return errors.New("comm_r is not the hash of comm_c and comm_r_last")
	}
	replica := tree{sound, e.CommRLast, "comm_r_last"}
	for i := range e.Paths {
		if err := replica.checkPath(&e.Paths[i]); err != nil {
			return fmt.Errorf("challenge %d: %w", i, err)
		}
	}
	return nil
}

func listBadSectors(entries []postEntry) error {
	var bad []BadSector
	for i := range entries {
		if e := &entries[i]; e.err != nil && e.numbered {
			bad = append(bad, BadSector{Index: i, Number: abi.SectorNumber(e.Number), Err: e.err})
		} else if e.err != nil {
			bad = append(bad, BadSector{Index: i, Number: UnknownSector, Err: e.err})
		}
	}
	if bad == nil {
		return nil
	}
	return &SectorsError{Bad: bad, Total: len(entries)}
}

// fillSlots lays the sectors out as the circuit takes them: a WinningPoSt's with one
// path to a slot, and the last repeated to fill a short partition.
func fillSlots(proof fil.Registered, sectors []vanilla.PoStSector) []vanilla.PoStSector {
	shape := proof.PoSt()
	var slots []vanilla.PoStSector
	for _, sector := range sectors {
		for paths := range slices.Chunk(sector.Paths, shape.Challenges) {
			sector.Paths = paths
			slots = append(slots, sector)
		}
	}
	for len(slots)%shape.Sectors != 0 {
		slots = append(slots, slots[len(slots)-1])
	}
	return slots
}
