package filecoin_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/fil/simulate"
	"github.com/kilnzk/kiln/internal/snark/snarkpack"
)

// sealedBatch returns sectors 10 and up, and a folder with their key and an SRS for 32 proofs.
func sealedBatch(t *testing.T, registered int64, sectors int) (*simulate.SealedBatch, string) {
	sealProof, err := fil.Lookup(fil.PoRep, registered)
	require.NoError(t, err)
	batch, err := simulate.Batch(t.Context(), simulate.Spec{Proof: sealProof, MinerID: 1000, SectorNumber: 10, Sectors: sectors})
	require.NoError(t, err)
	srs, err := snarkpack.DevelopmentFile(t.Context(), 32)
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, params.SRSFile), srs, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, sealProof.VerifyingKeyFile()), batch.Key.Bytes(), 0o600))
	return batch, dir
}

func aggregateWith(t *testing.T, cfg filecoin.Config, b *simulate.SealedBatch) error {
	v, err := filecoin.NewVerifier(cfg)
	require.NoError(t, err)
	aggregate, err := v.AggregateSealProofs(t.Context(), b.Info, b.Proofs)
	require.Equal(t, err == nil, aggregate != nil)
	return err
}

func TestAggregateNamesBadSectors(t *testing.T) {
	b, dir := sealedBatch(t, 8, 3)
	copy(b.Proofs[0][9*groth16.ProofSize:], b.Proofs[1])
	b.Info.Infos[2].InteractiveRandomness = b.Info.Infos[1].InteractiveRandomness
	err := aggregateWith(t, filecoin.Config{KeyDir: dir, AllowUnpublishedKeys: true}, b)
	require.ErrorIs(t, err, engine.ErrBadInput)
	assert.ErrorContains(t, err, "bad seal proofs for 2 of 3 sectors; sector 10 (proof 0): partition 9")
	list, ok := errors.AsType[*filecoin.SectorsError](err)
	require.True(t, ok)
	require.Len(t, list.Bad, 2)
	assert.Equal(t, []abi.SectorNumber{10, 12}, []abi.SectorNumber{list.Bad[0].Number, list.Bad[1].Number})
	assert.Equal(t, 2, list.Bad[1].Index)
}

func TestAggregateBlamesNoSectorWhoseProofIsSound(t *testing.T) {
	type batch = simulate.SealedBatch
	valid, dir := sealedBatch(t, 5, 5)
	synthetic, _ := sealedBatch(t, 10, 1)
	nonInteractive, _ := sealedBatch(t, 15, 1)
	for text, edit := range map[string]func(*batch){
		"not in the order of Infos: proof 1 is that of sector 14, and Infos[1] is sector 11": func(b *batch) { slices.Reverse(b.Proofs[1:]) },
		"not in the order of Infos: proof 0 is that of sector 11":                            func(b *batch) { b.Proofs = append(b.Proofs[1:], make([]byte, 192)) },
		"4 of 5 proofs are sound but of another type: that of sector 11 is of seal proof 5, and SealProof is 10": func(b *batch) {
			b.Info.SealProof, b.Proofs[0] = 10, synthetic.Proofs[0]
		},
		"that of sector 10 is of seal proof 10, and SealProof is 5": func(b *batch) { b.Proofs[0] = synthetic.Proofs[0] },
		"5 of 5 proofs are sound but of another type":               func(b *batch) { b.Info.SealProof = 0 },
		"sector 10 has the length of seal proof 15":                 func(b *batch) { b.Proofs[0] = nonInteractive.Proofs[0] },
	} {
		b := *valid
		b.Proofs = slices.Clone(b.Proofs)
		edit(&b)
		err := aggregateWith(t, filecoin.Config{KeyDir: dir, AllowUnpublishedKeys: true}, &b)
		assert.ErrorIs(t, err, engine.ErrBadInput, text)
		assert.ErrorContains(t, err, text)
		assert.NotErrorAs(t, err, new(*filecoin.SectorsError), text)
	}
}

func TestAggregateRefusals(t *testing.T) {
	type batch = simulate.SealedBatch
	valid, dir := sealedBatch(t, 5, 2)
	resize := func(b *batch, sectors int) {
		b.Info.Infos, b.Proofs = slices.Repeat(b.Info.Infos[:1], sectors), slices.Repeat(b.Proofs[:1], sectors)
		for i := range b.Info.Infos {
			b.Info.Infos[i].Number += abi.SectorNumber(i)
		}
	}
	for _, c := range []struct {
		edit  func(*batch)
		class error
		text  string
	}{
		{func(b *batch) { b.Info.AggregateProof = 0 }, errors.ErrUnsupported, "SnarkPack V1"},
		{func(b *batch) { b.Info.AggregateProof = 2 }, engine.ErrBadInput, "AggregateProof is 2"},
		{func(b *batch) { b.Info.SealProof = 20 }, engine.ErrBadInput, "SealProof: registered proof 20"},
		{func(b *batch) { b.Info.Miner++ }, engine.ErrBadInput, "no sector's proof holds: check Miner"},
		{func(b *batch) { b.Info.Infos[1].Randomness = nil }, engine.ErrBadInput, "sector 11 (Infos[1]): Randomness: has 0 bytes"},
		{func(b *batch) { b.Proofs = b.Proofs[:1] }, engine.ErrBadInput, "has length 1, and Infos 2"},
		{func(b *batch) { b.Proofs[1] = nil }, engine.ErrBadInput, "sector 11 (proof 1): invalid proof: it has 0 bytes, not 192"},
		{func(b *batch) { resize(b, 0) }, engine.ErrBadInput, "holds 1 to 16384"},
		{func(b *batch) { resize(b, 16385) }, engine.ErrBadInput, "holds 1 to 16384"},
		{func(b *batch) { resize(b, 33) }, engine.ErrBadKey, "serves up to 32 proofs, and there are 33"},
		{func(b *batch) { resize(b, 66); b.Info.SealProof = 15 }, engine.ErrBadInput, "the chain takes 65"},
		{func(b *batch) { resize(b, 1); b.Info.SealProof, b.Proofs[0] = 15, make([]byte, snarkpack.Size(13)) }, engine.ErrBadInput, "do not nest"},
		{func(b *batch) { b.Info.Infos[1].Number = 10 }, engine.ErrBadInput, "sector 10 is listed twice, as Infos[0] and Infos[1]"},
	} {
		b := *valid
		b.Info.Infos, b.Proofs = slices.Clone(b.Info.Infos), slices.Clone(b.Proofs)
		c.edit(&b)
		err := aggregateWith(t, filecoin.Config{KeyDir: dir, AllowUnpublishedKeys: true}, &b)
		assert.ErrorIs(t, err, c.class, c.text)
		assert.ErrorContains(t, err, c.text)
	}
}

func TestSRSPolicy(t *testing.T) {
	b, dir := sealedBatch(t, 5, 2)
	lenient, strict := filecoin.Config{KeyDir: dir, AllowUnpublishedKeys: true}, filecoin.Config{KeyDir: dir, PublishedKeysOnly: true}
	require.NoError(t, aggregateWith(t, lenient, b))
	assert.ErrorContains(t, aggregateWith(t, strict, b), "it is an insecure development SRS")

	// Negating the odd powers of every vector gives the SRS of the secrets' negatives.
	path := filepath.Join(dir, params.SRSFile)
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	rest := file
	for _, size := range []int{48, 48, 96, 96} {
		for i := 1; i < 64; i += 2 {
			rest[4+i*size] ^= 0x20
		}
		rest = rest[4+64*size:]
	}
	require.NoError(t, os.WriteFile(path, file, 0o600))
	require.NoError(t, aggregateWith(t, lenient, b))
	err = aggregateWith(t, strict, b)
	assert.ErrorIs(t, err, engine.ErrBadKey)
	assert.ErrorContains(t, err, "the published one is "+params.SRSDigest)

	require.NoError(t, os.Remove(path))
	assert.ErrorIs(t, aggregateWith(t, lenient, b), fs.ErrNotExist)
}

func TestTheZeroConfigVerifiesNoAggregateUnderDevelopmentKeys(t *testing.T) {
	b, dir := sealedBatch(t, 5, 2)
	t.Setenv(params.DirVariable, dir)
	lenient, err := filecoin.NewVerifier(filecoin.Config{AllowUnpublishedKeys: true})
	require.NoError(t, err)
	b.Info.Proof, err = lenient.AggregateSealProofs(t.Context(), b.Info, b.Proofs)
	require.NoError(t, err)

	v, err := filecoin.NewVerifier(filecoin.Config{})
	require.NoError(t, err)
	valid, err := v.VerifyAggregateSeals(t.Context(), b.Info)
	assert.ErrorIs(t, err, filecoin.ErrUnpublishedKey)
	assert.False(t, valid)
}

func TestAVerifierReadsAReplacedFile(t *testing.T) {
	three, dir := sealedBatch(t, 5, 3)
	srs, key := filepath.Join(dir, params.SRSFile), filepath.Join(dir, fil.Circuit{Kind: fil.PoRep, Size: fil.Size2KiB}.VerifyingKeyFile())
	short, err := snarkpack.DevelopmentFile(t.Context(), 2)
	require.NoError(t, err)

	for name, c := range map[string]struct {
		path      string
		spoil     func(sound []byte) []byte
		keepsTime bool
	}{
		"a point of the SRS is zeroed":  {srs, func(f []byte) []byte { clear(f[4+3*48:][:48]); return f }, true},
		"a point of the SRS is negated": {srs, func(f []byte) []byte { f[4+3*48] ^= 0x20; return f }, true},
		"the SRS is too short":          {srs, func([]byte) []byte { return short }, false},
		"the key's last point is wrong": {key, func(f []byte) []byte { copy(f[len(f)-96:], f[len(f)-2*96:]); return f }, false},
	} {
		sound, err := os.ReadFile(c.path)
		require.NoError(t, err)
		written := time.Now().Add(-time.Hour)
		write := func(content []byte) {
			require.NoError(t, os.WriteFile(c.path, content, 0o600))
			require.NoError(t, os.Chtimes(c.path, written, written))
		}
		write(c.spoil(slices.Clone(sound)))
		v, err := filecoin.NewVerifier(filecoin.Config{KeyDir: dir, AllowUnpublishedKeys: true})
		require.NoError(t, err)
		_, err = v.AggregateSealProofs(t.Context(), three.Info, three.Proofs)
		require.Error(t, err, name)

		if !c.keepsTime {
			written = time.Now()
		}
		write(sound)
		_, err = v.AggregateSealProofs(t.Context(), three.Info, three.Proofs)
		assert.NoError(t, err, name)
	}
}
