package main

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/sector/sectortest"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
)

// simulated returns the payloads of miner 1000's sectors from 0 up, for zero randomness.
func simulated(t *testing.T, kind fil.Kind, number int64, sectors, partition int) [][]byte {
	proof, err := fil.Lookup(kind, number)
	require.NoError(t, err)
	req, err := simulate.Request(t.Context(), simulate.Spec{
		Proof: proof, MinerID: 1000, Sectors: sectors, Partition: partition, Randomness: make([]byte, 32),
	})
	require.NoError(t, err)
	return req.Payloads
}

func TestAWrongRequestBlamesNoSector(t *testing.T) {
	v1, v1p1 := simulated(t, fil.WindowPoSt, 5, 6, 0), simulated(t, fil.WindowPoSt, 10, 4, 0)
	third, winning := simulated(t, fil.WindowPoSt, 5, 2, 2), simulated(t, fil.WinningPoSt, 0, 1, 0)
	otherRandomness := "--randomness 01" + string(bytes.Repeat([]byte("0"), 62))
	for _, c := range []struct {
		payloads     [][]byte
		flags, cause string
	}{
		{v1, "--registered-proof 10", "are for registered proof 5, not 10"},
		{v1[:2], "--registered-proof 10", "are for registered proof 5, not 10"},
		{v1p1, "--registered-proof 5", "are for registered proof 10, not 5"},
		{third, "--registered-proof 5 --partition 1", "are for partition 2, not 1"},
		{third, "--registered-proof 10", "are for registered proof 5, not 10, and for partition 2, not 0"},
		{slices.Concat(v1[:4], v1[5:]), "--registered-proof 5", "sector 5 was read for position 5, and is now at position 4"},
		{v1, otherRandomness, "check the randomness"},
		{v1p1, otherRandomness, "check the randomness"},
		{winning, otherRandomness, "check the randomness"},
		{slices.Repeat(winning, 2), "--type window-post", "are for 2KiB winning-post"},
	} {
		t.Run(c.cause, func(t *testing.T) {
			e := execute(t, "check --json --vanilla %s %s", writeTemp(t, vanilla.JoinList(c.payloads)), c.flags)
			assert.NotContains(t, e.fails(exitFailed, c.cause).json(), "bad_sectors")
		})
	}
}

func TestWhatIsNoVanillaProofNamesNoSector(t *testing.T) {
	for _, number := range []int64{5, 10} {
		sound := simulated(t, fil.WindowPoSt, number, 4, 0)
		for _, stray := range [][]byte{nil, []byte("error: the read timed out"), make([]byte, 5000), sound[1][:5]} {
			for index := range 2 {
				payloads := slices.Replace(slices.Clone(sound), index, index+1, stray)
				e := execute(t, "check --json --vanilla %s", writeTemp(t, vanilla.JoinList(payloads))).fails(exitFailed, "1 of 4 sectors; proof ")
				assert.NotRegexp(t, `sector \d`, e.stderr)
				bad := e.json()["bad_sectors"].([]any)[0]
				assert.Subset(t, bad, map[string]any{"index": float64(index)})
				assert.NotContains(t, bad, "sector")
			}
		}
		empties := vanilla.JoinList([][]byte{sound[0], nil, nil, sound[3]})
		execute(t, "check --vanilla %s", writeTemp(t, empties)).fails(exitFailed, "2 of 4 sectors; proof 1: is empty", "proof 2: is empty")
	}
}

func TestCheckFindsDamageInASectorsFiles(t *testing.T) {
	store := t.TempDir()
	f, other := sectortest.Write(t, store, fil.Size2KiB, 1, 0), sectortest.Write(t, store, fil.Size2KiB, 2, 0)
	check := fmt.Sprintf("check --sealed %s --comm-r %s", f.Sealed, fil.Sealed().CID(f.CommR))
	assert.Contains(t, execute(t, "%s", check).succeeds().stdout, "Valid: the 2KiB sector")
	assert.Subset(t, execute(t, "%s --samples 3 --json", check).succeeds().json(), map[string]any{"valid": true, "samples": 3.0})

	execute(t, "%s --cache %s", check, other.Cache).fails(exitFailed, "p_aux does not hash to the sector's comm_r")
	execute(t, "%s --sector-size 32GiB", check).fails(exitFailed, "has 2048 bytes, which is not the size of a 32GiB sector")
	sectortest.FlipBit(t, f.Sealed, 2047)
	assert.Equal(t, false, execute(t, "%s --json", check).fails(exitFailed, f.Sealed, "256 bytes from 1792").json()["valid"])
	require.NoError(t, os.Truncate(f.Sealed, 2000))
	execute(t, "%s", check).fails(exitFailed, "it is cut off")

	execute(t, "check --sealed %s", f.Sealed).fails(exitUsage, "needs --comm-r")
	execute(t, "%s --sealed %s --cache %[2]s", check, store).fails(exitUsage, "is a folder")
	execute(t, "%s --c1 c1.json", check).fails(exitUsage, "--c1 does not apply")
	execute(t, "check --vanilla v --samples 1").fails(exitUsage, "--samples needs --sealed")
	execute(t, "%s --sealed %s", check, writeTemp(t, nil)).fails(exitUsage, "with --cache")
}
