package main

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/task"
)

// into returns a flag's function that parses its text into dst.
func into[T any](dst *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*dst, err = parse(text)
		return err
	}
}

// optional is into for a value that stays nil unless its flag is given.
func optional[T any](dst **T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		*dst = new(T)
		return into(*dst, parse)(text)
	}
}

// parseNumber reads a decimal number that T can hold, and that is not negative.
func parseNumber[T int | int64 | uint64](text string) (T, error) {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil || T(n) < 0 {
		return 0, errors.New("not a whole number from 0 up, or too large")
	}
	return T(n), nil
}

// circuitFlags name a circuit. A field is zero unless its flag is given.
type circuitFlags struct{ fil.Circuit }

func (f *circuitFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.FuncP("type", "t", "the proof's `type`: porep, snap, window-post or winning-post", into(&f.Kind, fil.ParseKind))
	flags.Func("sector-size", "the sector's `size`: 2KiB, 8MiB, 512MiB, 32GiB or 64GiB", into(&f.Size, fil.ParseSectorSize))
}

// require makes both flags, and any others named, mandatory.
func (f *circuitFlags) require(cmd *cobra.Command, others ...string) {
	requireFlags(cmd, append(others, "type", "sector-size")...)
}

func requireFlags(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		_ = cmd.MarkFlagRequired(name) // it fails only for a flag that does not exist
	}
}

// inputFlags are cuzk-bench's flags for the input of a proof. What the file says
// need not be repeated in them.
type inputFlags struct {
	circuitFlags
	c1, vanilla string
	given       task.Request // the rest of the flags
}

func (f *inputFlags) register(cmd *cobra.Command) {
	f.circuitFlags.register(cmd)
	flags, req := cmd.Flags(), &f.given
	flags.StringVar(&f.c1, "c1", "", "`file` with a PoRep's C1 output: JSON or bincode, bare or wrapped; - is standard input")
	flags.StringVar(&f.vanilla, "vanilla", "", "`file` with one vanilla proof, a JSON list of them, or a node's SnapDeals task; - is standard input")
	flags.Func("registered-proof", "the chain's `number` for the proof type", optional(&req.RegisteredProof, parseNumber))
	flags.Func("miner-id", "the miner's `id`, as 1000 or f01000; checked against a PoRep's replica id", optional(&req.MinerID, fil.ParseMinerID))
	flags.Func("sector-num", "a PoRep's sector `number`", optional(&req.SectorNumber, parseNumber))
	flags.Func("randomness", "a PoSt's randomness in `hex` (default zeros)", into(&req.Randomness, fil.ParseHex32))
	flags.Func("partition", "the `index` of the one WindowPoSt partition that the file holds", optional(&req.Partition, parseNumber))
	flags.Func("comm-r-old", "an update's old sealed `commitment`, in hex or as a CID", into(&req.CommROld, fil.Sealed().Parse))
	flags.Func("comm-r-new", "an update's new sealed `commitment`", into(&req.CommRNew, fil.Sealed().Parse))
	flags.Func("comm-d-new", "an update's new unsealed `commitment`", into(&req.CommDNew, fil.Unsealed().Parse))
	cmd.MarkFlagsMutuallyExclusive("c1", "vanilla")
}

// path returns the input file's path, or "" if none was given.
func (f *inputFlags) path() string { return f.c1 + f.vanilla }

// request reads the input file. It validates nothing but the file's framing.
func (f *inputFlags) request(cmd *cobra.Command) (task.Request, error) {
	req := f.given
	req.Kind, req.SectorSize = f.Kind, f.Size
	switch {
	case f.path() == "":
		return req, usagef("an input is needed: --c1 FILE for a porep, or --vanilla FILE for the other types")
	case f.c1 != "" && f.Kind != 0 && f.Kind != fil.PoRep:
		return req, usagef("--c1 is for a porep; give the input of a %v with --vanilla", f.Kind)
	}
	data, err := readInput(cmd, f.path())
	if err != nil {
		return req, err
	}
	if f.c1 != "" {
		req.Kind, req.Payloads = fil.PoRep, [][]byte{data}
	} else if req, err = req.WithList(data); err != nil {
		return req, fmt.Errorf("%s: %w", inputName(f.vanilla), err)
	}
	return req, nil
}

// task reads and validates the input.
func (f *inputFlags) task(cmd *cobra.Command, p *progress) (*task.Task, error) {
	req, err := f.request(cmd)
	if err != nil {
		return nil, err
	}
	p.step("Checking the input")
	defer p.step("")
	t, err := task.Parse(cmd.Context(), req)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", inputName(f.path()), err)
	}
	return t, nil
}
