package gnark

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/backend/groth16"
	blsgroth16 "github.com/consensys/gnark/backend/groth16/bls12-381"
	"github.com/consensys/gnark/frontend"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/gnark/internal/samples"
)

func save(t *testing.T, write func(io.Writer) (int64, error)) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, contentOf(t, write), 0o600))
	return path
}

func started(e *engine.Engine) func() (*engine.Engine, error) {
	return func() (*engine.Engine, error) { return e, nil }
}

func TestLoadTakesEachFormatOfKey(t *testing.T) {
	onBothCurves(t, func(t *testing.T, curve ecc.ID) {
		f, e := setUp(t, curve, samples.Lookup(4)), newEngine(t, engine.Config{})
		dump := func(w io.Writer) (int64, error) { return 0, f.pk.WriteDump(w) }
		for name, write := range map[string]func(io.Writer) (int64, error){"compressed": f.pk.WriteTo, "raw": f.pk.WriteRawTo, "dump": dump} {
			p, err := Load(started(e), name, Files{curve, save(t, f.ccs.WriteTo), save(t, write), save(t, f.vk.WriteTo)})
			require.NoError(t, err)
			require.NoError(t, p.Preload(t.Context()))
			assert.True(t, proveAndTell(t, f, p))
			if pk, ok := p.circuit.pk.(*blsgroth16.ProvingKey); ok {
				_, err := pk.Domain.Twiddles()
				assert.Error(t, err, "the tables are dropped")
				assert.Empty(t, pk.G1.B)
			}
		}
	})
}

func TestLoadNamesTheFileAtFault(t *testing.T) {
	f, e := setUp(t, ecc.BLS12_381, cubic(5)), newEngine(t, engine.Config{})
	good := Files{ecc.BLS12_381, save(t, f.ccs.WriteTo), save(t, f.pk.WriteTo), save(t, f.vk.WriteTo)}
	cut := func(path string) string {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		return save(t, bytes.NewBuffer(content[:len(content)/2]).WriteTo)
	}
	shortSystem, shortKey, otherCurve := cut(good.System), cut(good.ProvingKey), save(t, compile(t, ecc.BN254, cubic(5)).ccs.WriteTo)
	for _, c := range []struct {
		files   Files
		kind    error
		message string
	}{
		{Files{}, engine.ErrBadInput, "the curve must be"},
		{Files{good.Curve, shortSystem, good.ProvingKey, good.VerifyingKey}, engine.ErrBadInput, shortSystem + ": the constraint system is cut short"},
		{Files{good.Curve, otherCurve, good.ProvingKey, good.VerifyingKey}, engine.ErrBadInput, "is for another curve than bls12_381"},
		{Files{good.Curve, good.ProvingKey, good.ProvingKey, good.VerifyingKey}, engine.ErrBadInput, "this is no constraint system"},
		{Files{good.Curve, good.System, shortKey, good.VerifyingKey}, engine.ErrBadKey, shortKey},
		{Files{good.Curve, good.System, good.ProvingKey, "absent"}, engine.ErrBadKey, "absent"},
	} {
		_, err := Load(started(e), "cubic", c.files)
		assertKind(t, err, c.kind, c.message)
	}
	_, err := Load(func() (*engine.Engine, error) { return nil, assert.AnError }, "cubic", good)
	assert.Equal(t, assert.AnError, err)
}

// The program beside these files made them.
func TestFilesOfGnark011(t *testing.T) {
	path := func(name string) string { return filepath.Join("testdata", "gnark-0.11", name) }
	p, err := Load(started(newEngine(t, engine.Config{})), "old", Files{ecc.BLS12_381, path("system"), path("proving-key"), path("verifying-key")})
	require.NoError(t, err)
	require.NoError(t, p.Preload(t.Context()))
	sample := fixed([]any{49}, []any{7, 1}, func(frontend.API, []frontend.Variable, []frontend.Variable) {})
	assert.True(t, proveAndTell(t, &fixture{sample: sample, curve: ecc.BLS12_381, vk: p.circuit.vk}, p))
}

func TestKeysAsOtherProgramsHoldThem(t *testing.T) {
	type accelerated struct {
		blsgroth16.ProvingKey
		_ []int
	}
	type wrapped struct{ groth16.ProvingKey }
	f, e := setUp(t, ecc.BLS12_381, committing(1)), newEngine(t, engine.Config{})
	text, err := json.Marshal(f.vk)
	require.NoError(t, err)
	fromJSON := new(blsgroth16.VerifyingKey)
	require.NoError(t, json.Unmarshal(text, fromJSON))
	for name, keys := range map[string]callerArgs{
		"embedded": {pk: &accelerated{ProvingKey: *f.pk.(*blsgroth16.ProvingKey)}, vk: f.vk}, "wrapped": {pk: wrapped{f.pk}, vk: f.vk}, "json": {pk: f.pk, vk: fromJSON},
	} {
		p, err := NewProver(e, name, f.ccs, keys.pk, keys.vk)
		require.NoError(t, err)
		f.mustProve(t, p)
	}
}

func TestTheKeyOfADroppedProverIsEvicted(t *testing.T) {
	defer func(usual time.Duration) { evictionDelay = usual }(evictionDelay)
	evictionDelay = 0
	f, e := setUp(t, ecc.BLS12_381, cubic(5)), newEngine(t, engine.Config{})
	named := func(name string) *Prover {
		p, err := NewProver(e, name, f.ccs, f.pk, f.vk)
		require.NoError(t, err)
		f.mustProve(t, p)
		return p
	}
	view := named("kept").With(CallOptions{})
	assert.Same(t, view.circuit, named("kept").circuit, "it is not compiled again")
	named("dropped")
	assert.Eventually(t, func() bool {
		runtime.GC()
		return e.OpenedKey("dropped") == nil && view.circuit.leases.Load() == 1
	}, time.Minute, 10*time.Millisecond)
	assert.NotNil(t, e.OpenedKey("kept"))
	runtime.KeepAlive(view)
}

func TestAKeyStaysWhileProversOfItAreInUse(t *testing.T) {
	defer func(usual time.Duration) { evictionDelay = usual }(evictionDelay)
	f, e := setUp(t, ecc.BLS12_381, cubic(5)), newEngine(t, engine.Config{})
	named := func(name string) *Prover {
		p, err := NewProver(e, name, f.ccs, f.pk, f.vk)
		require.NoError(t, err)
		return p
	}
	awaitUnleased := func(c *circuit) {
		require.Eventually(t, func() bool {
			runtime.GC()
			return c.leases.Load() == 0
		}, time.Minute, time.Millisecond)
	}

	// Both are made before the engine has the key, and the one that opens it is dropped.
	evictionDelay = 0
	opener, kept := named("twins"), named("twins")
	f.mustProve(t, opener)
	assert.Same(t, opener.circuit, kept.circuit, "the system is compiled once")

	// A program makes a prover for each proof. The first one's delay ends between two later ones.
	evictionDelay = 300 * time.Millisecond
	first := named("each")
	f.mustProve(t, first)
	c := first.circuit
	awaitUnleased(c)
	evictionDelay = time.Hour
	if named("each").circuit != c {
		t.Skip("the delay ended before the second prover was made")
	}
	awaitUnleased(c)
	assert.Never(t, func() bool { return e.OpenedKey("twins") == nil || e.OpenedKey("each") == nil }, 400*time.Millisecond, 10*time.Millisecond)
	runtime.KeepAlive(kept)
}
