package doctor

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/daemon"
	"github.com/kilnzk/kiln/frontend"
	"github.com/kilnzk/kiln/groth16"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/backend/cpu"
	"github.com/kilnzk/kiln/internal/backend/fake"
	"github.com/kilnzk/kiln/internal/backend/gpu"
	"github.com/kilnzk/kiln/internal/device"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/circuits"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/snark/keys"
	"github.com/kilnzk/kiln/internal/sys/memlimit"
)

const gib = 1 << 30

// A card opens nothing, forecasts as a card of its size would, and notes the last key's form.
type card struct {
	backend.Device
	gpu.PaperCard
	basis frontend.Basis
}

func newCard(vram int64) *card {
	return &card{Device: fake.New(fake.Options{Memory: vram}), PaperCard: gpu.PaperCard(vram)}
}

func (c *card) Forecast(requests []backend.KeyRequest) ([]gpu.Forecast, error) {
	c.basis = requests[0].Key.H
	return c.PaperCard.Forecast(requests)
}

// soundMachine has a 16 GiB card.
func soundMachine() machine {
	return machine{
		driverVersion: func() (string, error) { return "13.0", nil },
		cards:         func() ([]device.Info, error) { return []device.Info{{Name: "Card A", TotalMemory: 16 * gib}}, nil },
		openCard: func(_ int, options gpu.Options) (backend.Device, error) {
			return newCard(cmp.Or(options.MemoryLimit, 16*gib)), nil
		},
		memoryLimit:  func() (memlimit.Limit, error) { return memlimit.Limit{Bytes: 64 * gib, Source: "the cgroup"}, nil },
		hugePageMode: func() ([]byte, error) { return []byte("always [madvise] never\n"), nil },
	}
}

// keyFolder returns a folder with a file that has a development key's verifying key
// and section sizes, which is all that the doctor reads, less cut bytes at the end.
func keyFolder(t *testing.T, cut int64) string {
	t.Helper()
	circuit, dir := fil.Circuit{Kind: fil.WindowPoSt, Size: fil.Size2KiB}, t.TempDir()
	compiled, err := circuits.Compile(circuit)
	require.NoError(t, err)
	key, err := groth16.DevelopmentKey(t.Context(), compiled)
	require.NoError(t, err)
	data := key.VerifyingKey().Bytes()
	for section := range snark.Sections {
		points := (*keys.ProvingKey)(key).Spec().PointCount(int(section))
		data = append(binary.BigEndian.AppendUint32(data, uint32(points)), make([]byte, points*section.PointBytes())...)
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, circuit.ParamsFile()), data[:int64(len(data))-cut], 0o600))
	return dir
}

func TestFindings(t *testing.T) {
	type settings = map[string]string
	noCards := func(err error) func(*machine) {
		return func(m *machine) { m.cards = func() ([]device.Info, error) { return nil, err } }
	}
	usual := settings{"srs.param_cache": keyFolder(t, 0), "srs.allow_unpublished_keys": "true", "gpus.backend": "cuda", "daemon.listen": "127.0.0.1:0"}
	foreign := keyFolder(t, 0)
	keyPath := filepath.Join(foreign, fil.Circuit{Kind: fil.WindowPoSt, Size: fil.Size2KiB}.ParamsFile())
	require.NoError(t, os.WriteFile(keys.DerivedPath(keyPath), []byte("something else"), 0o600))
	for _, c := range []struct {
		level    Level
		fact     string
		settings settings
		change   func(*machine)
	}{
		{OK, `supports CUDA 13.0`, nil, nil},
		{OK, `card 0: Card A, 16 GiB`, nil, nil},
		{OK, `64 GiB of memory, limited by the cgroup`, nil, nil},
		{OK, `wpost-2k on card 0: .*MiB of RAM, .*MiB of VRAM, and .*KiB over the link`, nil, nil},
		{OK, `wpost-2k on the CPU: .*MiB of RAM$`, settings{"gpus.backend": "cpu"}, nil},
		{Warning, `the budget is tight`, settings{"memory.total_budget": "256MiB"}, nil},
		{OK, `wpost-2k: no derived key.* --type window-post --sector-size 2KiB`, nil, nil},
		{OK, `wpost-2k: the plain key`, settings{"srs.param_cache": foreign, "srs.plain_keys": "true"}, nil},
		{Problem, `\.derived: not a derived key`, settings{"srs.param_cache": foreign}, nil},
		{Warning, `wpost-2k: .* the network rejects`, nil, nil},
		{Warning, `gpus.gpu_threads has no meaning`, settings{"gpus.gpu_threads": "1"}, nil},
		{Warning, `may use only 64 GiB`, settings{"memory.total_budget": "1TiB"}, nil},
		{Warning, `would prove on the CPU`, settings{"gpus.backend": "auto"}, noCards(errors.New("no driver"))},
		{Warning, `huge pages are off`, nil, func(m *machine) {
			m.hugePageMode = func() ([]byte, error) { return []byte("always madvise [never]"), nil }
		}},
		{Problem, `no driver`, nil, noCards(errors.New("no driver"))},
		{Problem, `too old`, settings{"gpus.backend": "auto"}, noCards(fmt.Errorf("%w: too old", device.ErrFault))},
		{Problem, `there is no card 2`, settings{"gpus.devices": "0,2"}, nil},
		{Problem, `unknown key`, settings{"gpus.colour": "red"}, nil},
		{Problem, `there is no key`, settings{"srs.param_cache": t.TempDir()}, nil},
		{Problem, `porep-64g is in srs.preload`, settings{"srs.preload": "porep-64g"}, nil},
		{Problem, `the daemon refuses it`, settings{"srs.allow_unpublished_keys": "false"}, nil},
		{Problem, `wpost-2k: bad proving key .*\.params`, settings{"srs.param_cache": keyFolder(t, 1)}, nil},
		{Problem, `not enough device memory`, settings{"gpus.vram_limit": "770MiB"}, nil},
		{Problem, `over the host memory budget`, settings{"memory.total_budget": "256MiB", "memory.key_cache": "169MiB"}, nil},
		{Problem, `memory.key_cache must be under 1.* MiB`, settings{"memory.total_budget": "256MiB", "memory.key_cache": "200MiB"}, nil},
		{Problem, `safety_margin takes`, settings{"memory.safety_margin": "64GiB"}, nil},
	} {
		all, m := maps.Clone(usual), soundMachine()
		maps.Copy(all, c.settings)
		if c.change != nil {
			c.change(&m)
		}
		report, err := examine(t.Context(), Options{Settings: all, Step: func(string) {}}, m)
		require.NoError(t, err)
		matches := func(f Finding) bool { return f.Level == c.level && regexp.MustCompile(c.fact).MatchString(f.Fact) }
		assert.True(t, slices.ContainsFunc(report.Findings, matches), "no %s %q in %v", c.level, c.fact, report.Findings)
		assert.Equal(t, c.level == Problem, report.Problems() > 0, c.fact)
		for _, f := range report.Findings {
			assert.Equal(t, f.Level == OK, f.Remedy == "", f)
		}
	}
}

// hangUp is a program that is not kiln.
func hangUp(l net.Listener) {
	for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
		_ = conn.Close()
	}
}

func TestAddressesAndFolders(t *testing.T) {
	type settings = map[string]string
	dir, keyDir := t.TempDir(), keyFolder(t, 0)
	port, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go hangUp(port)
	defer port.Close()
	socket, err := net.Listen("unix", filepath.Join(dir, "s"))
	require.NoError(t, err)
	go hangUp(socket)
	defer socket.Close()
	file, linked, empty := filepath.Join(dir, "file"), t.TempDir(), filepath.Join(dir, "no keys")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	require.NoError(t, os.Symlink(filepath.Join(dir, "gone"), filepath.Join(linked, fil.Circuits()[0].ParamsFile())))
	require.NoError(t, os.Symlink(filepath.Join(dir, "gone"), filepath.Join(dir, "link")))
	for _, c := range []struct {
		settings        settings
		nodeDir         string
		want, wantNever string
	}{
		{settings{"daemon.listen": "0.0.0.0:0"}, dir, `warning +anyone who can reach 0.0.0.0:0`, "would listen"},
		{settings{"daemon.status_listen": ":0"}, dir, `warning +anyone who can reach :0`, "in use"},
		{settings{"daemon.listen": "0.0.0.0:0", "daemon.allow": "127.0.0.1/32"}, dir, `ok .*would listen on 0.0.0.0:0`, "anyone"},
		{settings{"daemon.listen": port.Addr().String()}, dir, `problem .*in use`, "would listen"},
		{settings{"daemon.status_listen": port.Addr().String()}, dir, `problem .*in use\n.*daemon.status_listen`, "anyone"},
		{settings{"daemon.listen": socket.Addr().String()}, dir, `problem .*in use`, "would listen"},
		{settings{"daemon.listen": file}, dir, `problem .*not a socket`, "would listen"},
		{settings{"daemon.listen": filepath.Join(dir, "new/s")}, dir, `ok .*would listen`, "in use"},
		{settings{"tls.cert": file, "tls.key": file, "tls.client_ca": file}, dir, `problem .*\n.*tls.cert`, "anyone"},
		{nil, dir, "`kiln params fetch --sector-size 32GiB --params '" + empty + "'`", "has keys"},
		{nil, keyDir, keyDir + " has keys", "params fetch"},
		{settings{"srs.param_cache": linked}, dir, `problem .*link to .*gone, which does not exist`, "there is no key"},
		{settings{"srs.param_cache": filepath.Join(dir, "link")}, dir, `problem .*link to .*gone`, "there is no key"},
	} {
		t.Setenv("FIL_PROOFS_PARAMETER_CACHE", c.nodeDir)
		all := settings{"daemon.listen": "127.0.0.1:0", "srs.param_cache": empty}
		maps.Copy(all, c.settings)
		text := reportText(t, all, soundMachine())
		assert.Regexp(t, c.want, text)
		assert.NotContains(t, text, c.wantNever)
	}
	assert.NoDirExists(t, filepath.Join(dir, "new"), "the doctor changes nothing")
}

func reportText(t *testing.T, settings map[string]string, m machine) string {
	t.Helper()
	report, err := examine(t.Context(), Options{Settings: settings, Step: func(string) {}}, m)
	require.NoError(t, err)
	var text strings.Builder
	require.NoError(t, report.WriteText(&text))
	return text.String()
}

func TestARunningDaemonIsNoProblem(t *testing.T) {
	dir, keyDir := t.TempDir(), keyFolder(t, 0)
	other, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go hangUp(other)
	defer other.Close()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	full := soundMachine()
	full.openCard = func(int, gpu.Options) (backend.Device, error) { return nil, device.ErrNoRoom }

	for want, settings := range map[string]map[string]string{
		`ok +a kiln daemon is running on unix:.*daemon.listen`: {"daemon.listen": filepath.Join(dir, "k")},
		`warning .* probably by a kiln daemon`:                 {"daemon.listen": free.Addr().String(), "daemon.allow": "192.0.2.1"},
	} {
		maps.Copy(settings, map[string]string{
			"daemon.status_listen": filepath.Join(dir, "s"), "srs.param_cache": keyDir, "srs.allow_unpublished_keys": "true", "gpus.backend": "cpu",
		})
		ctx, stop := context.WithCancel(t.Context())
		ready, ended := make(chan struct{}), make(chan error, 1)
		go func() {
			ended <- daemon.Run(ctx, daemon.Options{Settings: maps.Clone(settings), Ready: func() { close(ready) }})
		}()
		select {
		case <-ready:
		case err := <-ended:
			require.FailNow(t, "the daemon did not start", err)
		}
		settings["gpus.backend"] = "cuda"
		text := reportText(t, settings, full)
		assert.Regexp(t, want, text)
		assert.Regexp(t, `(?s)running on [^\n]*status_listen.*holds the cards' memory.*no derived key`, text)
		assert.NotContains(t, text, "problem")

		settings["daemon.status_listen"] = other.Addr().String()
		assert.Regexp(t, `problem .*in use\n.*daemon.status_listen`, reportText(t, settings, full))
		stop()
		require.NoError(t, <-ended)
	}
}

func TestThePlanIsForTheFormThatWouldBeUsed(t *testing.T) {
	circuit, dir := fil.Circuit{Kind: fil.WindowPoSt, Size: fil.Size2KiB}, t.TempDir()
	compiled, err := circuits.Compile(circuit)
	require.NoError(t, err)
	key, err := keys.Development(t.Context(), (*r1cs.Handle)(compiled).System())
	require.NoError(t, err)
	require.NoError(t, key.WriteWithDerived(t.Context(), filepath.Join(dir, circuit.ParamsFile()), cpu.Open(), gib, nil))
	for plainKeys, want := range map[string]frontend.Basis{"false": frontend.Derived, "true": frontend.Coefficients} {
		m, card := soundMachine(), newCard(16*gib)
		m.openCard = func(int, gpu.Options) (backend.Device, error) { return card, nil }
		text := reportText(t, map[string]string{
			"daemon.listen": "127.0.0.1:0", "srs.param_cache": dir, "srs.allow_unpublished_keys": "true", "srs.plain_keys": plainKeys,
		}, m)
		assert.Contains(t, text, "wpost-2k on card 0")
		assert.Equal(t, want, card.basis)
	}
}
