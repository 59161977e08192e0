package main

import (
	"errors"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/fil/params"
)

// registerKeyDir adds --params and --config, and sets dir from them before the command runs.
func registerKeyDir(cmd *cobra.Command, dir *string) {
	cmd.Flags().StringVar(dir, "params", "", "`folder` of the keys (default $"+params.DirVariable+", or else the daemon's or a node's)")
	file := cmd.Flags().StringP("config", "c", "", "the daemon's TOML `file`, whose key folder is used unless --params is given")
	work := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *file != "" {
			loaded, err := config.Load(*file, nil)
			if err != nil {
				return err
			}
			if *dir == "" {
				*dir = loaded.KeyDir
			}
		}
		if *dir == "" {
			*dir = usualKeyDir(cmd, config.DefaultFile)
		}
		return work(cmd, args)
	}
}

// usualKeyDir returns the folder of a command that names none. It warns if a daemon with that
// config file, which may be missing, would read keys from another.
func usualKeyDir(cmd *cobra.Command, file string) string {
	daemonDir := params.DaemonDir()
	if _, err := os.Stat(file); !errors.Is(err, fs.ErrNotExist) {
		if loaded, err := config.Load(file, nil); err != nil {
			notef(cmd, "warning: the daemon's key folder is not known: %v", err)
		} else {
			daemonDir = loaded.KeyDir
		}
	}
	dir := params.CommandDir(daemonDir)
	if !params.SameDir(dir, daemonDir) && params.HoldsKeys(daemonDir) {
		notef(cmd, "warning: using the keys in %s, but the daemon reads %s; --params chooses", dir, daemonDir)
	}
	return dir
}
