package main

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/sys/atomicfile"
)

// outputFlagNames are the flags that name a file to write, in any command.
var outputFlagNames = []string{"out", "output", "json-file", "timeline", "html", "perfetto"}

// checkOutputs finds out, ahead of long work, whether the command's output files can be written,
// and refuses one that would take the place of a key, an input or another output.
func checkOutputs(cmd *cobra.Command) error {
	for _, name := range outputFlagNames {
		path := flagText(cmd, name)
		info, err := os.Stat(path)
		if path == "" || path == standardStream || err == nil && !info.Mode().IsRegular() && !info.IsDir() {
			continue
		}
		for _, file := range filesInUse(cmd, name) {
			if params.SamePath(path, file.path) {
				return usagef("--%s %s is %s; write to another file", name, path, file.role)
			}
		}
		if params.HasKeyName(path) {
			return usagef("--%s %s has the name of a key; write to another file", name, path)
		}
		if err := atomicfile.CheckWritable(path); err != nil {
			return err
		}
	}
	return nil
}

type fileInUse struct{ path, role string }

// filesInUse lists the files that a command is given, but for one flag's, and those that the
// daemon's config leads to. Some may not exist.
func filesInUse(cmd *cobra.Command, except string) []fileInUse {
	files := []fileInUse{{config.DefaultFile, "the daemon's config file"}}
	add := func(role string, paths ...string) {
		for _, path := range paths {
			if path == standardStream {
				path = "/dev/stdin"
			}
			if path != "" {
				files = append(files, fileInUse{path, role})
			}
		}
	}
	add("the input", cmd.Flags().Args()...)
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if placeholder, _ := pflag.UnquoteUsage(flag); placeholder == "file" && flag.Name != except {
			add("the file of --"+flag.Name, flag.Value.String())
		}
	})
	keyDirs := []string{flagText(cmd, "params"), params.DefaultDir()}
	for _, file := range []string{flagText(cmd, "config"), config.DefaultFile} {
		if loaded, err := config.Load(file, nil); err == nil {
			add("one of the daemon's TLS files", loaded.TLS.Cert, loaded.TLS.Key, loaded.TLS.ClientCA)
			keyDirs = append(keyDirs, loaded.KeyDir)
		}
	}
	for _, dir := range keyDirs {
		entries, _ := os.ReadDir(dir) // a folder that cannot be read shows no key
		for _, entry := range entries {
			if path := filepath.Join(dir, entry.Name()); params.HasKeyName(path) {
				add("a key", path)
			}
		}
	}
	return files
}

// flagText returns a flag's value, or "" if the command has no such flag.
func flagText(cmd *cobra.Command, name string) string {
	if flag := cmd.Flag(name); flag != nil {
		return flag.Value.String()
	}
	return ""
}

// checkProofOutput is checkOutputs for a command whose --out is required, and binary.
func checkProofOutput(cmd *cobra.Command) error {
	switch out := flagText(cmd, "out"); {
	case out == "":
		return usagef("--out must name a file")
	case out == standardStream && isTerminal(cmd.OutOrStdout()):
		return usagef("--out -: a proof is binary, and standard output is a terminal")
	}
	return checkOutputs(cmd)
}

// writeOutput writes a file whole or not at all, or else to a pipe or standard output.
// In the last case the command's result moves to standard error.
func writeOutput(cmd *cobra.Command, path string, data []byte) error {
	write := func() (int, error) { return len(data), atomicfile.WriteFile(path, data) }
	if path == standardStream {
		stdout := cmd.OutOrStdout()
		cmd.SetOut(patientStderr(cmd))
		write = func() (int, error) { return stdout.Write(data) }
	} else if info, err := os.Stat(path); err != nil || info.Mode().IsRegular() {
		return atomicfile.WriteFile(path, data)
	}
	_, err := interruptible(cmd, "Writing to "+outputName(path), write)
	return err
}
