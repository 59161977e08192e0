package conformance

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"testing"
)

// Value is a commitment, a ticket, a seed or PoSt randomness, as Filecoin stores it.
type Value [32]byte

// UnmarshalText reads hexadecimal.
func (v *Value) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(v)) {
		return hex.ErrLength
	}
	_, err := hex.Decode(v[:], text)
	return err
}

// Sector is one sector of a PoSt.
type Sector struct {
	Number uint64 `json:"number"`
	CommR  Value  `json:"comm_r"`
}

// Statement is what the chain knows of a proof, with the public inputs that the
// reference derives from it. Fields that its type does not use are zero.
type Statement struct {
	Name            string `json:"name"`
	Type            string `json:"type"`
	SectorSize      string `json:"sector_size"`
	RegisteredProof int64  `json:"registered_proof"`
	MinerID         uint64 `json:"miner_id"`

	SectorNumber uint64 `json:"sector_number"`
	CommR        Value  `json:"comm_r"`
	CommD        Value  `json:"comm_d"`
	Ticket       Value  `json:"ticket"`
	Seed         Value  `json:"seed"`

	CommROld Value `json:"comm_r_old"`
	CommRNew Value `json:"comm_r_new"`
	CommDNew Value `json:"comm_d_new"`

	Randomness Value    `json:"randomness"`
	Sectors    []Sector `json:"sectors"`

	Partitions int `json:"partitions"`
	// FirstInputs are the first few public inputs after ONE, as hexadecimal numbers.
	FirstInputs []string `json:"first_inputs"`
	// InputsSHA256 covers each partition's inputs after ONE, as 32 little-endian bytes each.
	InputsSHA256 string `json:"inputs_sha256"`
}

// Statements returns statements about sectors that do not exist, for every registered
// proof. Each WindowPoSt comes with 1, N-1, N and N+1 sectors, where N fill a partition.
func Statements(t testing.TB) []Statement {
	t.Helper()
	type line struct {
		Statement
		MadeUpSectors uint64 `json:"made_up_sectors"`
	}
	var statements []Statement
	for _, l := range readLines[line](t, "statements.jsonl") {
		for i := range l.MadeUpSectors {
			l.Sectors = append(l.Sectors, madeUpSector(i))
		}
		statements = append(statements, l.Statement)
	}
	return statements
}

// madeUpSector follows the rule by which the harness makes the sectors that it leaves out.
func madeUpSector(i uint64) Sector {
	number := 3*i + 1
	commR := sha256.Sum256([]byte(strconv.FormatUint(number, 10)))
	commR[31] &= 0x3f
	return Sector{Number: number, CommR: commR}
}
