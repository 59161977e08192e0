package chaintest

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/filecoin-project/go-bitfield"
	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/builtin"
	actor "github.com/filecoin-project/go-state-types/builtin/v17/miner"
	"github.com/filecoin-project/go-state-types/crypto"
	"github.com/filecoin-project/go-state-types/dline"
	"github.com/filecoin-project/go-state-types/exitcode"
	"github.com/filecoin-project/go-state-types/proof"
	"github.com/filecoin-project/lotus/api"
	"github.com/filecoin-project/lotus/build"
	"github.com/filecoin-project/lotus/chain/actors/builtin/miner"
	"github.com/filecoin-project/lotus/chain/types"
	"github.com/filecoin-project/lotus/node/impl"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// withWinningPoSts has blocks carry real proofs until the test ends. Otherwise the kit leaves them out.
func withWinningPoSts(t *testing.T) {
	build.InsecurePoStValidation = false
	t.Cleanup(func() { build.InsecurePoStValidation = true })
}

// mineWithRetries returns the attempts that failed. On a busy machine a proof can outlast its epoch.
func (c *chain) mineWithRetries(t *testing.T) (failed int) {
	for err := c.tryToMine(t, 0); err != nil; err = c.tryToMine(t, 0) {
		t.Log(err)
		failed++
		require.Less(t, failed, 10)
	}
	return failed
}

func (c *chain) testWinningPoSt(t *testing.T) {
	withWinningPoSts(t)
	c.mineWithRetries(t)
	earlier := c.head(t).Blocks()[0]
	c.mineWithRetries(t)
	block := c.head(t).Blocks()[0]
	require.Len(t, block.WinPoStProof[0].ProofBytes, 192)

	validate := func(proofs []proof.PoStProof) error {
		made := must(c.full.MinerCreateBlock(t.Context(), &api.BlockTemplate{
			Miner: block.Miner, Parents: types.NewTipSetKey(block.Parents...), Ticket: block.Ticket, Eproof: block.ElectionProof,
			BeaconValues: block.BeaconEntries, Epoch: block.Height, Timestamp: block.Timestamp, WinningPoStProof: proofs,
		}))(t)
		return c.full.FullNode.(*impl.FullNodeAPI).Syncer.ValidateBlock(t.Context(), &types.FullBlock{Header: made.Header}, false)
	}
	assert.NoError(t, validate(block.WinPoStProof))
	assert.ErrorContains(t, validate(earlier.WinPoStProof), "winning post was invalid")
}

// nextDeadline returns the next deadline that passes a test, and whose challenge is not yet drawn.
func (c *chain) nextDeadline(t *testing.T, suits func([]api.Partition) bool) *dline.Info {
	now := must(c.full.StateMinerProvingDeadline(t.Context(), c.miner.ActorAddr, types.EmptyTSK))(t)
	for ahead := range now.WPoStPeriodDeadlines + 2 {
		index := now.Index + ahead
		start := now.PeriodStart + abi.ChainEpoch(index/now.WPoStPeriodDeadlines)*now.WPoStProvingPeriod
		deadline := dline.NewInfo(start, index%now.WPoStPeriodDeadlines, now.CurrentEpoch, now.WPoStPeriodDeadlines,
			now.WPoStProvingPeriod, now.WPoStChallengeWindow, now.WPoStChallengeLookback, now.FaultDeclarationCutoff)
		partitions := must(c.full.StateMinerPartitions(t.Context(), c.miner.ActorAddr, deadline.Index, types.EmptyTSK))(t)
		if deadline.Challenge > now.CurrentEpoch && suits(partitions) {
			return deadline
		}
	}
	t.Fatal("no deadline suits")
	return nil
}

// twoPartitions returns the next deadline that has two, and their four sound sectors.
func (c *chain) twoPartitions(t *testing.T) (deadline *dline.Info, sectors []uint64) {
	deadline = c.nextDeadline(t, func(partitions []api.Partition) bool {
		sectors = nil
		for _, partition := range partitions {
			sectors = append(sectors, numbers(t, partition.ActiveSectors)...)
		}
		return len(partitions) == 2 && len(sectors) == 4
	})
	return deadline, sectors
}

func numbers(t *testing.T, set bitfield.BitField) []uint64 { return must(set.All(1 << 10))(t) }

// open mines into a deadline, far enough for the miner to send its proof.
func (c *chain) open(t *testing.T, deadline *dline.Info) { c.mineTo(t, deadline.Open+5) }

// finish waits for the miner's proof of an open deadline, lands it, and closes the deadline. The
// chain takes a WindowPoSt unverified, so it then has the FVM verify it, in a dispute.
func (c *chain) finish(t *testing.T, deadline *dline.Info) (post miner.SubmitWindowedPoStParams) {
	var signed *types.SignedMessage
	log := c.log.marked()
	await(t, "a WindowPoSt", func() bool {
		if log.count("runPoStCycle failed") > 0 { // Lotus tries again at the next block
			log = log.marked()
			c.mine(t)
		}
		signed = c.pending(t, builtin.MethodsMiner.SubmitWindowedPoSt, &post)
		return signed != nil && post.Deadline == deadline.Index
	})
	dispute := c.landAndDispute(t, deadline, signed)
	assert.Equal(t, exitcode.ErrIllegalArgument, dispute.MsgRct.ExitCode)
	assert.Contains(t, dispute.Error, "failed to dispute valid post")
	return post
}

func (c *chain) landAndDispute(t *testing.T, deadline *dline.Info, post *types.SignedMessage) *api.InvocResult {
	c.land(t, post)
	c.mineTo(t, deadline.Close+2)
	return c.call(t, c.head(t), builtin.MethodsMiner.DisputeWindowedPoSt, &actor.DisputeWindowedPoStParams{Deadline: deadline.Index})
}

func (c *chain) faulty(t *testing.T, deadline *dline.Info) (sectors []uint64) {
	for _, partition := range must(c.full.StateMinerPartitions(t.Context(), c.miner.ActorAddr, deadline.Index, types.EmptyTSK))(t) {
		sectors = append(sectors, numbers(t, partition.FaultySectors)...)
	}
	return sectors
}

// testWindowPoSt calls opened, if there is one, while the miner is after the proof.
func (c *chain) testWindowPoSt(t *testing.T, opened func()) miner.SubmitWindowedPoStParams {
	deadline, _ := c.twoPartitions(t)
	c.open(t, deadline)
	if opened != nil {
		opened()
	}
	post := c.finish(t, deadline)
	assert.Len(t, post.Partitions, 2)
	assert.Len(t, post.Proofs[0].ProofBytes, 2*192)
	assert.Empty(t, c.faulty(t, deadline))
	return post
}

// testReplayedWindowPoSt needs the miner to have no worker.
func (c *chain) testReplayedWindowPoSt(t *testing.T, post miner.SubmitWindowedPoStParams) {
	deadline, _ := c.twoPartitions(t)
	c.open(t, deadline)
	post.Deadline, post.ChainCommitEpoch = deadline.Index, deadline.Challenge
	post.ChainCommitRand = must(c.full.StateGetRandomnessFromTickets(t.Context(), crypto.DomainSeparationTag_PoStChainCommit, deadline.Challenge, nil, c.head(t).Key()))(t)
	signed := must(c.full.MpoolPushMessage(t.Context(), c.message(t, builtin.MethodsMiner.SubmitWindowedPoSt, &post), nil))(t)
	dispute := c.landAndDispute(t, deadline, signed)
	assert.Zero(t, dispute.MsgRct.ExitCode, dispute.Error)
}

func (c *chain) testBadSectors(t *testing.T) {
	deadline, sectors := c.twoPartitions(t)
	missing, damaged, swapped, sound := sectors[0], sectors[1], sectors[2], sectors[3]
	path := func(kind string, sector uint64, inside ...string) string {
		return filepath.Join(c.miner.PresealDir, kind, fmt.Sprintf("s-t01000-%d", sector), filepath.Join(inside...))
	}
	spoil := func(path string, content []byte) {
		original := must(os.ReadFile(path))(t)
		t.Cleanup(func() { require.NoError(t, os.WriteFile(path, original, 0o600)) }) // a WinningPoSt may draw it
		require.NoError(t, os.Remove(path))
		if content != nil {
			require.NoError(t, os.WriteFile(path, content, 0o600))
		}
	}
	spoil(path("sealed", missing), nil)
	spoil(path("sealed", damaged), bytes.Repeat([]byte{1}, 2<<10))
	// This one passes filecoin-ffi's checks, and only kiln can name it.
	for _, file := range [][]string{{"sealed"}, {"cache", "p_aux"}, {"cache", "sc-02-data-tree-r-last.dat"}} {
		spoil(path(file[0], swapped, file[1:]...), must(os.ReadFile(path(file[0], sound, file[1:]...)))(t))
	}
	c.open(t, deadline)
	post := c.finish(t, deadline)
	assert.True(t, slices.ContainsFunc(post.Partitions, func(p miner.PoStPartition) bool { return slices.Equal(numbers(t, p.Skipped), []uint64{swapped}) }))
	assert.Equal(t, []uint64{missing, damaged, swapped}, c.faulty(t, deadline))
}
