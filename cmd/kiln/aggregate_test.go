package main

import (
	"bytes"
	"encoding/hex"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/conformance"
	"github.com/kilnzk/kiln/internal/fil/params"
)

func TestAggregateNonInteractiveSector(t *testing.T) {
	c, dir := conformance.CaseNamed(t, "porep-2KiB-ni"), t.TempDir()
	key := filepath.Join(dir, fil.Circuit{Kind: fil.PoRep, Size: fil.Size2KiB}.VerifyingKeyFile())
	require.NoError(t, os.WriteFile(key, c.VerifyingKey(t), 0o600))
	sectors, proofs, c1 := writeTemp(t, c.AggregateSectors(t)), writeTemp(t, c.Proof(t)), writeTemp(t, c.File(t))
	out := filepath.Join(t.TempDir(), "aggregate.bin")

	execute(t, "prove --c1 %s --aggregate --backend cpu --params %s -o %s", c1, dir, out).fails(exitFailed, "no SRS", "kiln setup srs")
	execute(t, "prove %s --aggregate --params %s -o %s", postInput(t, 1), dir, out).fails(exitUsage, "--aggregate is for a non-interactive PoRep")
	require.Subset(t, execute(t, "setup srs --proofs 13 --params %s --json", dir).succeeds().json(), map[string]any{"proofs": 16.0, "insecure_key": true})
	execute(t, "setup srs --params %s", dir).fails(exitFailed, "already exists")

	e := execute(t, "aggregate --sectors %s --proofs %s --params %s -o %s --json", sectors, proofs, dir, out).succeeds()
	require.Subset(t, e.json(), map[string]any{"proofs": 13.0, "bytes": 14164.0, "insecure_key": true})
	require.Equal(t, conformance.Aggregate(t, c.Name), contents(t, out))
	execute(t, "aggregate verify --sectors %s --params %s --proof %s", sectors, dir, out).succeeds()
	execute(t, "verify --c1 %s --params %s --proof %s", c1, dir, out).succeeds()
	execute(t, "verify --c1 %s --params %s --proof %s", c1, dir, proofs).succeeds()

	flipBit(t, out, 300)
	e = execute(t, "aggregate verify --sectors %s --params %s --proof %s --json", sectors, dir, out).fails(exitFailed, out, "byte 288 is malformed")
	require.Equal(t, false, e.json()["valid"])
}

func TestAggregateInputs(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "kept")
	e := execute(t, "bench aggregate --registered-proof 5 --sectors 2 --repeats 1 --keep %s --json", dir).succeeds()
	require.Len(t, e.json()["seconds"], 1)
	execute(t, "bench aggregate --keep %s", dir).fails(exitFailed, "must name a new folder")
	sectors, proofs := contents(t, filepath.Join(dir, "sectors.json")), contents(t, filepath.Join(dir, "proofs.bin"))
	aggregate := func(sectors, proofs []byte) execution {
		return execute(t, "aggregate --sectors %s --proofs %s --params %s -o -", writeTemp(t, sectors), writeTemp(t, proofs), dir)
	}

	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(append(sectors, "\r\n"...))
	require.NoError(t, err)
	require.Equal(t, conformance.Aggregate(t, "seal-5-2"), []byte(aggregate(wide, proofs).succeeds().stdout))

	bare := aggregate(regexp.MustCompile(`\{"/":("\w+")\}`).ReplaceAll(sectors, []byte("$1")), proofs).succeeds()
	require.Equal(t, conformance.Aggregate(t, "seal-5-2"), []byte(bare.stdout))
	require.Contains(t, bare.stderr, "it takes 4 to 819 sectors")

	aggregate(sectors, slices.Concat(proofs[:192], proofs[:192])).fails(exitFailed, "1 of 2 sectors; sector 2")
	aggregate(sectors, proofs[:192]).fails(exitFailed, "has 192 bytes, not 384")
	aggregate(sectors, hex.AppendEncode(nil, proofs)).fails(exitFailed, "is hex text")
	aggregate(sectors[:50], proofs).fails(exitFailed, "give the JSON of")
	aggregate([]byte("{}"), proofs).fails(exitFailed, "no Miner")
	for _, field := range []string{"Miner", "SealProof", "AggregateProof", "Infos", "Number", "Randomness", "SealedCID"} {
		aggregate(bytes.Replace(sectors, []byte(`"`+field+`"`), []byte(`"other"`), 1), proofs).fails(exitFailed, "there is no ", field+";")
	}
	aggregate(bytes.Replace(sectors, []byte(`"Randomness":"`), []byte(`"Randomness":"?`), 1), proofs).fails(exitFailed, "Infos[0].Randomness")
	aggregate(bytes.Replace(sectors, []byte(`"Number":2`), []byte(`"Number":1`), 1), proofs).fails(exitFailed, "sector 1 is listed twice")
	aggregate([]byte(`{"UpdateProof":3,"Infos":[]}`), proofs).fails(exitFailed, "SnapDeals updates")
	aggregate(bytes.Replace(sectors, []byte(`"AggregateProof":1`), []byte(`"AggregateProof":0`), 1), proofs).fails(exitFailed, "SnarkPack V1")

	const check = "params check --type porep --sector-size 8MiB --allow-unpublished --params %s"
	require.Regexp(t, `insecure +srs`, execute(t, check, dir).stdout)
	flipBit(t, filepath.Join(dir, params.SRSFile), 4+3*48+9)
	require.Regexp(t, `bad +srs`, execute(t, check, dir).stdout)
}
