package filecoin_test

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/fil/conformance"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
)

func TestWinningPoStSectorChallenge(t *testing.T) {
	randomness := bytes.Repeat([]byte{7}, 32)
	// From generate_sector_challenges of storage-proofs-post 19.1.
	for _, known := range []struct{ miner, eligible, index uint64 }{
		{0, 1, 0},
		{1000, 7, 1},
		{1000, 1000003, 442967},
		{3141592, 18446744073709551615, 6815472622023778157},
	} {
		got, err := filecoin.GenerateWinningPoStSectorChallenge(3, abi.ActorID(known.miner), randomness, known.eligible)
		require.NoError(t, err)
		assert.Equal(t, []uint64{known.index}, got)
	}
}

func TestChallengesAreWhatTheReferenceOpened(t *testing.T) {
	for _, c := range conformance.Cases(t) {
		if !strings.HasSuffix(c.Type, "post") {
			continue
		}
		want := &filecoin.FallbackChallenges{Challenges: map[abi.SectorNumber][]uint64{}}
		for _, payload := range c.Payloads(t) {
			sector, _, err := vanilla.ReadPoStSector(payload)
			require.NoError(t, err)
			number := abi.SectorNumber(sector.Number)
			want.Sectors = append(want.Sectors, number)
			for _, path := range sector.Paths {
				want.Challenges[number] = append(want.Challenges[number], path.Node())
			}
		}
		listed := slices.Concat(want.Sectors, want.Sectors[:1])
		slices.Reverse(listed)
		given := slices.Clone(listed)
		got, err := filecoin.GeneratePoStFallbackSectorChallenges(abi.RegisteredPoStProof(c.RegisteredProof), 0, c.Randomness[:], given)
		require.NoError(t, err)
		assert.Equal(t, want, got, c.Name)
		assert.Equal(t, listed, given, "the caller's list keeps its order")
	}
}

// The second public input of a PoSt is its first sector's first challenge.
func TestChallengesAtEverySize(t *testing.T) {
	for _, s := range conformance.Statements(t) {
		if len(s.Sectors) == 0 {
			continue
		}
		first := abi.SectorNumber(s.Sectors[0].Number)
		got, err := filecoin.GeneratePoStFallbackSectorChallenges(abi.RegisteredPoStProof(s.RegisteredProof), 0, s.Randomness[:], []abi.SectorNumber{first})
		require.NoError(t, err)
		assert.Equal(t, s.FirstInputs[1], strconv.FormatUint(got.Challenges[first][0], 16), s.Name)
	}
}

func TestChallengesRefuseBadArguments(t *testing.T) {
	zeros, unmasked, one := make([]byte, 32), bytes.Repeat([]byte{0xff}, 32), []abi.SectorNumber{1}
	second := func(_ any, err error) error { return err }
	for want, err := range map[string]error{
		"not a winning-post": second(filecoin.GenerateWinningPoStSectorChallenge(13, 1000, zeros, 1)),
		"no eligible sector": second(filecoin.GenerateWinningPoStSectorChallenge(3, 1000, zeros, 0)),
		"has 0 bytes":        second(filecoin.GenerateWinningPoStSectorChallenge(3, 1000, nil, 1)),
		"top two bits":       second(filecoin.GeneratePoStFallbackSectorChallenges(13, 1000, unmasked, one)),
		"proof 15":           second(filecoin.GeneratePoStFallbackSectorChallenges(15, 1000, zeros, one)),
		"no sector":          second(filecoin.GeneratePoStFallbackSectorChallenges(13, 1000, zeros, nil)),
		"one sector, not 2":  second(filecoin.GeneratePoStFallbackSectorChallenges(3, 1000, zeros, []abi.SectorNumber{1, 2})),
	} {
		assert.ErrorIs(t, err, engine.ErrBadInput, want)
		assert.ErrorContains(t, err, want)
	}
}
