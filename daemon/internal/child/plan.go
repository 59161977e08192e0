package child

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kilnzk/kiln/daemon/internal/jobs"
	"github.com/kilnzk/kiln/daemon/internal/link"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/sys/memlimit"
	"github.com/kilnzk/kiln/internal/sys/version"
)

// Plan returns what a prover of this release would make of a setup, but for what takes a look at the
// key folder, whose mount may hang: it has no preloads, and its KeyDir is only for messages.
func Plan(setup link.Setup) (link.Plan, error) {
	c, memory, err := readSetup(setup)
	if err != nil {
		return link.Plan{}, err
	}
	c.KeyDir = cmp.Or(c.KeyDir, strings.Join(params.DaemonDirs(), " or "))
	return newPlan(c, memory, nil), nil
}

// surveyKeys settles on the key folder, and returns the circuits to preload. It blocks while the
// folder's mount hangs, which keeps a prover that could prove nothing from taking jobs.
func (env Environment) surveyKeys(setup link.Setup) []link.Preload {
	c := env.Config
	if c.KeyDir == "" {
		c.KeyDir = params.DaemonDir()
	}
	if _, err := os.Stat(c.KeyDir + "/"); err != nil { // the slash asks for a folder
		env.Log.Warn("every job will fail for want of a key: set srs.param_cache", "error", err)
	}
	return preloads(c, setup)
}

func readSetup(setup link.Setup) (*config.Config, config.MemoryPlan, error) {
	c, err := config.Parse(setup.File, setup.Text, setup.Overrides)
	if err != nil {
		return nil, config.MemoryPlan{}, err
	}
	limit, err := memlimit.Host()
	if err != nil {
		return nil, config.MemoryPlan{}, err
	}
	memory, err := c.PlanMemory(limit)
	return c, memory, err
}

func newPlan(c *config.Config, memory config.MemoryPlan, preloads []link.Preload) link.Plan {
	return link.Plan{
		Version: version.String(), KeyDir: c.KeyDir, Warnings: c.Warnings, Preloads: preloads,
		Settings: link.Settings{
			Fixed: link.Fixed{Listen: c.Listen, StatusListen: c.StatusListen, SocketMode: c.SocketMode, TLS: c.TLS.Enabled(), LogJSON: c.LogJSON},
			Allow: c.Allow, Cert: c.TLS.Cert, Key: c.TLS.Key, ClientCA: c.TLS.ClientCA, Fallback: c.Fallback, AllowUnpublished: c.AllowUnpublished,
			DrainTimeout: c.DrainTimeout, KeepResults: c.KeepResults, LogLevel: c.LogLevel,
			Budget: memory.Total, EngineBudget: memory.Engine, MaxMessage: memory.Message, MaxJobs: c.MaxQueuedJobs, MaxWaiting: memory.Waiting,
			MaxBytes: [...]int64{jobs.Sealing: memory.QueuedSealing, jobs.WindowPoSt: memory.Queued, jobs.WinningPoSt: memory.QueuedWinning},
		},
	}
}

// preloads adds to srs.preload the WinningPoSt keys that are likely to be needed. They are small,
// and a block cannot wait for one.
func preloads(c *config.Config, setup link.Setup) (list []link.Preload) {
	byUrgency := func(a, b fil.Circuit) int { return cmp.Compare(jobs.ClassOf(b.Kind), jobs.ClassOf(a.Kind)) }
	wanted := slices.Concat(c.Preload, keysAhead(c, fil.WinningPoSt))
	for _, id := range setup.Loaded {
		if circuit, err := fil.ParseCircuit(id); err == nil && circuit.Kind == fil.WinningPoSt {
			wanted = append(wanted, circuit)
		}
	}
	slices.SortStableFunc(wanted, byUrgency)
	for i, circuit := range wanted {
		if !slices.Contains(wanted[:i], circuit) {
			required := slices.Contains(c.Preload, circuit) || setup.Replacing && slices.Contains(setup.Loaded, circuit.ID())
			list = append(list, link.Preload{Circuit: circuit.ID(), First: circuit.Kind == fil.WinningPoSt, Optional: !required})
		}
	}
	return list
}

// keysAhead returns the circuits of a kind that have a key in the folder, unless srs.preload
// says what this host proves.
func keysAhead(c *config.Config, kind fil.Kind) []fil.Circuit {
	return slices.DeleteFunc(fil.Circuits(), func(circuit fil.Circuit) bool {
		if len(c.Preload) > 0 || circuit.Kind != kind {
			return true
		}
		_, err := os.Stat(filepath.Join(c.KeyDir, circuit.ParamsFile()))
		return err != nil
	})
}

// checkKeys checks the keys that a new prover will need, while the old one still proves. So a
// wrong folder costs no proof, and nothing waits while a new file is hashed.
func (env Environment) checkKeys(ctx context.Context, loaded []string) error {
	for _, circuit := range fil.Circuits() {
		preloaded := slices.Contains(env.Config.Preload, circuit)
		if !preloaded && !slices.Contains(loaded, circuit.ID()) {
			continue
		}
		if err := env.checkKey(ctx, circuit); err != nil && preloaded {
			return fmt.Errorf("the key for %s: %w", circuit.ID(), err)
		} else if err != nil {
			return fmt.Errorf("the key for %s, which is in use: %w; if it is no longer needed, run `kiln evict %[1]s` first", circuit.ID(), err)
		}
	}
	return nil
}

// checkKey compares a key's file with the published digest, which is remembered.
func (env Environment) checkKey(ctx context.Context, circuit fil.Circuit) error {
	path, announced := filepath.Join(env.Config.KeyDir, circuit.ParamsFile()), false
	_, err := params.Identify(ctx, path, params.Remembered, func(done, total int64) {
		if !announced && done < total {
			announced = true
			env.Log.Info("checking a key's digest before it is needed", "circuit", circuit.ID(), "key", path)
		}
	})
	switch {
	case !errors.Is(err, filecoin.ErrUnpublishedKey):
		return params.Suspect(err, circuit, path)
	case env.Config.AllowUnpublished:
		return nil
	}
	return fmt.Errorf("%w; get Filecoin's with `%s`, or for a test set srs.allow_unpublished_keys or pass --allow-unpublished-keys",
		err, params.MendCommand(env.Config.KeyDir, circuit))
}
