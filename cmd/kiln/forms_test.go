package main

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/conformance"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
)

type object = map[string]any

func jsonFile(t *testing.T, value any) string {
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return writeTemp(t, data)
}

// numbers makes bytes marshal as serde writes them.
func numbers(data []byte) (list []int) {
	for _, b := range data {
		list = append(list, int(b))
	}
	return list
}

func proverID(miner uint64) []byte {
	id := make([]byte, 32)
	binary.PutUvarint(id, miner)
	return id
}

func referenceSeal(t *testing.T) (c conformance.Case, text json.RawMessage, c1 *vanilla.C1) {
	c = conformance.CaseNamed(t, "porep-2KiB-v1_1")
	c1, err := vanilla.ReadC1(c.File(t))
	require.NoError(t, err)
	return c, c.File(t), c1
}

func TestTheMinerAndSectorOfAnEnvelopeAreChecked(t *testing.T) {
	c, text, c1 := referenceSeal(t)
	damocles := func(miner, sector uint64) object {
		return object{"c1out": text, "prover_id": numbers(proverID(miner)), "sector_id": sector, "miner_id": miner}
	}
	for name, form := range map[string]func(miner, sector uint64) string{
		"damocles' task":    func(m, s uint64) string { return jsonFile(t, damocles(m, s)) },
		"damocles' request": func(m, s uint64) string { return jsonFile(t, object{"id": 7, "task": damocles(m, s)}) },
		"Lotus": func(m, s uint64) string {
			return jsonFile(t, object{"Sector": object{"Miner": m, "Number": s}, "ProofType": 5, "Commit1Out": []byte(text)})
		},
		"Curio": func(m, s uint64) string {
			return jsonFile(t, object{"SectorID": object{"Miner": m, "Number": s}, "PoRep": text, "Snap": nil})
		},
		"tagged bincode": func(m, s uint64) string {
			tags := []byte{0, 0, 0, 0, 5, 0, 0, 0, 0, 0, 0, 0}
			return writeTemp(t, binary.LittleEndian.AppendUint64(slices.Concat(tags, c1.Bincode(), proverID(m)), s))
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := form(c.MinerID, c.SectorNumber)
			for _, flag := range []string{"--c1", "--vanilla"} {
				require.Subset(t, execute(t, "check --json %s %s", flag, path).succeeds().json(),
					object{"sector_size": "2KiB", "registered_proof": 5.0, "sectors": []any{float64(c.SectorNumber)}})
			}
			execute(t, "check --c1 %s", form(c.MinerID+1, c.SectorNumber)).fails(exitFailed, "replica id is not that of miner")
			execute(t, "check --c1 %s", form(c.MinerID, c.SectorNumber+1)).fails(exitFailed, "replica id is not that of miner")
			execute(t, "check --c1 %s --miner-id 77", path).fails(exitFailed, "for miner 77, but")
			execute(t, "check --c1 %s --sector-num 77", path).fails(exitFailed, "for sector 77, but")
		})
	}
}

func TestOtherFormsOfASeal(t *testing.T) {
	_, text, c1 := referenceSeal(t)
	execute(t, "check --c1 %s", writeTemp(t, slices.Concat([]byte{5, 0, 0, 0, 0, 0, 0, 0}, c1.Bincode()))).succeeds()
	// A node's keys mean nothing in lotus-bench's wrapper.
	execute(t, "check --c1 %s", jsonFile(t, object{"Phase1Out": []byte(text), "Sector": "s-t01-1", "miner_id": 1, "task": "C2"})).succeeds()

	foreign := *c1.Seal
	foreign.Partitions = [][]vanilla.SealChallenge{slices.Clone(c1.Partitions[0])}
	slices.Reverse(foreign.Partitions[0][0].Parents[fil.DRGParents:])
	for cause, input := range map[string]string{
		"is a PC1 output":                     jsonFile(t, object{"registered_proof": "StackedDrg2KiBV1_1", "labels": object{}, "config": object{}}),
		"prover_id: says 2, but":              jsonFile(t, object{"c1out": text, "miner_id": 1, "prover_id": numbers(proverID(2))}),
		"says registered proof 0, but":        jsonFile(t, object{"ProofType": 0, "Commit1Out": []byte(text)}),
		"is a SnapDeals task":                 jsonFile(t, object{"Snap": object{"Proofs": []string{}}}),
		"follows no registered proof's graph": writeTemp(t, foreign.Bincode()),
		"the graph of registered proof 5":     writeTemp(t, c1.Bincode()) + " --registered-proof 0",
	} {
		t.Run(cause, func(t *testing.T) { execute(t, "check --c1 %s", input).fails(exitFailed, cause) })
	}
}

func TestFormsOfAnUpdate(t *testing.T) {
	c := conformance.CaseNamed(t, "snap-2KiB")
	proofs := c.Payloads(t)
	lists := [][]int{numbers(proofs[0])}
	curio := func(proofType int) string {
		return jsonFile(t, object{"SectorID": object{"Miner": 1000, "Number": 3}, "PoRep": nil, "Snap": object{"ProofType": proofType, "Proofs": proofs}})
	}
	damocles := func(oldR []byte) string {
		return jsonFile(t, object{"registered_proof": "StackedDrg2KiBV1", "vannilla_proofs": lists, "comm_r_old": numbers(oldR), "comm_d_new": numbers(c.CommDNew[:])})
	}
	for _, path := range []string{jsonFile(t, lists), jsonFile(t, lists[0]), damocles(c.CommROld[:])} {
		assert.Contains(t, execute(t, "check --vanilla %s", path).succeeds().stdout, "2KiB snap")
	}
	assert.Contains(t, execute(t, "check --vanilla %s", curio(0)).succeeds().stdout, "2KiB snap (registered proof 0), sector 3")
	execute(t, "check --vanilla %s", curio(3)).fails(exitFailed, "32GiB")
	execute(t, "check --vanilla %s --sector-num 4", curio(0)).fails(exitFailed, "for sector 4, but")
	execute(t, "check --vanilla %s", damocles(c.CommRNew[:])).fails(exitFailed, "comm_r_old: is bagb")
	execute(t, "check --vanilla %s --comm-r-old %x", damocles(c.CommRNew[:]), c.CommROld).fails(exitFailed, "comm_r_old")
}

func TestHexAndBase64AreNamed(t *testing.T) {
	_, text, _ := referenceSeal(t)
	sector := simulated(t, fil.WindowPoSt, 10, 1, 0)[0]
	post, proof := writeTemp(t, sector), slices.Repeat([]byte{0x83, 0xc5, 0xff}, 64)
	for remedy, encode := range map[string]func([]byte) string{"xxd -r -p": hex.EncodeToString, "base64 -d": base64.StdEncoding.EncodeToString} {
		for _, layout := range []string{"%s", "%s\r\n", "\ufeff\"%s\"\n"} {
			file := func(data []byte) string { return writeTemp(t, fmt.Appendf(nil, layout, encode(data))) }
			execute(t, "check --c1 %s", file(text)).fails(exitFailed, remedy)
			execute(t, "check --vanilla %s", file(sector)).fails(exitFailed, remedy)
			e := execute(t, "verify --vanilla %s --params %s --proof %s", post, t.TempDir(), file(proof)).fails(exitFailed, remedy)
			assert.NotContains(t, e.stderr, "invalid proof")
		}
	}
	execute(t, "check --vanilla %s", jsonFile(t, []string{strings.ToUpper(hex.EncodeToString(sector))})).fails(exitFailed, "is hex")
	execute(t, "verify --vanilla %s --proof %s", post, jsonFile(t, object{"proof": numbers(proof)})).fails(exitFailed, "is JSON")
}
