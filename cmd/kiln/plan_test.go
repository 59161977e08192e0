package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/device/devicetest"
)

func TestPlan(t *testing.T) {
	const command = "plan -t wpost --sector-size 2KiB %s"
	result := execute(t, command, "--vram 4GiB --cards 3 --link pcie3x8 --disk 500MB/s --ram 8GiB --json").succeeds().json()
	require.Subset(t, result["host"], map[string]any{"in_flight": 6.0, "link_bytes_per_second": 6e9, "disk_bytes_per_second": 5e8})
	require.Subset(t, result["proofs"].([]any)[0], map[string]any{"circuit": "wpost-2k", "file_bytes": 0.0, "disk_read_bytes": 0.0, "limit": "link"})

	keys := newKeyFolder(t)
	plain := execute(t, command, "--vram 4GiB --plain-keys --json").succeeds().json()
	require.EqualValues(t, len(contents(t, keys.proving))+len(contents(t, keys.verifying)), plain["disk_bytes"])

	require.Contains(t, execute(t, command, "--vram 4GiB --ram 128MiB").fails(exitFailed, "more RAM").stdout, "too little")
	execute(t, command, "--vram 512MiB").fails(exitFailed, "need at least")
	execute(t, command, "--vram 4GiB --link fast").fails(exitUsage, "--link", "pcie4")
	execute(t, command, "--vram 4GiB --disk 500MB").fails(exitUsage, "--disk", "500MB/s")
	execute(t, command, "").fails(exitUsage, "vram")
}

func TestGPUTheDoctorPlansOnTheRealCard(t *testing.T) {
	devicetest.Device(t)
	const command = "doctor --config= --listen 127.0.0.1:0 --backend cuda --devices 0 --kernel-set words --allow-unpublished-keys --params %s"
	require.Regexp(t, `ok +wpost-2k on card 0: .* of VRAM`, execute(t, command, newKeyFolder(t).dir).succeeds().stdout)
}
