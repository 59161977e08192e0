package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/cmd/kiln/internal/fetch"
	"github.com/kilnzk/kiln/internal/fil"
	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/plain"
)

const mostConnections = 64

type paramsFetchCommand struct {
	circuitsFlags
	keyLocation
	output          outputFlags
	gateway         string
	connections     positive
	replace, dryRun bool
}

func newParamsFetchCommand() *cobra.Command {
	c := paramsFetchCommand{connections: 8}
	cmd := &cobra.Command{
		Use:   "fetch",
		Short: "Download Filecoin's published keys",
		Long: `Download all that a node wants for a sector size: its four proving keys, every verifying
key, and the SRS for aggregation. --type limits it to those types' keys, plus the SRS for porep.

A file gets its name only when it has the published digest. A fetch that was stopped
resumes where it was, and files that are there already are only checked. While Curio
or Lotus is fetching into the same folder, kiln waits for it.`,
		Example: "  kiln params fetch --sector-size 32GiB\n  kiln params fetch --type window-post,winning-post --dry-run",
		RunE:    c.run,
	}
	c.circuitsFlags.register(cmd, " (default all)", " (default 32GiB)")
	c.output.register(cmd)
	c.keyLocation.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&c.gateway, "gateway", "", "`URL` under which the files are served by CID (default $"+params.GatewayVariable+", or else the gateways of Curio and Lotus, in turn)")
	flags.Var(&c.connections, "connections", "ranges of a file to fetch at once")
	flags.BoolVar(&c.replace, "replace", false, "hash every file afresh, and replace one that lacks its published digest once the new one is whole")
	flags.BoolVar(&c.dryRun, "dry-run", false, "list the files and their URLs, and neither read nor fetch any")
	return cmd
}

type fetchedFileReport struct {
	Path    string `json:"path"`
	URL     string `json:"url"`
	Digest  string `json:"digest"`
	State   string `json:"state"` // fetched, present, or with --dry-run listed
	Bytes   int64  `json:"bytes,omitempty"`
	Resumed int64  `json:"resumed_bytes,omitempty"`
}

func (c *paramsFetchCommand) run(cmd *cobra.Command, _ []string) error {
	source, named := "$"+params.GatewayVariable, params.Gateways()
	if cmd.Flag("gateway").Changed {
		source, named = "--gateway", []string{c.gateway}
	}
	var gateways []*url.URL
	for _, text := range named {
		gateway, err := fetch.ParseGateway(text)
		if err != nil {
			return usagef("%s: %w", source, err)
		}
		gateways = append(gateways, gateway)
	}
	if c.connections > mostConnections {
		return usagef("--connections: at most %d", mostConnections)
	}
	if c.sizes == nil {
		c.sizes = []fil.SectorSize{fil.Size32GiB}
	}
	return c.fetch(cmd, gateways, c.chosenFiles())
}

func (c *paramsFetchCommand) chosenFiles() (files []params.File) {
	if c.kinds == nil {
		return params.NodeFiles(c.sizes...)
	}
	for _, circuit := range c.circuits() {
		proving, verifying := params.KeyFiles(circuit)
		files = append(files, verifying, proving)
	}
	if slices.Contains(c.kinds, fil.PoRep) {
		files = append(files, params.SRS)
	}
	return files
}

func (c *paramsFetchCommand) fetch(cmd *cobra.Command, gateways []*url.URL, files []params.File) error {
	result := struct {
		Version int                 `json:"version"`
		Files   []fetchedFileReport `json:"files"`
	}{Version: reportVersion}
	add := func(state string, r fetch.Result, detail string) {
		address := fetch.Address(cmp.Or(r.From, gateways[0]), r.File)
		result.Files = append(result.Files, fetchedFileReport{filepath.Join(c.dir, r.Name), address, r.Digest, state, r.Bytes, r.Resumed})
		if !c.output.json {
			fmt.Fprintf(cmd.OutOrStdout(), "%-7s  %s  %s\n", state, plain.Text(detail), r.Name)
		}
	}
	if c.dryRun {
		for _, file := range files {
			add("listed", fetch.Result{File: file}, fetch.Address(gateways[0], file))
		}
		return c.output.print(cmd, result, "%s would be checked or fetched in %s", plain.Count(len(files), "file"), c.dir)
	}
	p := newProgress(cmd)
	err := fetch.Run(cmd.Context(), fetch.Options{
		Gateways: gateways, Dir: c.dir, Files: files, NodeFiles: params.NodeFiles(c.sizes...),
		Connections: int(c.connections), Replace: c.replace,
		Step: p.step, Progress: p.bar, Note: func(format string, args ...any) { p.notef("%s", plain.Sprintf(format, args...)) },
	}, func(r fetch.Result) {
		p.step("")
		state := "present"
		if r.From != nil {
			state = "fetched"
		}
		add(state, r, fmt.Sprintf("%9s", bytesize.Format(r.Bytes)))
	})
	if p.stop(); err != nil {
		return withFetchRemedy(err)
	}
	return c.output.print(cmd, result, "%s with the published digest in %s", plain.Count(len(files), "file"), c.dir)
}

func withFetchRemedy(err error) error {
	switch {
	case errors.Is(err, fetch.ErrInTheWay):
		return fmt.Errorf("%w; --replace fetches it again, and --params names another folder", err)
	case errors.Is(err, fetch.ErrGateway):
		return fmt.Errorf("%w; run this again to resume, or name another with --gateway", err)
	case errors.Is(err, fetch.ErrRefused):
		return fmt.Errorf("%w; --gateway names another", err)
	case errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("%w; free some space and run this again to resume, or name another folder with --params", err)
	case errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS):
		return fmt.Errorf("%w; run this as a user who may write there, or name another folder with --params", err)
	}
	return err
}
