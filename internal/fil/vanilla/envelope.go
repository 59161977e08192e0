package vanilla

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/kilnzk/kiln/internal/fil"
)

// Claims are what a file says beside its vanilla proofs. Each may be absent.
type Claims struct {
	RegisteredProof              *int64
	MinerID, SectorNumber        *uint64
	CommROld, CommRNew, CommDNew []byte
}

// An envelope is a JSON object that is a C1 output, or that carries a C1 output or an
// update's vanilla proofs:
//
//	lotus-bench, Curio   Phase1Out, SectorNum, SectorSize
//	Lotus's remote C2    Commit1Out, Sector, ProofType
//	Curio's proofshare   PoRep or Snap, SectorID
//	damocles             c1out, prover_id, miner_id, sector_id; or vannilla_proofs,
//	                     registered_proof and commitments; either alone or under task
type envelope struct {
	Claims
	sectorSize fil.SectorSize

	key     string // of the member with the proofs, which are in one of the next three
	c1      *C1
	encoded []byte // a C1 output in any form
	update  [][]byte
}

// The keys that the readers treat apart.
const (
	bareKey, benchKey             = "vanilla_proofs", "Phase1Out"
	curioSnapKey, damoclesSnapKey = "Snap", "vannilla_proofs" // damocles' spelling
)

func (e *envelope) isUpdate() bool { return e.key == curioSnapKey || e.key == damoclesSnapKey }

// content returns a member that holds the proofs. An envelope has only one.
func (e *envelope) content(key string, read func() error) member {
	return member{key, func() error {
		if e.key != "" {
			return fmt.Errorf("has both %s and %s: keep one", e.key, key)
		}
		e.key = key
		return read()
	}}
}

// readEnvelope returns, even with an error, what it has read.
func readEnvelope(text []byte) (*envelope, error) {
	s, e := &scanner{data: text}, &envelope{}
	err := s.envelope(e, true)
	return e, cmp.Or(err, s.end())
}

func (s *scanner) envelope(e *envelope, outermost bool) error {
	c1 := &C1{Seal: &Seal{}}
	bare := s.sealMembers(c1)
	inline := func() error {
		e.c1 = &C1{Seal: &Seal{}}
		if err := s.object(s.sealMembers(e.c1)...); err != nil {
			return err
		}
		return e.c1.checkJSON()
	}
	encoded := func() (err error) { e.encoded, err = s.byteString(); return err }
	// Each form has only some of these keys. In another form they are unknown, and may hold anything.
	bareFields, updateType := newDeferred(bare[1:]...), newDeferred(bare[1])
	claims := newDeferred(s.nodeClaims(e)...)
	numbers := newDeferred(
		member{"SectorNum", func() error { return s.claim(&e.SectorNumber) }},
		member{"SectorSize", func() error { return s.sectorSize(&e.sectorSize) }},
	)
	var task *envelope
	var taskErr error
	readTask := func() error { // at once, since a first pass over a whole C1 output would double the time
		if start := s.pos; outermost {
			task = &envelope{}
			if taskErr = within("task", s.envelope(task, false)); taskErr == nil {
				return nil
			}
			s.pos = start
		}
		return s.skip(maxNesting)
	}
	pc1 := newDeferred(member{key: "labels"})
	seen, err := s.someOfNoting([]*deferred{bareFields, updateType, claims, numbers, pc1},
		bare[0], member{"task", readTask},
		e.content(benchKey, encoded), e.content("Commit1Out", encoded),
		e.content("c1out", inline), e.content("PoRep", inline),
		e.content(curioSnapKey, func() error { return s.curioUpdate(e) }),
		e.content(damoclesSnapKey, func() error { return s.proofList(&e.update) }),
	)
	switch seen &= 1; {
	case err != nil:
		return err
	case e.key != "" && c1.Partitions != nil:
		return fmt.Errorf("has both %s and %s: keep one", bareKey, e.key)
	case e.key == benchKey:
		return s.readDeferred(numbers)
	case e.key != "":
		if e.key == damoclesSnapKey {
			err = s.readDeferred(updateType)
		}
		if c1.Proof != nil { // an update's name and number are a V1 seal's
			e.RegisteredProof = &c1.Proof.Number
		}
		return cmp.Or(err, s.readDeferred(numbers), s.readDeferred(claims))
	case pc1.seen != 0 && c1.Partitions == nil:
		return errors.New("is a PC1 output: run the sector's PC2 and C1, and give the C1 output")
	case task != nil && seen == 0:
		*e = *task
		return taskErr
	case seen != 0 || bareFields.seen != 0:
		*e = envelope{key: bareKey, c1: c1}
		return cmp.Or(s.readDeferred(bareFields), requireAll(seen|bareFields.seen<<1, bare), c1.checkJSON())
	}
	return errors.New("has none of the keys vanilla_proofs, Phase1Out, Commit1Out, c1out and PoRep, so it is not a C1 output")
}

func (s *scanner) nodeClaims(e *envelope) []member {
	sectorID := func() error {
		return s.object(
			member{"Miner", func() error { return s.claim(&e.MinerID) }},
			member{"Number", func() error { return s.claim(&e.SectorNumber) }},
		)
	}
	commitment := func(dst *[]byte) func() error {
		return func() error {
			*dst = make([]byte, fil.NodeBytes)
			return s.bytes32((*[fil.NodeBytes]byte)(*dst))
		}
	}
	return []member{
		{"Sector", sectorID}, {"SectorID", sectorID}, s.proofType(e),
		{"sector_id", func() error { return s.claim(&e.SectorNumber) }},
		{"miner_id", func() error { return s.claim(&e.MinerID) }},
		{"prover_id", func() error {
			var id [fil.NodeBytes]byte
			if err := s.bytes32(&id); err != nil {
				return err
			}
			return claimProver(&e.MinerID, &id)
		}},
		{"comm_r_old", commitment(&e.CommROld)}, {"comm_r_new", commitment(&e.CommRNew)}, {"comm_d_new", commitment(&e.CommDNew)},
	}
}

func (s *scanner) proofType(e *envelope) member {
	return member{"ProofType", func() error {
		number, err := s.number(math.MaxInt64)
		e.RegisteredProof = new(int64(number))
		return err
	}}
}

func (s *scanner) curioUpdate(e *envelope) error {
	_, err := s.someOf(s.proofType(e), member{"Proofs", func() error { return s.proofList(&e.update) }})
	return err
}

func (s *scanner) proofList(dst *[][]byte) error {
	return s.array(MaxProofs, func(int) error {
		proof, err := s.byteString()
		*dst = append(*dst, proof)
		return err
	})
}

// claim reads a number that another key may have given already.
func (s *scanner) claim(dst **uint64) error {
	number, err := s.number(math.MaxUint64)
	if err != nil {
		return err
	}
	return setClaim(dst, number)
}

func setClaim(dst **uint64, number uint64) error {
	if *dst != nil && **dst != number {
		return fmt.Errorf("says %d, but another key says %d", number, **dst)
	}
	*dst = &number
	return nil
}

// claimProver sets the miner id from a prover id, which is that as a varint and then zeros.
func claimProver(dst **uint64, id *[fil.NodeBytes]byte) error {
	miner, length := binary.Uvarint(id[:])
	if length <= 0 || len(bytes.TrimRight(id[length:], "\x00")) > 0 {
		return errors.New("is not the prover id of a miner")
	}
	return setClaim(dst, miner)
}

func (s *scanner) sectorSize(dst *fil.SectorSize) error {
	if s.peek() != '"' {
		size, err := s.number(math.MaxUint64)
		*dst = fil.SectorSize(size)
		return err
	}
	text, err := s.text()
	if err == nil {
		*dst, err = fil.ParseSectorSize(string(text))
	}
	return err
}

// TaskSector returns the miner_id and the sector_id of a damocles request's task, or nil for one
// that is absent. It only skims the rest.
func TaskSector(request []byte) (miner, sector *uint64, err error) {
	s := &scanner{data: request}
	_, err = s.someOf(member{"task", func() error {
		_, err := s.someOf(member{"miner_id", func() error { return s.claim(&miner) }}, member{"sector_id", func() error { return s.claim(&sector) }})
		return err
	}})
	return miner, sector, cmp.Or(err, s.end())
}
