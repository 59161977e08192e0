package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/filecoin-project/go-state-types/proof"
	"github.com/ipfs/go-cid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/daemon/client"
	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/conformance"
)

func newClient(t *testing.T, cfg client.Config) *client.Client {
	t.Helper()
	c, err := client.New(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return c
}

func cidOf(t *testing.T, kind fil.CommitmentKind, value conformance.Value) cid.Cid {
	x, err := kind.FromBytes(value[:])
	require.NoError(t, err)
	return kind.CID(x)
}

func errorOf(_ any, err error) error { return err }

// testClientProves needs a real daemon, whose key folder has that of a 2 KiB WindowPoSt.
func testClientProves(t *testing.T, d *testDaemon) {
	c := newClient(t, client.Config{Address: d.address, AllowUnpublishedKeys: true, KeyDir: d.keyDir})
	post := conformance.CaseNamed(t, "window-post-2KiB-v1-3") // whose challenges depend on the partition
	proofType, randomness, proofs := abi.RegisteredPoStProof(post.RegisteredProof), post.Randomness[:], post.Payloads(t)
	info := proof.WindowPoStVerifyInfo{Randomness: randomness}
	for _, s := range post.Sectors {
		info.ChallengedSectors = append(info.ChallengedSectors, proof.SectorInfo{SectorNumber: abi.SectorNumber(s.Number), SealedCID: cidOf(t, fil.Sealed(), s.CommR)})
	}
	whole, err := c.GenerateWindowPoStWithVanilla(t.Context(), proofType, 1000, randomness, proofs)
	require.NoError(t, err)
	second, err := c.GenerateSinglePartitionWindowPoStWithVanilla(t.Context(), proofType, 1000, randomness, proofs[2:], 1)
	require.NoError(t, err)
	first := filecoin.PartitionProof{PoStProof: proofType, ProofBytes: whole[0].ProofBytes[:192]}
	merged, err := c.MergeWindowPoStPartitionProofs(t.Context(), proofType, []filecoin.PartitionProof{first, *second})
	require.NoError(t, err)
	for _, info.Proofs = range [][]proof.PoStProof{whole, {*merged}} {
		valid, err := c.VerifyWindowPoSt(t.Context(), info)
		require.NoError(t, err)
		assert.True(t, valid)
	}

	strict := newClient(t, client.Config{Address: d.address})
	part, err := strict.GenerateSinglePartitionWindowPoStWithVanilla(t.Context(), proofType, 1000, randomness, proofs[2:], 1)
	require.ErrorIs(t, err, engine.ErrBadKey)
	assert.Nil(t, part)

	key, err := c.Preload(t.Context(), filecoin.WindowPoSt, 2<<10)
	require.NoError(t, err)
	assert.Equal(t, filecoin.KeyInfo{Insecure: true}, key)
	require.ErrorIs(t, errorOf(strict.Preload(t.Context(), filecoin.WindowPoSt, 2<<10)), filecoin.ErrUnpublishedKey)
	assert.Equal(t, []error{engine.ErrBadKey, fs.ErrNotExist}, classesOf(errorOf(c.Preload(t.Context(), filecoin.Seal, 2<<10))))
}

func TestClientFailsAsTheProverDoes(t *testing.T) {
	d := startReal(t, nil)
	remote := newClient(t, client.Config{Address: d.address, AllowUnpublishedKeys: true})
	local, err := filecoin.New(t.Context(), filecoin.Config{KeyDir: d.keyDir, AllowUnpublishedKeys: true, Engine: engine.Config{Backend: engine.CPU}})
	require.NoError(t, err)
	defer local.Close()

	ctx := t.Context()
	seal, snap, post := conformance.CaseNamed(t, "porep-2KiB-v1_1"), conformance.CaseNamed(t, "snap-2KiB"), conformance.CaseNamed(t, "window-post-2KiB-v1_1-3")
	c1, sector, miner := seal.File(t), abi.SectorNumber(seal.SectorNumber), abi.ActorID(seal.MinerID)
	before, after, data := cidOf(t, fil.Sealed(), snap.CommROld), cidOf(t, fil.Sealed(), snap.CommRNew), cidOf(t, fil.Unsealed(), snap.CommDNew)
	randomness, sound, damaged := post.Randomness[:], post.Payloads(t), post.Payloads(t)
	damaged[0], damaged[2][8] = nil, damaged[2][8]^1
	update := func(proofType abi.RegisteredUpdateProof, before cid.Cid) func(filecoin.API) error {
		return func(p filecoin.API) error {
			return errorOf(p.GenerateUpdateProofWithVanilla(ctx, proofType, before, after, data, snap.Payloads(t)))
		}
	}
	window := func(proofType abi.RegisteredPoStProof, randomness []byte, proofs [][]byte) func(filecoin.API) error {
		return func(p filecoin.API) error {
			return errorOf(p.GenerateWindowPoStWithVanilla(ctx, proofType, miner, randomness, proofs))
		}
	}
	for want, call := range map[string]func(filecoin.API) error{
		"no key for 2KiB porep": func(p filecoin.API) error { return errorOf(p.SealCommitPhase2(ctx, c1, sector, miner)) },
		"that of miner 0":       func(p filecoin.API) error { return errorOf(p.SealCommitPhase2(ctx, c1, sector, 0)) },
		"C1 output":             func(p filecoin.API) error { return errorOf(p.SealCommitPhase2CircuitProofs(ctx, nil, sector)) },
		"at most 2 sectors": func(p filecoin.API) error {
			return errorOf(p.GenerateSinglePartitionWindowPoStWithVanilla(ctx, 10, miner, randomness, sound, 0))
		},
		"of one sector, not 3": func(p filecoin.API) error {
			return errorOf(p.GenerateWinningPoStWithVanilla(ctx, 0, miner, randomness, sound))
		},
		"no key for 2KiB snap":        update(0, before),
		"comm_r_old":                  update(0, after),
		"the CID is undefined":        update(0, cid.Undef),
		"no key for 2KiB window-post": window(10, randomness, sound),
		"2 of 3 sectors":              window(10, randomness, damaged),
		"registered proof 0 is not":   window(0, randomness, sound),
		"registered proof -1 is not":  window(-1, randomness, sound),
		"check the randomness":        window(10, make([]byte, 32), sound),
		"the randomness has 0 bytes":  window(10, nil, sound),
		"there is no vanilla proof":   window(10, randomness, nil),
	} {
		t.Run(want, func(t *testing.T) {
			localErr, remoteErr := call(local), call(remote)
			require.ErrorContains(t, localErr, want)
			require.EqualError(t, remoteErr, localErr.Error())
			assert.Equal(t, classesOf(localErr), classesOf(remoteErr))
			assert.Equal(t, badSectors(localErr), badSectors(remoteErr))
		})
	}
	bad := badSectors(window(10, randomness, damaged)(remote))
	require.Len(t, bad, 2)
	assert.Contains(t, bad[0], fmt.Sprint("0 ", uint64(filecoin.UnknownSector)))
	assert.Contains(t, bad[1], fmt.Sprint("2 ", post.Sectors[2].Number, " comm_r"))
}

func classesOf(err error) []error {
	return slices.DeleteFunc([]error{engine.ErrBadInput, engine.ErrBadKey, fs.ErrNotExist, errors.ErrUnsupported, client.ErrUnavailable},
		func(class error) bool { return !errors.Is(err, class) })
}

func badSectors(err error) (list []string) {
	if sectors, ok := errors.AsType[*filecoin.SectorsError](err); ok {
		for _, bad := range sectors.Bad {
			list = append(list, fmt.Sprintf("%d %d %v of %d", bad.Index, uint64(bad.Number), bad.Err, sectors.Total))
		}
	}
	return list
}

// goSeal starts a seal proof, and returns a function that waits for it.
func goSeal(ctx context.Context, c *client.Client, c1 string) func() error {
	done := make(chan error, 1)
	go func() {
		got, err := c.SealCommitPhase2(ctx, []byte(c1), 1, 1000)
		if err == nil && !slices.Equal(got, fakeProof(&pb.SubmitProofRequest{VanillaProof: []byte(c1)})) {
			err = errors.New("got another request's proof")
		}
		done <- err
	}()
	return func() error { return <-done }
}

func TestClientRidesOutRestarts(t *testing.T) {
	settings := map[string]string{"daemon.listen": filepath.Join(t.TempDir(), "k")}
	c := newClient(t, client.Config{Address: settings["daemon.listen"], AllowUnpublishedKeys: true, MaxWait: time.Nanosecond})
	ctx, cancel := context.WithTimeout(t.Context(), patience) // which MaxWait yields to
	defer cancel()
	wait := goSeal(ctx, c, "c1") // before there is a daemon

	stopped := startFake(t, settings)
	stopped.waitForRuns(t, 1)
	stopped.shutDown()
	require.NoError(t, stopped.wait())

	cardless := startFake(t, settings)
	cardless.waitForRuns(t, 1)
	cardless.fake.engine.Load().loseCards()
	require.ErrorIs(t, cardless.wait(), engine.ErrNoDevice)

	close(startFake(t, settings).fake.finish)
	require.NoError(t, wait())
}

func TestClientGivesUpOnAnAbsentDaemon(t *testing.T) {
	address := filepath.Join(t.TempDir(), "k")
	c := newClient(t, client.Config{Address: address, AllowUnpublishedKeys: true, MaxWait: 50 * time.Millisecond})
	err := goSeal(t.Context(), c, "c1")()
	require.ErrorIs(t, err, client.ErrUnavailable)
	assert.ErrorContains(t, err, address)

	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	err = goSeal(ctx, c, "c1")()
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorIs(t, err, client.ErrUnavailable)

	_, err = client.New(client.Config{Address: "nowhere"})
	assert.ErrorContains(t, err, "is not an address")
}

func TestClientDoesNotRepeatWhatWasRefusedOrCancelled(t *testing.T) {
	d := startFake(t, map[string]string{"limits.max_message_size": "1MiB"})
	c := newClient(t, client.Config{Address: d.address, AllowUnpublishedKeys: true})
	idle := func() { eventually(t, func() bool { return len(d.jobs.Unfinished()) == 0 }) }

	err := goSeal(t.Context(), c, string(make([]byte, 2<<20)))()
	require.ErrorIs(t, err, engine.ErrBadInput)
	assert.ErrorContains(t, err, "limits.max_message_size")

	wait := goSeal(t.Context(), c, "cancelled at the daemon")
	d.waitForRuns(t, 1)
	d.jobs.Cancel(d.jobs.Unfinished()[0])
	require.ErrorIs(t, wait(), context.Canceled)
	idle()

	ctx, cancel := context.WithCancel(t.Context())
	wait = goSeal(ctx, c, "cancelled by its caller")
	d.waitForRuns(t, 2)
	cancel()
	require.Equal(t, context.Canceled, wait())
	idle()

	wait = goSeal(t.Context(), c, "closed")
	d.waitForRuns(t, 3)
	require.NoError(t, c.Close())
	require.ErrorIs(t, wait(), engine.ErrClosed)
	require.ErrorIs(t, goSeal(t.Context(), c, "after")(), engine.ErrClosed)
	idle()
}

func TestClientWaitsForRoom(t *testing.T) {
	d := startFake(t, map[string]string{"limits.max_queued_jobs": "1"})
	c := newClient(t, client.Config{Address: d.address, AllowUnpublishedKeys: true})
	first := goSeal(t.Context(), c, "first")
	d.waitForRuns(t, 1)
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	second := goSeal(t.Context(), c, "second")
	require.ErrorIs(t, goSeal(ctx, c, "in a hurry")(), context.DeadlineExceeded)
	close(d.fake.finish)
	require.NoError(t, errors.Join(first(), second()))
}

func TestOnlyAnExactRequestGetsDetails(t *testing.T) {
	d := startFake(t, nil)
	for _, exact := range []*pb.Exact{nil, {}} {
		req := request(fil.PoRep, "", []byte("bad"))
		req.Exact = exact
		response, err := d.client.Prove(t.Context(), &pb.ProveRequest{Submit: req})
		require.NoError(t, err)
		assert.Equal(t, exact != nil, response.GetDetails() != nil)
	}
}
