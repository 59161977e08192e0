// Package fetch downloads Filecoin's published files into a key folder. A file gets its name
// only once its digest has been checked, and an unfinished one is resumed.
package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// Options say what to fetch. All but Replace are required.
type Options struct {
	Gateway     *url.URL
	Dir         string
	Files       []params.File
	Connections int
	// Replace allows a file that lacks its published digest to be replaced.
	Replace bool

	// Step names the work at hand, Progress says how far it has come, and Note tells of a delay.
	// The last two are called concurrently.
	Step     func(name string)
	Progress func(done, total int64)
	Note     func(format string, args ...any)
}

// A Result describes a file that now has its published digest.
type Result struct {
	params.File
	Path  string
	Bytes int64
	// Fetched is false if the file was there already. Resumed is the bytes that an earlier
	// fetch had left.
	Fetched bool
	Resumed int64
}

// Errors to which the caller may add a remedy.
var (
	ErrInTheWay = errors.New("is there, but is not the published file")
	ErrGateway  = errors.New("the gateway failed")
)

// ParseGateway reads a gateway's URL.
func ParseGateway(text string) (*url.URL, error) {
	gateway, err := url.Parse(text)
	if err != nil || gateway.Scheme != "http" && gateway.Scheme != "https" || gateway.Host == "" {
		return nil, errors.New("not an http or https URL, such as " + params.LotusGateway)
	}
	return gateway, nil
}

// URL returns the address of a file at a gateway.
func URL(gateway *url.URL, file params.File) *url.URL { return gateway.JoinPath(file.CID) }

// limits are what tests shrink or replace.
type limits struct {
	// pieceBytes is the size of one range, and so the most that a kill costs a connection.
	pieceBytes int64
	// A request is given up after so many attempts in a row without a new byte. The pause between
	// them doubles, and one that the server asks for is cut to mostPause.
	attempts              int
	firstPause, mostPause time.Duration
	// stall is how long a connection may be silent.
	stall     time.Duration
	freeBytes func(dir string) (free int64, known bool)
}

var defaultLimits = limits{
	pieceBytes: 64 << 20, attempts: 8, firstPause: time.Second, mostPause: 5 * time.Minute, stall: time.Minute, freeBytes: freeBytes,
}

type fetcher struct {
	Options
	limits
	*server
}

// Run fetches the files that the folder lacks, in order, and calls done for each file as soon as
// it is known to be good. It holds the lock that a node holds while it fetches.
func Run(ctx context.Context, options Options, done func(Result)) error {
	return run(ctx, options, defaultLimits, done)
}

func run(ctx context.Context, options Options, l limits, done func(Result)) error {
	f := &fetcher{options, l, newServer(l, options.Note)}
	defer f.client.CloseIdleConnections()
	if err := os.MkdirAll(f.Dir, 0o777); err != nil {
		return cmp.Or(params.CheckLink(f.Dir), err)
	}
	// A folder that is read-only, but lacks nothing, needs no lock.
	unlock, lockErr := f.lock(ctx)
	if lockErr == nil {
		defer unlock()
	}
	wanted, err := f.findWanted(ctx, done)
	if err != nil || len(wanted) == 0 {
		return err
	}
	if err := cmp.Or(lockErr, ctx.Err()); err != nil {
		return err
	}
	if err := f.measure(ctx, wanted); err != nil {
		return err
	}
	for _, d := range wanted {
		resumed, err := f.fetch(ctx, d)
		if err != nil {
			return fmt.Errorf("%s: %w", d.Name, err)
		}
		done(Result{File: d.File, Path: filepath.Join(f.Dir, d.Name), Bytes: d.size, Fetched: true, Resumed: resumed})
	}
	return nil
}

// A download is a file that is to be fetched.
type download struct {
	params.File
	url *url.URL
	// path is where it goes, with symbolic links followed.
	path string
	offer
}

func (f *fetcher) findWanted(ctx context.Context, done func(Result)) (wanted []*download, err error) {
	for _, file := range f.Files {
		path := filepath.Join(f.Dir, file.Name)
		if err := params.CheckLink(path); err != nil {
			return nil, fmt.Errorf("%w; mount its disk, or remove the link", err)
		}
		f.Step("Checking " + short(file))
		switch err := file.Check(ctx, path, f.Progress); {
		case err == nil:
			info, err := os.Stat(path)
			if err != nil {
				return nil, err
			}
			if target, err := filepath.EvalSymlinks(path); err == nil {
				removePartial(target) // a node may have finished what kiln began
			}
			done(Result{File: file, Path: path, Bytes: info.Size()})
			continue
		case errors.Is(err, params.ErrDamaged) && f.Replace:
			if path, err = filepath.EvalSymlinks(path); err != nil {
				return nil, err
			}
		case errors.Is(err, params.ErrDamaged):
			return nil, fmt.Errorf("%s %w: it is unfinished, damaged, or from another setup", path, ErrInTheWay)
		case !errors.Is(err, fs.ErrNotExist):
			return nil, err
		}
		wanted = append(wanted, &download{File: file, url: URL(f.Gateway, file), path: path})
	}
	return wanted, nil
}

// measure asks the gateway for every size, so that a disk that is too small is found at once.
func (f *fetcher) measure(ctx context.Context, wanted []*download) (err error) {
	f.Step("Asking " + f.Gateway.Host + " for the sizes")
	needs := map[string]int64{}
	for _, d := range wanted {
		if d.offer, err = f.probe(ctx, d.url); err != nil {
			return fmt.Errorf("%s: %w", d.Name, err)
		}
		needs[filepath.Dir(d.path)] += max(0, d.size) - loadLedger(d, f.pieceBytes).bytes()
	}
	for dir, need := range needs {
		if free, known := f.freeBytes(dir); known && free < need {
			return fmt.Errorf("%w: the files need %s more in %s, and %s is free", unix.ENOSPC, bytesize.Format(need), dir, bytesize.Format(free))
		}
	}
	return nil
}

func freeBytes(dir string) (free int64, known bool) {
	var stat unix.Statfs_t
	// A file system that does not know its size reports no blocks at all.
	if unix.Statfs(dir, &stat) != nil || stat.Blocks == 0 {
		return 0, false
	}
	return int64(stat.Bavail * uint64(stat.Bsize)), true
}

// fetch downloads and installs a file. If one that was resumed has the wrong digest, the old
// bytes may be to blame, so it starts over.
func (f *fetcher) fetch(ctx context.Context, d *download) (resumed int64, err error) {
	f.Step("Fetching " + short(d.File))
	if resumed, err = f.download(ctx, d); err != nil {
		return 0, err
	}
	f.Step("Checking " + short(d.File))
	err = d.Install(ctx, partialPath(d.path), d.path, f.Progress)
	damaged := errors.Is(err, params.ErrDamaged)
	if err == nil || damaged {
		removePartial(d.path)
	}
	switch {
	case damaged && resumed > 0:
		f.Note("%s has the wrong digest; fetching it again from the start", short(d.File))
		return f.fetch(ctx, d)
	case damaged:
		return 0, fmt.Errorf("%w: %s sent %s that lack the published digest %s, and they were discarded",
			ErrGateway, d.url.Redacted(), bytesize.Format(d.size), d.Digest)
	}
	return resumed, err
}

// short returns a name that fits a line of progress.
func short(file params.File) string {
	if len(file.Name) <= 40 {
		return file.Name
	}
	return file.Name[:12] + "…" + file.Name[len(file.Name)-13:]
}
