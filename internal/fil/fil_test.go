package fil_test

import (
	"strings"
	"testing"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/filecoin-project/go-state-types/abi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/conformance"
)

func TestCircuitsMatchTheReference(t *testing.T) {
	known := conformance.Circuits(t)
	require.NotEmpty(t, known)
	for _, want := range known {
		c, err := fil.ParseCircuit(want.Name())
		require.NoError(t, err)
		assert.Equal(t, want.ParamsFile, c.ParamsFile())
		assert.Equal(t, want.Inputs, c.Inputs(), c)
	}
}

func TestRegisteredProofsMatchTheChain(t *testing.T) {
	for number := range int64(20) {
		proof, err := fil.Lookup(fil.PoRep, number)
		require.NoError(t, err)
		chain := abi.RegisteredSealProof(number)
		assert.EqualValues(t, abi.SealProofInfos[chain].SectorSize, proof.Size)
		assert.Equal(t, abi.Synthetic[chain], proof.Synthetic())
		assert.Equal(t, abi.NonInteractive[chain], proof.NonInteractive())

		named, err := fil.SealByName(proof.SealName())
		require.NoError(t, err)
		assert.Equal(t, proof, named)

		update, err := fil.Lookup(fil.Snap, int64(abi.SealProofInfos[chain].UpdateProof))
		require.NoError(t, err)
		assert.Equal(t, proof.Size, update.Size)
	}
	for number := range int64(15) {
		kind, other := fil.WindowPoSt, fil.WinningPoSt
		if number < 5 {
			kind, other = other, kind
		}
		proof, err := fil.Lookup(kind, number)
		require.NoError(t, err)
		assert.EqualValues(t, abi.PoStProofInfos[abi.RegisteredPoStProof(number)].SectorSize, proof.Size)
		_, err = fil.Lookup(other, number)
		require.ErrorContains(t, err, "is not a "+other.String())
	}
	for kind, beyond := range map[fil.Kind]int64{fil.PoRep: 20, fil.Snap: 5, fil.WindowPoSt: 15, fil.WinningPoSt: -1, 0: 0} {
		_, err := fil.Lookup(kind, beyond)
		assert.Error(t, err, kind)
	}
}

func TestNames(t *testing.T) {
	for text, want := range map[string]fil.Kind{
		"PoRep": fil.PoRep, "seal-commit": fil.PoRep, "update": fil.Snap, " wpost\r": fil.WindowPoSt, "WINNING_POST": fil.WinningPoSt,
	} {
		kind, err := fil.ParseKind(text)
		require.NoError(t, err)
		assert.Equal(t, want, kind, text)
	}
	for _, text := range []string{"32GiB", "32 gib", "32G", "32Gi", "32GB", "34359738368", " 34359738368 B"} {
		size, err := fil.ParseSectorSize(text)
		require.NoError(t, err)
		assert.Equal(t, fil.Size32GiB, size, text)
	}
	for _, text := range []string{"", "32", "16GiB", "32MiB", "-32GiB", "32000000000"} {
		_, err := fil.ParseSectorSize(text)
		require.ErrorContains(t, err, "use 2KiB", text)
	}
	for _, c := range fil.Circuits() {
		parsed, err := fil.ParseCircuit(c.ID())
		require.NoError(t, err)
		assert.Equal(t, c, parsed)
	}
	assert.Equal(t, "wpost-32g", fil.Circuit{Kind: fil.WindowPoSt, Size: fil.Size32GiB}.ID())
	assert.Equal(t, "winning-32g", fil.Circuit{Kind: fil.WinningPoSt, Size: fil.Size32GiB}.ID())
}

func TestParseMinerID(t *testing.T) {
	for _, text := range []string{"1000", "f01000", "t01000", "F01000", " 1000\n", "01000"} {
		id, err := fil.ParseMinerID(text)
		require.NoError(t, err)
		assert.EqualValues(t, 1000, id, text)
	}
	for _, text := range []string{"", "f0", "-1", "f1000", "f21000", "1,000", "0x3e8", "9223372036854775808"} {
		_, err := fil.ParseMinerID(text)
		assert.ErrorContains(t, err, "f01000", text)
	}
}

func TestCommitments(t *testing.T) {
	// The comm_d of 2 KiB of zeros, as every node knows it.
	const (
		unsealed = "baga6ea4seaqpy7usqklokfx2vxuynmupslkeutzexe2uqurdg5vhtebhxqmpqmy"
		digits   = "fc7e928296e516faade986b28f92d44a4f24b935485223376a799027bc18f833"
	)
	want, err := fil.ParseHex32(digits)
	require.NoError(t, err)
	for _, text := range []string{unsealed, strings.ToUpper(unsealed), "0x" + digits, "0X" + strings.ToUpper(digits), digits + "\r\n"} {
		got, err := fil.Unsealed().Parse(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	x, err := fil.Unsealed().FromBytes(want)
	require.NoError(t, err)
	assert.Equal(t, unsealed, fil.Unsealed().CID(x).String())
	fromBinary, err := fil.Unsealed().FromBytes(fil.Unsealed().CID(x).Bytes())
	require.NoError(t, err)
	assert.Equal(t, x, fromBinary)

	_, err = fil.Sealed().Parse(unsealed)
	require.ErrorContains(t, err, "is not a sealed CID")
	_, err = fil.Sealed().Parse(digits[2:])
	require.ErrorContains(t, err, "62 hex digits")
	_, err = fil.Sealed().FromBytes(want[1:])
	require.ErrorContains(t, err, "31 bytes")
}

func TestElementRange(t *testing.T) {
	var top fr.Element
	b := fil.Bytes(*top.SetInt64(-1))
	_, err := fil.Element(&b)
	require.NoError(t, err)
	b[0]++
	_, err = fil.Element(&b)
	require.ErrorIs(t, err, fil.ErrNotInField)
}

func FuzzText(f *testing.F) {
	for _, seed := range []string{"32 GiB", "f01000", "wpost-32g", "0x" + strings.Repeat("1f", 32), fil.Sealed().CID(fr.One()).String()} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if size, err := fil.ParseSectorSize(text); err == nil {
			require.True(t, size.Valid())
		}
		if c, err := fil.ParseCircuit(text); err == nil {
			require.True(t, c.Valid())
		}
		if b, err := fil.Sealed().Parse(text); err == nil {
			require.Len(t, b, fil.NodeBytes)
		}
		if id, err := fil.ParseMinerID(text); err == nil {
			require.Less(t, id, uint64(1)<<63)
		}
	})
}
