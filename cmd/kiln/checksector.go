package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/sector"
	"github.com/kilnzk/kiln/internal/fil/task"
)

// sectorFlags name the files of a sector that `check` reads.
type sectorFlags struct {
	sealed, cache string
	commR         []byte
	samples       int
}

func (f *sectorFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.sealed, "sealed", "", "a sector's sealed `file`, or after a SnapDeals update its update file")
	flags.StringVar(&f.cache, "cache", "", "its cache `folder` (default where nodes keep it: ../cache or ../update-cache, under the same name)")
	flags.Func("comm-r", "the sealed `commitment` that the chain has for it, as a CID or in hex", into(&f.commR, fil.Sealed().Parse))
	flags.Func("samples", "check only this `number` of random places; a WindowPoSt reads 10 (default the whole sector)", into(&f.samples, parseNumber))
}

// files settles what the flags leave open. size is that of --sector-size, or 0.
func (f *sectorFlags) files(size fil.SectorSize) (sector.Files, error) {
	files := sector.Files{Sealed: f.sealed, Cache: f.cache}
	if f.commR == nil {
		return files, usagef("--sealed needs --comm-r, the sector's SealedCID on the chain: without it, another sector's files would pass")
	}
	var err error
	if files.CommR, err = fil.Sealed().FromBytes(f.commR); err != nil {
		return files, usagef("--comm-r: %w", err)
	}
	if f.cache == "" {
		path, _ := filepath.Abs(f.sealed) // if that fails, the path is empty and has no usual folder
		folder := filepath.Dir(path)
		cache, usual := map[string]string{"sealed": "cache", "update": "update-cache"}[filepath.Base(folder)]
		if !usual {
			return files, usagef("%s is in no folder named sealed or update, so name its cache folder with --cache", f.sealed)
		}
		files.Cache = filepath.Join(filepath.Dir(folder), cache, filepath.Base(path))
	}
	info, err := os.Stat(f.sealed)
	if err != nil {
		return files, task.BadInput(err)
	}
	if info.IsDir() {
		return files, usagef("--sealed takes one sector's file, and %s is a folder", f.sealed)
	}
	if files.Size = fil.SectorSize(info.Size()); !files.Size.Valid() || files.Size != cmp.Or(size, files.Size) {
		want := "any sector"
		if size != 0 {
			want = fmt.Sprintf("a %v sector", size)
		}
		return files, task.BadInput(fmt.Errorf("%s has %d bytes, which is not the size of %s: it is cut off, or is no sealed file", f.sealed, info.Size(), want))
	}
	return files, nil
}

func (c *checkCommand) checkSector(cmd *cobra.Command) error {
	files, err := interruptible(cmd, "Opening "+c.sector.sealed, func() (sector.Files, error) { return c.sector.files(c.input.Size) })
	if err != nil {
		return c.output.refuse(cmd, err)
	}
	p := newProgress(cmd)
	p.step("Checking the sector")
	var done atomic.Int64
	err = sector.Reader{}.Check(cmd.Context(), files, c.sector.samples, func(more, total int64) { p.bar(done.Add(more), total) })
	if p.stop(); err != nil {
		return c.output.refuse(cmd, err)
	}
	result := struct {
		Version    int    `json:"version"`
		SectorSize uint64 `json:"sector_size"`
		Samples    int    `json:"samples,omitempty"`
		Valid      bool   `json:"valid"`
	}{reportVersion, uint64(files.Size), c.sector.samples, true}
	if c.sector.samples > 0 {
		return c.output.print(cmd, result, "Valid: the %v sector is sound in %d random places.", files.Size, c.sector.samples)
	}
	return c.output.print(cmd, result, "Valid: the %v sector can answer every PoSt challenge.", files.Size)
}
