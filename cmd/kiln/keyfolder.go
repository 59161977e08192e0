package main

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/fil/params"
)

// A keyLocation is where a command finds its keys.
type keyLocation struct {
	dir string
	// allowUnpublished says that the user asked for whatever keys are there: by naming the
	// folder, or in the config file that names it.
	allowUnpublished bool
}

// register adds --params and --config, and sets f from them before the command runs.
func (f *keyLocation) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.dir, "params", "", "`folder` of the keys (default $"+params.DirVariable+", or else the daemon's or a node's)")
	file := cmd.Flags().StringP("config", "c", "", "the daemon's TOML `file`, whose key folder is used unless --params is given")
	work := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		f.allowUnpublished = f.dir != ""
		if *file != "" {
			loaded, err := config.Load(*file, nil)
			if err != nil {
				return err
			}
			if f.dir == "" {
				*f = keyLocation{loaded.KeyDir, loaded.AllowUnpublished}
			}
		}
		if f.dir == "" {
			*f = usualKeys(cmd, config.DefaultFile)
		}
		return work(cmd, args)
	}
}

// usualKeys returns the folder of a command that names none. It warns if a daemon with that
// config file, which may be missing, would read keys from another.
func usualKeys(cmd *cobra.Command, file string) keyLocation {
	daemon := keyLocation{dir: params.DaemonDir()}
	if _, err := os.Stat(file); !errors.Is(err, fs.ErrNotExist) {
		if loaded, err := config.Load(file, nil); err != nil {
			notef(cmd, "warning: the daemon's key folder is not known: %v", err)
		} else {
			daemon = keyLocation{loaded.KeyDir, loaded.AllowUnpublished}
		}
	}
	dir := params.CommandDir(daemon.dir)
	same := params.SamePath(dir, daemon.dir)
	if !same && params.HoldsKeys(daemon.dir) {
		notef(cmd, "warning: using the keys in %s, but the daemon reads %s; --params chooses", dir, daemon.dir)
	}
	return keyLocation{dir, same && daemon.allowUnpublished}
}

func (f keyLocation) config(engineConfig engine.Config) filecoin.Config {
	return filecoin.Config{Engine: engineConfig, KeyDir: f.dir, AllowUnpublishedKeys: f.allowUnpublished}
}

func (f keyLocation) newVerifier(p *progress) (*filecoin.Verifier, error) {
	return filecoin.NewVerifier(f.config(engine.Config{Logger: newLogger(p, slog.LevelWarn)}))
}

// withKeyRemedy ends the library's advice on an unpublished key with the way to follow it.
func withKeyRemedy(err error) error {
	if errors.Is(err, filecoin.ErrUnpublishedKey) {
		return fmt.Errorf("%w by naming their folder with --params", err)
	}
	return err
}
