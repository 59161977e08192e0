package chaintest

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/builtin"
	"github.com/filecoin-project/lotus/api"
	"github.com/filecoin-project/lotus/chain/actors/builtin/miner"
	"github.com/filecoin-project/lotus/chain/types"
	pipeline "github.com/filecoin-project/lotus/storage/pipeline"
	"github.com/filecoin-project/lotus/storage/pipeline/piece"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (c *chain) status(t *testing.T, sector abi.SectorNumber) api.SectorInfo {
	return must(c.miner.SectorsStatus(t.Context(), sector, false))(t)
}

// allIn reports whether the sectors have reached a state. None may ever have been in a failed one.
func (c *chain) allIn(t *testing.T, sectors []abi.SectorNumber, states ...pipeline.SectorState) bool {
	reached := true
	for _, sector := range sectors {
		status := c.status(t, sector)
		for _, event := range status.Log {
			require.NotContains(t, event.Kind, "Failed", "sector %d: %s", sector, event.Trace)
		}
		reached = reached && slices.Contains(states, pipeline.SectorState(status.State))
	}
	return reached
}

// mineUntil is for steps that need a few blocks, and no proof.
func (c *chain) mineUntil(t *testing.T, sectors []abi.SectorNumber, states ...pipeline.SectorState) {
	await(t, string(states[0]), func() bool {
		if c.allIn(t, sectors, states...) {
			return true
		}
		c.mine(t)
		return false
	})
}

// precommit seals two sectors as far as their proofs.
func (c *chain) precommit(t *testing.T) (sectors []abi.SectorNumber) {
	for range 2 {
		sectors = append(sectors, must(c.miner.PledgeSector(t.Context()))(t).Number)
	}
	await(t, "PC2", func() bool { return len(must(c.miner.SectorPreCommitPending(t.Context()))(t)) == len(sectors) })
	must(c.miner.SectorPreCommitFlush(t.Context()))(t)
	c.mineUntil(t, sectors, pipeline.Committing, pipeline.SubmitCommitAggregate)
	return sectors
}

// checkSealProofs waits for two sectors' proofs, and has the FVM verify each for both sectors.
func (c *chain) checkSealProofs(t *testing.T, sectors []abi.SectorNumber) {
	await(t, "seal proofs", func() bool { return c.allIn(t, sectors, pipeline.SubmitCommitAggregate) })
	for _, sector := range sectors {
		for _, proved := range sectors {
			result := c.call(t, c.head(t), builtin.MethodsMiner.ProveCommitSectors3, &miner.ProveCommitSectors3Params{
				SectorActivations: []miner.SectorActivationManifest{{SectorNumber: sector}},
				SectorProofs:      [][]byte{c.status(t, proved).Proof}, RequireActivationSuccess: true,
			})
			if proved == sector {
				assert.Zero(t, result.MsgRct.ExitCode, result.Error)
			} else {
				assert.Contains(t, result.Error, "invalid proof")
			}
		}
		sealings := slices.DeleteFunc(c.status(t, sector).Log, func(event api.SectorLog) bool { return !strings.HasSuffix(event.Kind, ".SectorPreCommit1") })
		assert.Len(t, sealings, 1)
	}
}

func (c *chain) testAggregate(t *testing.T, sectors []abi.SectorNumber) {
	await(t, "a batch", func() bool { return len(must(c.miner.SectorCommitPending(t.Context()))(t)) == len(sectors) })
	for _, batch := range must(c.miner.SectorCommitFlush(t.Context()))(t) {
		require.Empty(t, batch.Error)
	}
	var params miner.ProveCommitSectors3Params
	signed := c.pending(t, builtin.MethodsMiner.ProveCommitSectors3, &params)
	require.NotNil(t, signed)
	require.NotEmpty(t, params.AggregateProof)
	require.Len(t, params.SectorActivations, len(sectors))

	slices.Reverse(params.SectorActivations)
	assert.Contains(t, c.call(t, c.head(t), builtin.MethodsMiner.ProveCommitSectors3, &params).Error, "aggregate seal verify failed")

	c.land(t, signed)
	c.mineUntil(t, sectors, pipeline.Proving)
	for _, sector := range sectors {
		assert.NotNil(t, must(c.full.StateSectorGetInfo(t.Context(), c.miner.ActorAddr, sector, types.EmptyTSK))(t))
	}
}

// activate proves a new sector's first WindowPoSt, which an update must wait for.
func (c *chain) activate(t *testing.T, sector abi.SectorNumber) {
	deadline := c.nextDeadline(t, func(partitions []api.Partition) bool {
		return slices.ContainsFunc(partitions, func(p api.Partition) bool { return slices.Contains(numbers(t, p.AllSectors), uint64(sector)) })
	})
	c.open(t, deadline)
	c.finish(t, deadline)
}

func (c *chain) testUpdate(t *testing.T, sector abi.SectorNumber) {
	sectors := []abi.SectorNumber{sector}
	require.NoError(t, c.miner.SectorMarkForUpgrade(t.Context(), sector, true))
	await(t, "a sector for deals", func() bool { return c.allIn(t, sectors, pipeline.Available) })

	size := abi.PaddedPieceSize(2 << 10).Unpadded()
	data := bytes.Repeat([]byte{byte(sector)}, int(size))
	info := must(c.miner.ComputeDataCid(t.Context(), size, bytes.NewReader(data)))(t)
	start := c.head(t).Height() + 5*builtin.EpochsInDay
	placed := must(c.miner.SectorAddPieceToAny(t.Context(), size, bytes.NewReader(data), piece.PieceDealInfo{
		DealSchedule:            piece.DealSchedule{StartEpoch: start, EndEpoch: start + 181*builtin.EpochsInDay},
		PieceActivationManifest: &miner.PieceActivationManifest{CID: info.PieceCID, Size: info.Size},
	}))(t)
	require.Equal(t, sector, placed.Sector)

	var params miner.ProveReplicaUpdates3Params
	var signed *types.SignedMessage
	await(t, "a SnapDeals proof", func() bool {
		c.allIn(t, sectors)
		signed = c.pending(t, builtin.MethodsMiner.ProveReplicaUpdates3, &params)
		return signed != nil
	})
	params.RequireActivationSuccess, params.SectorUpdates[0].NewSealedCID = true, *c.status(t, sector-1).CommR
	assert.Contains(t, c.call(t, c.head(t), builtin.MethodsMiner.ProveReplicaUpdates3, &params).Error, "invalid proof")
	c.land(t, signed)
	assert.NotNil(t, must(c.full.StateSectorGetInfo(t.Context(), c.miner.ActorAddr, sector, types.EmptyTSK))(t).SectorKeyCID)
	c.mineUntil(t, sectors, pipeline.UpdateActivating)
}
