package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/cmd/kiln/internal/plan"
	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/snark"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

type planCommand struct {
	circuitsFlags
	output          outputFlags
	vram, ram       int64
	cards, inFlight positive
	link, disk      string
	plainKeys       bool
}

func newPlanCommand() *cobra.Command {
	c := planCommand{cards: 1}
	cmd := &cobra.Command{
		Use:   "plan --vram SIZE",
		Short: "Say what proving would take on a host, without keys or a card",
		Long: `Say what proving would take on a host, without keys or a card: where each key goes,
the RAM and the disk, each proof's traffic to the cards and, with --ram, from the disk, and
what will limit it: VRAM, RAM, the link or the disk.
The exit status is 1 if the keys do not fit a card, or --ram is too little.`,
		Example: "  kiln plan --vram 23GiB --cards 2 --ram 64GiB --link pcie3\n  kiln plan --vram 11GiB --ram 16GiB --disk 500MB/s --type window-post,winning-post",
		RunE:    c.run,
	}
	c.register(cmd, " (default all)", " (default 32GiB)")
	c.output.register(cmd)
	flags := cmd.Flags()
	flags.Func("vram", "`size` of the memory that kiln may use on each card, such as 23GiB for a card of 24 GB", into(&c.vram, parseMemory))
	flags.Var(&c.cards, "cards", "cards in the host")
	flags.Func("ram", "`size` of the host's memory, or of the part that other programs leave, to compare with the plan", into(&c.ram, parseMemory))
	flags.StringVar(&c.link, "link", "pcie4", "each card's `link`: pcie3, pcie4 or pcie5, perhaps with x8 or x4, or a rate such as 20GB/s")
	flags.StringVar(&c.disk, "disk", "2GB/s", "`rate` at which the keys' disk reads, for what does not fit the page cache under --ram")
	flags.VarP(&c.inFlight, "in-flight", "j", "proofs of each type that are under way at once (default two for each card)")
	flags.BoolVar(&c.plainKeys, "plain-keys", false, "plan without derived keys")
	requireFlags(cmd, "vram")
	return cmd
}

func (c *planCommand) run(cmd *cobra.Command, _ []string) error {
	link, err := plan.ParseLink(c.link)
	if err != nil {
		return usagef("--link: %w", err)
	}
	disk, err := plan.ParseDisk(c.disk)
	if err != nil {
		return usagef("--disk: %w", err)
	}
	host := plan.Host{
		Cards: int(c.cards), VRAM: c.vram, RAM: c.ram, Link: link, Disk: disk,
		InFlight: int(cmp.Or(c.inFlight, 2*c.cards)), PlainKeys: c.plainKeys,
	}
	keys, err := c.compile(cmd)
	if err != nil {
		return err
	}
	result, err := plan.Make(host, *config.Defaults(), keys...)
	if err != nil {
		return fmt.Errorf("%w; choose fewer types or a larger card", err)
	}
	err = c.output.write(cmd, result)
	if err == nil && result.RAMSuffices != nil && !*result.RAMSuffices {
		return errors.New("the plan needs more RAM; choose fewer types or a lower --in-flight")
	}
	return err
}

func (c *planCommand) compile(cmd *cobra.Command) (keys []plan.Key, _ error) {
	p := newProgress(cmd)
	defer p.stop()
	for _, circuit := range c.circuits(fil.Size32GiB) {
		p.step("Compiling the " + circuit.String() + " circuit")
		key, err := plan.Compile(circuit)
		if err := cmp.Or(err, cmd.Context().Err()); err != nil {
			return nil, err
		}
		if !c.plainKeys {
			key.Form = snark.Derived
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// parseMemory refuses what is surely a number of GiB that lacks its unit.
func parseMemory(text string) (int64, error) {
	n, err := bytesize.Parse(text)
	if err == nil && n > 0 && n < 1<<10 {
		err = fmt.Errorf("that is %d bytes: add a unit, as in %dGiB", n, n)
	}
	return n, err
}
