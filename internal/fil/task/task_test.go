package task_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/conformance"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/internal/fil/statement"
	"github.com/kilnzk/kiln/internal/fil/task"
	"github.com/kilnzk/kiln/internal/fil/vanilla"
)

func spec(t testing.TB, kind fil.Kind, number int64) simulate.Spec {
	t.Helper()
	proof, err := fil.Lookup(kind, number)
	require.NoError(t, err)
	return simulate.Spec{Proof: proof, MinerID: 1000, SectorNumber: 10}
}

func request(t testing.TB, s simulate.Spec) task.Request {
	t.Helper()
	req, err := simulate.Request(t.Context(), s)
	require.NoError(t, err)
	return req
}

func parse(t *testing.T, req task.Request) *task.Task {
	t.Helper()
	parsed, err := task.Parse(t.Context(), req)
	require.NoError(t, err)
	return parsed
}

func assertRefused(t *testing.T, req task.Request, cause string) {
	t.Helper()
	_, err := task.Parse(t.Context(), req)
	require.ErrorIs(t, err, engine.ErrBadInput, cause)
	assert.ErrorContains(t, err, cause)
}

func alter(x *fr.Element) { x.Add(x, new(fr.One())) }

func TestReferenceInputsSpeakForThemselves(t *testing.T) {
	for _, c := range conformance.Cases(t) {
		req := task.Request{Payloads: c.Payloads(t), Randomness: c.Randomness[:]}
		got := parse(t, req)
		assert.Equal(t, c.Type, got.Proof.Kind.String())
		assert.Len(t, got.Definitions, c.Partitions)
		if len(c.Sectors) != 1 { // the two WindowPoSt rules agree on the first sector
			assert.Equal(t, c.RegisteredProof, got.Proof.Number, c.Name)
		}
		if got.Proof.Kind == fil.PoRep {
			c1, err := vanilla.ReadC1(req.Payloads[0])
			require.NoError(t, err)
			untyped := task.Request{Payloads: [][]byte{c1.Bincode()}, MinerID: &c.MinerID, SectorNumber: &c.SectorNumber}
			assert.Equal(t, got.Inputs, parse(t, untyped).Inputs, c.Name)
		}
	}
}

func TestRealInputs(t *testing.T) {
	read := func(name string) [][]byte {
		data, err := os.ReadFile(conformance.RealData(t, name))
		require.NoError(t, err)
		return [][]byte{data}
	}
	seal := parse(t, task.Request{Payloads: read("porep-8MiB.c1.bincode"), MinerID: new(uint64(1006)), SectorNumber: new(uint64(1498))})
	assert.EqualValues(t, 6, seal.Proof.Number)

	post := parse(t, task.Request{Payloads: read("window-post-32GiB.bincode"), RegisteredProof: new(int64(8))})
	assert.Equal(t, []uint64{1}, post.Sectors)
	assert.Equal(t, "bagboea4b5abcbx3jccdohrttzfneleehcpkmle4oltwuh4q3rcf5tpdodaoj6mtl", fil.Sealed().CID(post.Inputs[0][0]).String())
}

func TestRequestMustAgreeWithItsPayloads(t *testing.T) {
	seal, update := request(t, spec(t, fil.PoRep, 5)), request(t, spec(t, fil.Snap, 0))
	window, winning := request(t, spec(t, fil.WindowPoSt, 5)), request(t, spec(t, fil.WinningPoSt, 0))
	three := spec(t, fil.WindowPoSt, 10)
	three.Sectors = 3
	for _, c := range []struct {
		base  task.Request
		edit  func(*task.Request)
		cause string
	}{
		{seal, func(r *task.Request) { r.Payloads = nil }, "no vanilla proof"},
		{seal, func(r *task.Request) { r.MinerID = new(uint64(1001)) }, "not that of miner 1001, sector 10"},
		{seal, func(r *task.Request) { r.SectorNumber = new(uint64(11)) }, "not that of miner 1000, sector 11"},
		{seal, func(r *task.Request) { r.MinerID, r.SectorNumber = nil, new(uint64(11)) }, "wrapper says 10"},
		{seal, func(r *task.Request) { r.RegisteredProof = new(int64(0)) }, "the C1 output says 5"},
		{seal, func(r *task.Request) { r.RegisteredProof, r.SectorSize = new(int64(8)), 0 }, "request is for 32GiB"},
		{seal, func(r *task.Request) { r.RegisteredProof = new(int64(20)) }, "those are 0 to 19"},
		{seal, func(r *task.Request) { r.Partition = new(1) }, "only to window-post"},
		{seal, func(r *task.Request) { r.Kind = fil.Snap }, "is a porep vanilla proof"},
		{update, func(r *task.Request) { r.CommROld, r.CommRNew = r.CommRNew, r.CommROld }, "comm_r_old: is bagb"},
		{update, func(r *task.Request) { r.CommDNew = r.CommDNew[:31] }, "comm_d_new: has 31 bytes"},
		{window, func(r *task.Request) { r.Randomness = nil }, "check the randomness"},
		{window, func(r *task.Request) { r.Partition = new(1) }, "for partition 0, not 1"},
		{window, func(r *task.Request) { r.Partition = new(-1) }, "negative"},
		{window, func(r *task.Request) { r.RegisteredProof = new(int64(10)) }, "for registered proof 5, not 10"},
		{window, func(r *task.Request) { r.RegisteredProof = new(int64(0)) }, "those are 5 to 14"},
		{window, func(r *task.Request) { r.Payloads = winning.Payloads }, "is a winning-post vanilla proof"},
		{request(t, three), func(r *task.Request) { r.Partition = new(0) }, "at most 2 sectors"},
		{winning, func(r *task.Request) { r.Payloads = slices.Repeat(r.Payloads, 2) }, "one sector, not 2"},
	} {
		c.edit(&c.base)
		assertRefused(t, c.base, c.cause)
	}
}

func TestDamagedSeal(t *testing.T) {
	for cause, damage := range map[string]func(*vanilla.Seal, *vanilla.SealChallenge){
		"challenge 1: comm_d_proofs: the Merkle path does not lead": func(_ *vanilla.Seal, c *vanilla.SealChallenge) { alter(&c.Data.Path[3].Siblings[0]) },
		"comm_r_last_proof: the Merkle path does not lead":          func(_ *vanilla.Seal, c *vanilla.SealChallenge) { alter(&c.Replica.Leaf) },
		"exp_parents[7]: the Merkle path does not lead":             func(_ *vanilla.Seal, c *vanilla.SealChallenge) { alter(&c.Parents[13].Proof.Root) },
		"drg_parents[0]: the Merkle path opens node":                func(_ *vanilla.Seal, c *vanilla.SealChallenge) { c.Parents[0] = c.Column },
		"the column's labels do not hash":                           func(_ *vanilla.Seal, c *vanilla.SealChallenge) { alter(&c.Column.Labels[0]) },
		"root is not comm_d":                                        func(s *vanilla.Seal, _ *vanilla.SealChallenge) { alter(&s.CommD) },
		"comm_r is not the hash":                                    func(s *vanilla.Seal, _ *vanilla.SealChallenge) { alter(&s.CommR) },
		"the chain asks for node":                                   func(s *vanilla.Seal, _ *vanilla.SealChallenge) { s.Seed[0]++ },
		"the seed is all zeros":                                     func(s *vanilla.Seal, _ *vanilla.SealChallenge) { s.Seed = [32]byte{} },
		"has 2 partitions":                                          func(s *vanilla.Seal, _ *vanilla.SealChallenge) { s.Partitions = slices.Repeat(s.Partitions, 2) },
		"is not its data plus its last label": func(s *vanilla.Seal, _ *vanilla.SealChallenge) {
			c := &s.Partitions[0][0]
			alter(&c.Replica.Leaf)
			c.Replica.Root = vanilla.Poseidon.Climb(&c.Replica)[0]
		},
	} {
		seal, err := simulate.Seal(t.Context(), spec(t, fil.PoRep, 5))
		require.NoError(t, err)
		damage(seal, &seal.Partitions[0][1])
		assertRefused(t, task.Request{Payloads: [][]byte{seal.Bincode()}}, cause)
	}
}

// A wrong label under sound trees is what a faulty sealer leaves. Another replica id
// makes every label wrong, and a search finds a seed that keeps the first challenge.
func TestWrongLabel(t *testing.T) {
	s := spec(t, fil.PoRep, 5)
	seal, err := simulate.Seal(t.Context(), s)
	require.NoError(t, err)
	alter(&seal.ReplicaID)
	claim := statement.Seal{Proof: s.Proof, ReplicaID: seal.ReplicaID, Seed: seal.Seed}
	for claim.Challenges(0)[0] != seal.Partitions[0][0].Data.Node() {
		claim.Seed = sha256.Sum256(claim.Seed[:])
	}
	seal.Seed = claim.Seed
	assertRefused(t, task.Request{Payloads: [][]byte{seal.Bincode()}}, "in layer 1 is not the hash of its parents' labels")
}

func TestDamagedUpdate(t *testing.T) {
	base := request(t, spec(t, fil.Snap, 1))
	for cause, damage := range map[string]func(*vanilla.SnapProof){
		"partition 2, challenge 4: proof_r_old": func(p *vanilla.SnapProof) { alter(&p.Challenges[4].OldReplica.Leaf) },
		"challenge 9: proof_d_new":              func(p *vanilla.SnapProof) { alter(&p.Challenges[9].NewData.Path[0].Siblings[0]) },
		"the apex leaves":                       func(p *vanilla.SnapProof) { alter(&p.ApexLeaves[127]) },
		"comm_c is not":                         func(p *vanilla.SnapProof) { alter(&p.CommC) },
		"partition 2: has 9 challenges":         func(p *vanilla.SnapProof) { p.Challenges = p.Challenges[1:] },
	} {
		proof, size, err := vanilla.ReadSnapProof(base.Payloads[2])
		require.NoError(t, err)
		damage(&proof)
		req := base
		req.Payloads = slices.Replace(slices.Clone(base.Payloads), 2, 3, proof.Bincode(size))
		assertRefused(t, req, cause)
	}
	p := base.Payloads
	assertRefused(t, task.Request{Payloads: p[:3]}, "takes 4 vanilla proofs")
	assertRefused(t, task.Request{Payloads: slices.Concat(p[2:], p[:2])}, "order of the partitions")
}

// Data that was not the one encoded, under a sound tree of its own.
func TestWrongEncoding(t *testing.T) {
	req := request(t, spec(t, fil.Snap, 0))
	proof, size, err := vanilla.ReadSnapProof(req.Payloads[0])
	require.NoError(t, err)
	data := &proof.Challenges[0].NewData
	alter(&data.Leaf)
	data.Root = vanilla.SHA256.Climb(data)[0]
	assertRefused(t, task.Request{Payloads: [][]byte{proof.Bincode(size)}}, "does not encode the new data")
}

func TestEveryBadSectorIsListed(t *testing.T) {
	for _, number := range []int64{5, 10} {
		s := spec(t, fil.WindowPoSt, number)
		s.Sectors = 12
		req := request(t, s)
		req.Payloads[0][100] ^= 1
		req.Payloads[2] = req.Payloads[2][:500]
		req.Payloads[3][8] ^= 1
		for i := 6; i < 10; i++ {
			s.SectorNumber, s.Sectors = uint64(10+i), 1
			s.Proof = fil.Circuit{Kind: fil.WindowPoSt, Size: fil.Size8MiB}.Usual()
			req.Payloads[i] = request(t, s).Payloads[0]
		}
		_, err := task.Parse(t.Context(), req)
		list, ok := errors.AsType[*task.SectorsError](err)
		require.True(t, ok, err)
		var indexes []int
		for _, bad := range list.Bad {
			indexes = append(indexes, bad.Index)
			assert.EqualValues(t, 10+bad.Index, bad.Number)
		}
		assert.Equal(t, []int{0, 2, 3, 6, 7, 8, 9}, indexes)
		for _, part := range []string{"7 of 12 sectors", "does not lead", "cut off", "comm_r is not", "for 8MiB window-post", "also sectors 18, 19"} {
			assert.ErrorContains(t, err, part)
		}
	}
}

// A failed read leaves an empty proof, which must not move the others out of their slots.
func TestEmptyProofBlamesOnlyItself(t *testing.T) {
	s := spec(t, fil.WindowPoSt, 5)
	s.Sectors = 4
	req := request(t, s)
	req.Payloads[2] = nil
	assertRefused(t, req, "1 of 4 sectors; proof 2: is empty")
}

func TestAFewStaleProofsAreListed(t *testing.T) {
	for _, number := range []int64{5, 10} {
		s := spec(t, fil.WindowPoSt, number)
		s.Sectors = 3
		req := request(t, s)
		s.Randomness = make([]byte, 32)
		req.Payloads[1] = request(t, s).Payloads[1]
		assertRefused(t, req, "1 of 3 sectors; sector 11 (proof 1): its paths are sound")
	}
}

func TestWindowPoStTakesSectorsAsTheChainDoes(t *testing.T) {
	for _, number := range []int64{5, 10} {
		s := spec(t, fil.WindowPoSt, number)
		s.Sectors = 3
		req := request(t, s)
		want, p := parse(t, req), req.Payloads

		req.Payloads = [][]byte{p[2], p[0], p[0], p[1], p[2]}
		got := parse(t, req)
		assert.Equal(t, []uint64{10, 11, 12}, got.Sectors)
		assert.Equal(t, want.Inputs, got.Inputs)

		req.Payloads, req.Partition = p[2:], new(1)
		assert.Equal(t, want.Inputs[1:], parse(t, req).Inputs)

		s.Seed, s.Randomness = 1, req.Randomness
		req.Payloads, req.Partition = append(p, request(t, s).Payloads[1]), nil
		assertRefused(t, req, "sector 11 (proof 3): an earlier proof of this sector has another comm_r")
	}
}

// No changed bit may yield a task for the same statement with another witness.
func TestFlippedBitsAreNoticed(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, s := range []simulate.Spec{spec(t, fil.Snap, 0), spec(t, fil.WindowPoSt, 10)} {
		req := request(t, s)
		for range 100 {
			at, bit := random.IntN(len(req.Payloads[0])), byte(1)<<random.IntN(8)
			req.Payloads[0][at] ^= bit
			_, err := task.Parse(t.Context(), req)
			require.ErrorIs(t, err, engine.ErrBadInput, "%v, byte %d", s.Proof, at)
			req.Payloads[0][at] ^= bit
		}
	}
}

func TestCancellationIsNotBadInput(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := task.Parse(ctx, request(t, spec(t, fil.WinningPoSt, 0)))
	require.ErrorIs(t, err, context.Canceled)
	assert.NotErrorIs(t, err, engine.ErrBadInput)
}

func FuzzParse(f *testing.F) {
	seal, err := simulate.Seal(f.Context(), spec(f, fil.PoRep, 5))
	require.NoError(f, err)
	f.Add(seal.Bincode(), uint8(0))
	post := spec(f, fil.WindowPoSt, 5)
	post.Randomness = make([]byte, 32)
	for _, s := range []simulate.Spec{spec(f, fil.Snap, 0), post} {
		f.Add(request(f, s).Payloads[0], uint8(s.Proof.Kind))
	}
	f.Fuzz(func(t *testing.T, payload []byte, kind uint8) {
		got, err := task.Parse(t.Context(), task.Request{Kind: fil.Kind(kind % 6), Payloads: [][]byte{payload}})
		if err != nil {
			require.ErrorIs(t, err, engine.ErrBadInput)
			return
		}
		require.Len(t, got.Inputs, len(got.Definitions))
	})
}
