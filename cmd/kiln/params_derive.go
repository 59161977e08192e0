package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/snark/keys"
	"github.com/kilnzk/kiln/internal/sys/atomicfile"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

type paramsDeriveCommand struct {
	circuitsFlags
	keyLocation
	device engineFlags
	output outputFlags
	out    string

	progress *progress
}

func newParamsDeriveCommand() *cobra.Command {
	var c paramsDeriveCommand
	cmd := &cobra.Command{
		Use:   "derive --sector-size S",
		Short: "Compute keys' derived forms, with which cards prove faster",
		Long: `Compute a proving key's derived form, with which cards make the same proofs faster.

It is written beside the key, with the ending .derived, and used from then on. For
32GiB sectors that takes a card of 8 GB or more, and 24 GiB of disk, or up to twice that
until it is done. A card of less than 24 GB works in pieces, and reads the disk more. The
result is checked against the key before it appears. It replaces the key's derived
file of version 1, which kiln no longer reads, and never any other file.

After an interruption or a full disk, the same command goes on from the work in the hidden
file .NAME.derived.partial, which is safe to remove.

Several keys are derived one after another, and each has a result of its own.`,
		Example: "  kiln params derive --sector-size 32GiB\n  kiln params derive --type porep,snap --sector-size 32GiB",
		RunE:    c.run,
	}
	c.circuitsFlags.register(cmd, " (default all)", "")
	c.device.register(cmd, config.Devices)
	c.output.register(cmd)
	c.keyLocation.register(cmd)
	cmd.Flags().StringVarP(&c.out, "out", "o", "", "`file` to write, which is used once it is moved or linked beside the key (default beside the key)")
	requireFlags(cmd, "sector-size")
	return cmd
}

type deriveReport struct {
	circuitReport
	ProvingKey string `json:"proving_key"`
	DerivedKey string `json:"derived_key"`
	Bytes      int64  `json:"bytes"`
	// Existed means that the file was there already, and belongs to the key.
	Existed bool `json:"existed"`
	// Replaced means that the key's file of version 1 was there.
	Replaced bool    `json:"replaced"`
	Device   string  `json:"device,omitempty"`
	Seconds  float64 `json:"seconds"`
}

func (c *paramsDeriveCommand) run(cmd *cobra.Command, _ []string) error {
	circuits := c.circuits()
	switch {
	case engine.Backend(c.device.Backend) == engine.CPU:
		return usagef("--backend cpu: only cards derive keys, and only they use them")
	case c.out == standardStream:
		return usagef("--out must name a file: a derived key is read back before it counts as written")
	case c.out != "" && len(circuits) > 1:
		return usagef("--out names one file, so it takes one type and one sector size")
	}
	for _, circuit := range circuits { // before the first takes its minutes
		path := filepath.Join(c.dir, circuit.ParamsFile())
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%w; name the folder of the keys with --params or --config, choose among them with --type, or run `kiln params fetch`", cmp.Or(params.CheckLink(path), err))
		}
	}
	for _, circuit := range circuits {
		if err := c.deriveAndReport(cmd, circuit); err != nil {
			return err
		}
	}
	return nil
}

func (c *paramsDeriveCommand) deriveAndReport(cmd *cobra.Command, circuit fil.Circuit) error {
	start := time.Now()
	r := deriveReport{circuitReport: reportCircuit(circuit), ProvingKey: filepath.Join(c.dir, circuit.ParamsFile())}
	beside := keys.DerivedPath(r.ProvingKey)
	r.DerivedKey = cmp.Or(c.out, beside)
	c.progress = newProgress(cmd)
	err := c.derive(cmd.Context(), circuit, &r)
	if c.progress.stop(); err != nil {
		return err
	}
	r.Seconds = time.Since(start).Seconds()
	text := fmt.Sprintf("Wrote a derived key of %s in %.1f s", bytesize.Format(r.Bytes), r.Seconds)
	if r.Existed {
		text = "The key has been derived already"
	} else if r.Replaced {
		text += ", in place of one of version 1"
	}
	if filepath.Clean(r.DerivedKey) != beside {
		return c.output.print(cmd, r, "%s:\n%s\nTo use it, move or link it to %s", text, r.DerivedKey, beside)
	}
	return c.output.print(cmd, r, "%s:\n%s", text, r.DerivedKey)
}

func (c *paramsDeriveCommand) derive(ctx context.Context, circuit fil.Circuit, r *deriveReport) error {
	key, err := openProvingKey(circuit, r.ProvingKey, c.progress)
	if err != nil {
		return err
	}
	r.Bytes = key.DerivedSize()
	if _, err := os.Lstat(r.DerivedKey); err == nil {
		if err := c.existing(ctx, key, r); err != nil {
			return err
		} else if r.Existed {
			atomicfile.RemovePartial(r.DerivedKey) // of a run that was given up for a copy
			return nil
		}
	}

	c.device.Backend = string(engine.CUDA)
	device, err := c.device.openFirst(ctx, c.progress)
	if err != nil {
		return fmt.Errorf("deriving a key takes a card: %w", err)
	}
	defer device.Close()
	r.Device = describeDevice(device.Info())
	c.progress.step(fmt.Sprintf("Deriving the %v key on %s", circuit, r.Device))
	err = key.WriteDerived(ctx, r.DerivedKey, device.(backend.Deriver), &deriveWatcher{progress: c.progress})
	switch full := errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT); {
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w; name a place that can be written with --out", err)
	case full && r.Replaced:
		return fmt.Errorf("%w; the file of version 1 stays until the new one is whole, so remove it first, or name another place with --out", err)
	case full:
		return fmt.Errorf("%w; make room, or name another place with --out", err)
	}
	return err
}

// A deriveWatcher shows the share done, and the time left at the rate of this run.
type deriveWatcher struct {
	progress        *progress
	since           time.Time
	first, previous int64
}

func (w *deriveWatcher) Notef(format string, args ...any) { w.progress.notef(format, args...) }

func (w *deriveWatcher) Progress(done, total int64) {
	if w.since.IsZero() || done < w.previous { // The work has begun, or begun again.
		w.since, w.first = time.Now(), done
	}
	w.previous = done
	if gained := done - w.first; 100*gained < total { // too little to tell a rate
		w.progress.detailf("%d%%", 100*done/total)
	} else {
		left := time.Duration(float64(time.Since(w.since)) * float64(total-done) / float64(gained))
		w.progress.detailf("%d%%, about %v left", 100*done/total, left.Round(time.Second))
	}
}

// existing accepts a file in the way if it is a derived form of the key, in either version.
func (c *paramsDeriveCommand) existing(ctx context.Context, key *keys.ProvingKey, r *deriveReport) error {
	_, err := key.OpenDerived(ctx, r.DerivedKey)
	if r.Existed, r.Replaced = err == nil, errors.Is(err, keys.ErrDerivedV1); r.Replaced {
		return nil
	}
	// The usual remedy, to remove the file, is no advice for one that --out names by mistake.
	if c.out != "" && errors.Is(err, snark.ErrBadKey) {
		return fmt.Errorf("%s already exists and is not this key's derived form, so it is not replaced; name another with --out", c.out)
	}
	return err
}
