package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/internal/backend"
	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/circuits"
	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/r1cs"
	"github.com/kilnzk/kiln/internal/snark/keys"
	"github.com/kilnzk/kiln/internal/sys/atomicfile"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/memlimit"
	"github.com/kilnzk/kiln/synth"
)

type setupCommand struct {
	destinationFlags
	circuit circuitFlags
	device  engineFlags
	output  outputFlags
	derived bool
}

func newSetupCommand() *cobra.Command {
	var c setupCommand
	cmd := &cobra.Command{
		Use:   "setup --type T --sector-size S --params DIR",
		Short: "Make an insecure development key, in Filecoin's file format and names",
		Long: `Make an INSECURE development key, in Filecoin's file format and names.

Its trapdoor is public, so anyone can forge its proofs, and the network rejects
them. It serves tests and benchmarks. No file is ever replaced.`,
		Example: "  kiln setup --type window-post --sector-size 2KiB --params dev-keys",
		RunE:    c.run,
	}
	c.circuit.register(cmd)
	c.device.register(cmd, config.Devices)
	c.output.register(cmd)
	c.register(cmd)
	cmd.Flags().BoolVar(&c.derived, "derived", false, "also write the key's derived form, with which cards prove faster")
	c.circuit.require(cmd, "params")
	cmd.AddCommand(newSetupSRSCommand())
	return cmd
}

type setupReport struct {
	circuitReport
	keyReport
	ProvingKey   string  `json:"proving_key"`
	VerifyingKey string  `json:"verifying_key"`
	DerivedKey   string  `json:"derived_key,omitempty"`
	Bytes        int64   `json:"bytes"`
	Device       string  `json:"device"`
	Seconds      float64 `json:"seconds"`
}

func (c *setupCommand) run(cmd *cobra.Command, _ []string) error {
	start := time.Now()
	r := setupReport{
		circuitReport: reportCircuit(c.circuit.Circuit),
		keyReport:     keyReport{Insecure: true},
		ProvingKey:    filepath.Join(c.dir, c.circuit.ParamsFile()),
		VerifyingKey:  filepath.Join(c.dir, c.circuit.VerifyingKeyFile()),
	}
	paths := []string{r.ProvingKey, r.VerifyingKey}
	if c.derived {
		r.DerivedKey = keys.DerivedPath(r.ProvingKey)
		paths = append(paths, r.DerivedKey)
	}
	if err := c.checkDestination(paths...); err != nil {
		return err
	}
	p := newProgress(cmd)
	defer p.stop()
	device, err := c.device.openFirst(cmd.Context(), p)
	if err != nil {
		return err
	}
	defer device.Close()
	r.Device = describeDevice(device.Info())
	if r.Bytes, err = c.write(cmd.Context(), device, r.ProvingKey, r.VerifyingKey, p); err != nil {
		return err
	}
	p.step("")
	r.Seconds = time.Since(start).Seconds()
	args := []any{bytesize.Format(r.Bytes), r.Seconds}
	for _, path := range paths {
		args = append(args, path)
	}
	return c.output.print(cmd, r, "Wrote an INSECURE development key of %s in %.1f s:"+strings.Repeat("\n%s", len(paths)), args...)
}

// destinationFlags name the folder to which development keys are written.
type destinationFlags struct {
	dir             string
	allowProduction bool
}

func (c *destinationFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&c.dir, "params", "", "`folder` for the key's files; it is made if need be")
	cmd.Flags().BoolVar(&c.allowProduction, "allow-production-dir", false, "write even to a folder from which a node reads its keys")
}

func (c *destinationFlags) checkDestination(paths ...string) error {
	if c.dir == "" {
		return usagef("--params must name a folder")
	}
	if !c.allowProduction && params.IsProductionDir(c.dir) {
		return fmt.Errorf("%s is a folder for production keys, and a node would take an insecure key there for the real one; "+
			"name another folder, or pass --allow-production-dir", c.dir)
	}
	for _, path := range paths {
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s already exists, and setup never replaces a key; remove it or name another folder", path)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// write makes the verifying key last, so that it shows that all files are there.
func (c *setupCommand) write(ctx context.Context, device backend.Device, provingPath, verifyingPath string, p *progress) (size int64, err error) {
	if err := os.MkdirAll(c.dir, 0o777); err != nil {
		return 0, err
	}
	p.notef("Making an INSECURE development key for %v on %s.", c.circuit.Circuit, describeDevice(device.Info()))
	circuit, err := compile(c.circuit.Circuit, p)
	if err != nil {
		return 0, err
	}
	p.step("Computing the verifying key")
	key, err := keys.Development(ctx, (*r1cs.Handle)(circuit).System())
	if err != nil {
		return 0, err
	}
	p.step("Writing the key")
	if err := c.writeProvingKey(ctx, key, provingPath, device, p); err != nil {
		return 0, err
	}
	return key.Size(), atomicfile.WriteNewFile(verifyingPath, key.VerifyingKey().Bytes())
}

func (c *setupCommand) writeProvingKey(ctx context.Context, key *keys.ProvingKey, path string, device backend.Device, p *progress) error {
	if !c.derived {
		return key.Write(ctx, path, device, p.bytes)
	}
	limit, err := memlimit.Host()
	if err != nil {
		return err
	}
	// The other half is for the circuit, the page cache and other programs.
	return key.WriteWithDerived(ctx, path, device, limit.Budget()/2, p.bytes)
}

func compile(c fil.Circuit, p *progress) (*synth.Circuit, error) {
	p.step("Compiling the " + c.String() + " circuit")
	return circuits.Compile(c)
}
