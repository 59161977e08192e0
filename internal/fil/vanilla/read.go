package vanilla

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/kilnzk/kiln/internal/fil"
)

// A C1 is a seal's vanilla proof, with the fields that only some encodings have.
type C1 struct {
	*Seal
	Proof                 *fil.Registered // nil in untagged bincode
	MinerID, SectorNumber *uint64         // only in a wrapper
}

// ReadC1 reads a C1 output as JSON or as bincode, bare or in a wrapper.
func ReadC1(data []byte) (*C1, error) {
	e, err := readC1OrWrapper(data)
	if err != nil {
		return nil, err
	}
	c1 := e.c1
	if c1 == nil {
		inner, err := readC1OrWrapper(e.encoded)
		if err != nil {
			return nil, fmt.Errorf("in %s: %w", e.key, err)
		}
		if inner.key != bareKey {
			return nil, errors.New("is a wrapper around another wrapper: wrap a C1 output only once")
		}
		c1 = inner.c1
	}
	if e.sectorSize != 0 && e.sectorSize != c1.Size {
		return nil, fmt.Errorf("has SectorSize %v, but %s is from a %v sector", e.sectorSize, e.key, c1.Size)
	}
	c1.MinerID, c1.SectorNumber = cmp.Or(e.MinerID, c1.MinerID), cmp.Or(e.SectorNumber, c1.SectorNumber)
	if e.RegisteredProof != nil {
		return c1, c1.setProof(*e.RegisteredProof)
	}
	return c1, nil
}

// setProof takes the registered proof that a wrapper or a tag gives.
func (c1 *C1) setProof(number int64) error {
	proof, err := fil.Lookup(fil.PoRep, number)
	switch {
	case err != nil:
		return err
	case c1.Proof != nil && *c1.Proof != proof:
		return fmt.Errorf("says registered proof %d, but the C1 output in it says %d", number, c1.Proof.Number)
	case proof.Size != c1.Size:
		return fmt.Errorf("says %v, but the paths are those of a %v sector", proof, c1.Size)
	}
	c1.Proof = &proof
	return nil
}

func readC1OrWrapper(data []byte) (*envelope, error) {
	text, err := jsonText(data)
	switch {
	case err != nil:
		return nil, err
	case text == nil:
		c1, err := readC1Bincode(data)
		return &envelope{key: bareKey, c1: c1}, err
	case (&scanner{data: text}).peek() == '[':
		return nil, errors.New("is a JSON array, as PoSt and SnapDeals proofs are; a C1 output is an object")
	}
	e, err := readEnvelope(text)
	if e.isUpdate() {
		return nil, errors.New("is a SnapDeals task, not a C1 output: give it to --vanilla")
	}
	return e, err
}

// ReadList returns the vanilla proofs in a file: a JSON array of them, a node's
// SnapDeals task, which also has claims, or else one proof as it is.
func ReadList(data []byte) ([][]byte, Claims, error) {
	text, err := jsonText(data)
	if err != nil {
		return nil, Claims{}, fmt.Errorf("the file of vanilla proofs %w", err)
	}
	switch s := (&scanner{data: text}); s.peek() {
	case '[':
		proofs, err := s.listOrProof()
		return proofs, Claims{}, within("the list of vanilla proofs", cmp.Or(err, s.end()))
	case '{':
		if e, err := readEnvelope(text); e.isUpdate() {
			return e.update, e.Claims, err
		}
	}
	return [][]byte{data}, Claims{}, nil
}

// listOrProof reads an array of proofs, or of the bytes of one.
func (s *scanner) listOrProof() (proofs [][]byte, err error) {
	if first := (&scanner{data: s.data, pos: s.pos + 1}).peek(); '0' <= first && first <= '9' {
		proof, err := s.byteString()
		return [][]byte{proof}, err
	}
	err = s.proofList(&proofs)
	return proofs, err
}

// countAt returns the 64-bit count at an offset of bincode, or 0 past the end.
func countAt(data []byte, offset int) uint64 {
	d := decoder{data: data, pos: min(offset, len(data))}
	return d.u64()
}

// KindOf guesses a payload's kind from its first counts, and returns 0 if they fit
// none. It does not check the rest.
func KindOf(payload []byte) fil.Kind {
	count := func(offset int) uint64 { return countAt(payload, offset) }
	switch {
	case !isBincode(payload):
		return fil.PoRep
	case count(40) == 1 && count(48) == maxSectorPaths:
		return fil.WinningPoSt
	case count(40) == 1:
		return fil.WindowPoSt
	case count(0) <= maxSealPartitions && count(8) <= maxSealChallenges && count(0) > 0, sealTags(payload) > 0:
		return fil.PoRep
	case count(32) <= maxApexLeaves && count(32) > 0:
		return fil.Snap
	}
	return 0
}
