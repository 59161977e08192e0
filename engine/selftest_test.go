package engine_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/fake"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/testhook"
)

type kernelTester struct {
	backend.Device
	test    func() error
	monitor *device.Monitor
}

func (d kernelTester) TestKernels(context.Context) error { return d.monitor.Call("test", d.test) }
func (d kernelTester) Stalled() time.Duration            { return d.monitor.Stalled() }

func TestACardWhoseLargeKernelsFailOrHangIsLeftOut(t *testing.T) {
	hang, release := context.WithCancel(t.Context())
	defer release()
	var cards []backend.Device
	for ordinal, test := range []func() error{
		func() error { return errors.New("NTT: wrong result") },
		func() error { <-hang.Done(); return nil },
		func() error { return nil },
	} {
		cards = append(cards, kernelTester{fake.New(fake.Options{Ordinal: ordinal}), test, new(device.Monitor)})
	}
	e := start(t, engine.Config{MemoryBudget: 32 << 20, Watchdog: 2 * time.Second}, &testhook.Hooks{Devices: cards})
	status := e.Status()
	require.ErrorContains(t, status.Devices[0].Fault, "it failed its self-test: NTT: wrong result")
	require.ErrorContains(t, status.Devices[1].Fault, "no progress")
	require.NoError(t, status.Devices[2].Fault)

	require.ErrorContains(t, e.Close(), "card 1 (fake) hangs")
	release()
	require.Eventually(t, func() bool { return e.Close() == nil }, time.Minute, time.Millisecond)
}

func TestAnUnknownKernelSetIsRefused(t *testing.T) {
	_, err := engine.New(t.Context(), engine.Config{Kernels: "fast"})
	require.ErrorContains(t, err, `unknown kernel set "fast"; use one of auto, consumer`)
}
