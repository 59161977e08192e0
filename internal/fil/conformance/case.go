package conformance

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// Case is a statement about 2 KiB sectors that the reference sealed, with its vanilla proofs.
type Case struct{ Statement }

// Cases returns porep-2KiB-{v1,v1_1,synthetic,ni}, snap-2KiB, winning-post-2KiB, and
// window-post-2KiB-{v1,v1_1}-{1,2,3}, whose last number counts the sectors.
func Cases(t testing.TB) []Case { return readLines[Case](t, "cases.jsonl") }

// CaseNamed returns one of Cases.
func CaseNamed(t testing.TB, name string) Case {
	t.Helper()
	cases := Cases(t)
	i := slices.IndexFunc(cases, func(c Case) bool { return c.Name == name })
	require.NotEqual(t, -1, i, "no case is named %s", name)
	return cases[i]
}

// File returns what --c1 or --vanilla reads: a bare C1 JSON, or a JSON list in base64.
func (c Case) File(t testing.TB) []byte {
	t.Helper()
	r, err := gzip.NewReader(bytes.NewReader(readFile(t, "vanilla/"+c.Name+".json.gz")))
	require.NoError(t, err)
	data, err := io.ReadAll(r)
	require.NoError(t, err)
	return data
}

// Payloads returns the C1 JSON alone, or the bincode proof of each sector or partition.
func (c Case) Payloads(t testing.TB) [][]byte {
	t.Helper()
	if c.Type == "porep" {
		return [][]byte{c.File(t)}
	}
	var proofs [][]byte
	require.NoError(t, json.Unmarshal(c.File(t), &proofs))
	return proofs
}

// Proof returns bellperson's proof of the case, under kiln's development key and with
// Blinding in every partition.
func (c Case) Proof(t testing.TB) []byte {
	t.Helper()
	return readFile(t, "proofs/"+c.Name+".proof")
}

// VerifyingKey returns the .vk file that Proof verifies under.
func (c Case) VerifyingKey(t testing.TB) []byte {
	return readFile(t, "keys/"+c.Type+"-"+c.SectorSize+".vk")
}

// Blinding returns the r and s of the known proofs, in decimal.
func Blinding(t testing.TB) (r, s string) {
	t.Helper()
	_, err := fmt.Sscan(string(readFile(t, "blinding.txt")), &r, &s)
	require.NoError(t, err)
	return r, s
}

// Aggregate returns the reference's aggregate under kiln's development SRS. That of the case
// porep-2KiB-ni holds its Proof. One named seal-P-N holds the N sectors of registered proof P
// that `kiln bench aggregate` simulates.
func Aggregate(t testing.TB, name string) []byte { return readFile(t, "aggregates/"+name+".bin") }

// AggregateSectors returns what `kiln aggregate --sectors` reads. Only porep-2KiB-ni has it.
func (c Case) AggregateSectors(t testing.TB) []byte {
	return readFile(t, "aggregates/"+c.Name+".json")
}
