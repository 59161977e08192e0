package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/filecoin-project/go-state-types/abi"
	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark/keys"
	"github.com/kilnzk/kiln/internal/sys/plain"
)

type paramsCheckCommand struct {
	keys                    keyLocation
	only                    circuitFlags
	engine                  engineFlags
	output                  outputFlags
	allowUnpublished, prove bool

	progress *progress
	prover   *filecoin.Prover // with --prove
}

func newParamsCommand() *cobra.Command {
	var c paramsCheckCommand
	check := &cobra.Command{
		Use:   "check",
		Short: "Check a folder's keys against the circuits and Filecoin's manifest",
		Long: `Check a folder's keys against the circuits and Filecoin's manifest, and name each
bad or missing file. Every file is read in full.

A sector size that has any proving key in the folder is expected to have the keys
of all four types; in a folder without any, that is 32GiB. --type and
--sector-size narrow the check. Derived keys are optional, and are checked against
their proving keys where they exist. The SRS for aggregation is optional too.`,
		Example: "  kiln params check --sector-size 32GiB --prove",
		RunE:    c.run,
	}
	c.only.register(check)
	c.engine.register(check, config.Engine)
	c.output.register(check)
	c.keys.register(check)
	check.Flags().BoolVar(&c.allowUnpublished, "allow-unpublished", false, "accept valid keys of another setup, such as development keys")
	check.Flags().BoolVar(&c.prove, "prove", false, "also prove a simulated sector with each key, on each card, and verify the proof")
	cmd := &cobra.Command{Use: "params", Short: "Work with key files"}
	cmd.AddCommand(newParamsFetchCommand(), check, newParamsDeriveCommand())
	return cmd
}

// The states of a key file, beside the other two origins.
const (
	keyPublished = string(params.Published)
	keyDerived   = "derived"
	keyMissing   = "missing"
	keyBad       = "bad"
)

type keyFileReport struct {
	Circuit string `json:"circuit"`
	Path    string `json:"path"`
	State   string `json:"state"`
	OK      bool   `json:"ok"`
	Proved  bool   `json:"proved,omitempty"`
	Error   string `json:"error,omitempty"`
}

func (c *paramsCheckCommand) run(cmd *cobra.Command, _ []string) error {
	ctx := cmd.Context()
	files, err := c.listFiles()
	if err != nil {
		return err
	}
	c.progress = newProgress(cmd)
	defer c.progress.stop()
	if c.prove {
		c.keys.allowUnpublished = c.keys.allowUnpublished || c.allowUnpublished
		if c.prover, _, err = c.engine.startProver(ctx, c.keys, c.progress); err != nil {
			return err
		}
		defer c.prover.Close()
	}
	var reports []keyFileReport
	failed := 0
	for _, file := range files {
		r := c.checkFile(ctx, file)
		if c.progress.step(""); ctx.Err() != nil {
			return ctx.Err()
		}
		if reports = append(reports, r); !r.OK {
			failed++
		}
		if !c.output.json {
			fmt.Fprintln(cmd.OutOrStdout(), r)
		}
	}
	result := struct {
		Version int             `json:"version"`
		Files   []keyFileReport `json:"files"`
	}{reportVersion, reports}
	if err := c.output.print(cmd, result, "%d of %s passed.", len(files)-failed, plain.Count(len(files), "file")); err != nil || failed == 0 {
		return err
	}
	return fmt.Errorf("%s in %s failed the check", plain.Count(failed, "key file"), c.keys.dir)
}

func (r keyFileReport) String() string {
	text := fmt.Sprintf("%-11s  %-12s  %s", r.State, r.Circuit, filepath.Base(r.Path))
	if r.Proved {
		text += "\n  proved a simulated sector"
	}
	if r.Error != "" {
		text += "\n  " + plain.Text(r.Error)
	}
	return text
}

// A keyFile is one of a circuit's files.
type keyFile struct {
	circuit fil.Circuit
	path    string
	role    keyRole
}

type keyRole int

const (
	provingKey keyRole = iota
	verifyingKey
	derivedKey
	aggregationSRS
)

func (f keyFile) id() string {
	if f.role == aggregationSRS {
		return "srs"
	}
	return f.circuit.ID()
}

func (f keyFile) exists() bool {
	_, err := os.Lstat(f.path)
	return !errors.Is(err, fs.ErrNotExist)
}

// listFiles returns the files that are there or should be. A node has every
// verifying key, but only its own sector size's proving keys.
func (c *paramsCheckCommand) listFiles() ([]keyFile, error) {
	if _, err := os.ReadDir(c.keys.dir); err != nil {
		return nil, fmt.Errorf("%w; name the folder of the keys with --params or --config", cmp.Or(params.CheckLink(c.keys.dir), err))
	}
	var files []keyFile
	var sizes []fil.SectorSize
	for _, circuit := range fil.Circuits() {
		if c.only.Kind != 0 && circuit.Kind != c.only.Kind || c.only.Size != 0 && circuit.Size != c.only.Size {
			continue
		}
		proving := keyFile{circuit, filepath.Join(c.keys.dir, circuit.ParamsFile()), provingKey}
		files = append(files, proving, keyFile{circuit, filepath.Join(c.keys.dir, circuit.VerifyingKeyFile()), verifyingKey})
		if derived := (keyFile{circuit, keys.DerivedPath(proving.path), derivedKey}); derived.exists() {
			files = append(files, derived)
		}
		if proving.exists() || c.only.Size != 0 {
			sizes = append(sizes, circuit.Size)
		}
	}
	if sizes == nil {
		sizes = append(sizes, fil.Size32GiB)
	}
	if srs := (keyFile{fil.Circuit{Kind: fil.PoRep, Size: sizes[0]}, filepath.Join(c.keys.dir, params.SRSFile), aggregationSRS}); srs.exists() && cmp.Or(c.only.Kind, fil.PoRep) == fil.PoRep {
		files = append(files, srs)
	}
	return slices.DeleteFunc(files, func(f keyFile) bool { return !f.exists() && !slices.Contains(sizes, f.circuit.Size) }), nil
}

func (c *paramsCheckCommand) checkFile(ctx context.Context, file keyFile) keyFileReport {
	r := keyFileReport{Circuit: file.id(), Path: file.path, State: keyMissing}
	if !file.exists() {
		return r
	}
	check := c.checkVerifyingKey
	switch file.role {
	case provingKey:
		check = c.checkProvingKey
	case derivedKey:
		check = c.checkDerivedKey
	case aggregationSRS:
		check = c.checkSRS
	}
	var err error
	if r.State, err = check(ctx, file); err != nil {
		r.State, err = keyBad, cmp.Or(params.CheckLink(file.path), err)
		if file.role != derivedKey {
			err = params.Suspect(err, file.circuit, file.path)
		}
	} else if file.role == provingKey && c.prove && (r.State == keyPublished || c.keys.allowUnpublished) {
		_, err = c.prover.Preload(ctx, file.circuit.Kind, abi.SectorSize(file.circuit.Size))
		_, _, evictErr := c.prover.Evict(ctx, file.circuit.Kind, abi.SectorSize(file.circuit.Size))
		err, r.Proved = errors.Join(err, evictErr), err == nil
	}
	if err == nil && r.State != keyPublished && r.State != keyDerived && !c.allowUnpublished {
		err = errors.New("sound, but not Filecoin's key, so the network rejects its proofs; --allow-unpublished passes it")
	}
	if r.OK = err == nil; !r.OK {
		r.Error = err.Error()
	}
	return r
}

func (c *paramsCheckCommand) checkProvingKey(ctx context.Context, file keyFile) (state string, err error) {
	key, err := openProvingKey(file.circuit, file.path, c.progress)
	if err != nil {
		return "", err
	}
	c.progress.step("Reading the " + file.circuit.String() + " key")
	state, err = c.origin(ctx, file)
	if err == nil && state != keyPublished { // no digest vouches for its points
		err = key.CheckPoints(ctx, c.progress.bytes)
	}
	return state, err
}

func (c *paramsCheckCommand) checkDerivedKey(ctx context.Context, file keyFile) (state string, err error) {
	key, err := openProvingKey(file.circuit, filepath.Join(c.keys.dir, file.circuit.ParamsFile()), c.progress)
	if err != nil {
		return "", fmt.Errorf("it is of no use without its proving key: %w", err)
	}
	if key, err = key.OpenDerived(ctx, file.path); err != nil {
		return "", err
	}
	c.progress.step("Reading the derived " + file.circuit.String() + " key and its source")
	return keyDerived, key.CheckDerived(ctx, c.progress.bytes)
}

func openProvingKey(c fil.Circuit, path string, p *progress) (*keys.ProvingKey, error) {
	circuit, err := compile(c, p)
	if err != nil {
		return nil, err
	}
	return keys.Open(path, (*r1cs.Handle)(circuit).System())
}

func (c *paramsCheckCommand) checkVerifyingKey(ctx context.Context, file keyFile) (state string, err error) {
	vk, err := keys.ReadVerifyingKey(file.path)
	if err != nil {
		return "", err
	}
	if inputs := vk.Inputs() + 1; inputs != file.circuit.Inputs() {
		return "", fmt.Errorf("made for another circuit: it has %d inputs, and this circuit has %d", inputs, file.circuit.Inputs())
	}
	if state, err = c.origin(ctx, file); err != nil || state == keyPublished {
		return state, err
	}
	// A proving key that cannot be read has a report of its own.
	if own, err := keys.ReadVerifyingKey(filepath.Join(c.keys.dir, file.circuit.ParamsFile())); err == nil && !bytes.Equal(own.Bytes(), vk.Bytes()) {
		return "", errors.New("it does not belong to the proving key beside it")
	}
	return state, nil
}

// origin hashes a file that seems to be the published one, and fails only if the file is bad.
func (c *paramsCheckCommand) origin(ctx context.Context, file keyFile) (state string, err error) {
	origin, err := params.Identify(ctx, file.path, params.Afresh, c.progress.bytes)
	if origin != "" {
		err = nil
	}
	return string(origin), err
}
