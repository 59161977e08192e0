package engine_test

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/gpu"
	"github.com/kilnzk/kiln/internal/device/devicetest"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/snark/keys"
	"github.com/kilnzk/kiln/internal/testhook"
	"github.com/kilnzk/kiln/synth"
)

func TestGPUPrefersDerivedKeys(t *testing.T) {
	slow := devicetest.Slow(t)
	circuit, err := synth.Compile(factors(0, 0))
	require.NoError(t, err)
	computed, err := groth16.DevelopmentKey(t.Context(), circuit)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "factors.params")
	require.NoError(t, computed.WriteFile(t.Context(), path))
	file, err := groth16.OpenProvingKey(path, circuit)
	require.NoError(t, err)

	prove := func(key *groth16.ProvingKey, plainKeys bool) (string, error) {
		var log bytes.Buffer
		hooks := &testhook.Hooks{SkipSelfTest: true}
		e, err := engine.New(testhook.With(t.Context(), hooks), engine.Config{
			Devices: []int{0}, PlainKeys: plainKeys, Logger: slog.New(slog.NewTextHandler(&log, nil)),
		})
		require.NoError(t, err)
		spec := engine.Key{Name: "factors", Open: func(context.Context) (*synth.Circuit, *groth16.ProvingKey, error) {
			return circuit, key, nil
		}}
		form := snark.Plain.String()
		if _, err = e.Prove(t.Context(), engine.Job{Key: spec, Partitions: []engine.Partition{{Define: factors(3, 5)}}}); err == nil {
			form = e.Status().Keys[0].Form
		}
		require.NoError(t, e.Close())
		require.Equal(t, form == snark.Derived.String(), strings.Contains(log.String(), "using a derived key"))
		return form, err
	}
	requireForm := func(want snark.Form, key *groth16.ProvingKey, plainKeys bool) {
		t.Helper()
		form, err := prove(key, plainKeys)
		require.NoError(t, err)
		require.Equal(t, want.String(), form)
	}
	if !slow { // An emulated card takes minutes over the tables from which it makes keys.
		requireForm(snark.Derived, computed, false)
		requireForm(snark.Plain, computed, true)
	}
	requireForm(snark.Plain, file, false)

	device, err := gpu.Open(0, gpu.Options{})
	require.NoError(t, err)
	require.NoError(t, (*keys.ProvingKey)(file).WriteDerived(t.Context(), keys.DerivedPath(path), device.(backend.Deriver), nil))
	require.NoError(t, device.Close())
	requireForm(snark.Derived, file, false)

	require.NoError(t, os.WriteFile(keys.DerivedPath(path), []byte("something else"), 0o600))
	_, err = prove(file, false)
	require.ErrorIs(t, err, engine.ErrBadKey)
	require.ErrorContains(t, err, "factors.derived: not a derived key")
	requireForm(snark.Plain, file, true)
}
