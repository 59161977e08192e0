// Package fetch downloads Filecoin's published files into a key folder. A file gets its name
// only once its digest has been checked, and an unfinished one is resumed.
package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/kilnzk/kiln/internal/fil/params"
	"github.com/kilnzk/kiln/internal/sys/atomicfile"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// Options say what to fetch. All but Replace and NodeFiles are required.
type Options struct {
	// Gateways are tried in order.
	Gateways    []*url.URL
	Dir         string
	Files       []params.File
	Connections int
	// Replace has every file hashed afresh, and one that lacks its published digest replaced.
	Replace bool
	// NodeFiles are all that a node wants in the folder, whether or not they are among Files.
	NodeFiles []params.File

	// Step names the work at hand, Progress says how far it has come, and Note tells of a delay.
	// The last two are called concurrently.
	Step     func(name string)
	Progress func(done, total int64)
	Note     func(format string, args ...any)
}

// A Result describes a file that now has its published digest.
type Result struct {
	params.File
	Bytes int64
	// From is the gateway that sent it, or nil if it was there already. Resumed is the bytes
	// that an earlier fetch had left.
	From    *url.URL
	Resumed int64
}

// Errors to which the caller may add a remedy. ErrGateway is trouble that may pass, and ErrRefused
// trouble that will not.
var (
	ErrInTheWay = errors.New("is there, but is not the published file")
	ErrGateway  = errors.New("the gateway failed")
	ErrRefused  = errors.New("the gateway cannot be used")

	errAbsent = fmt.Errorf("%w for this file", ErrRefused)
)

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
	proxy     func(*http.Request) (*url.URL, error)
}

var defaultLimits = limits{
	pieceBytes: 64 << 20, attempts: 8, firstPause: time.Second, mostPause: 5 * time.Minute, stall: time.Minute,
	freeBytes: atomicfile.FreeBytes, proxy: http.ProxyFromEnvironment,
}

type fetcher struct {
	Options
	limits
	client *http.Client
	done   func(Result)
}

// Run fetches the files that the folder lacks, in order, and calls done for each file as soon as
// it is known to be good. If the folder lacks none, it takes no lock and asks no gateway.
func Run(ctx context.Context, options Options, done func(Result)) error {
	return run(ctx, options, defaultLimits, done)
}

func run(ctx context.Context, options Options, l limits, done func(Result)) error {
	f := &fetcher{options, l, newClient(l), done}
	defer f.client.CloseIdleConnections()
	if err := makeFolder(f.Dir); err != nil {
		return cmp.Or(params.CheckLink(f.Dir), err)
	}
	wanted, err := f.findWanted(ctx)
	if err != nil || len(wanted) == 0 {
		return err
	}
	unlock, err := f.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if wanted, err = f.stillWanted(ctx, wanted); err != nil {
		return err
	}
	if err := f.checkSpace(wanted); err != nil {
		return err
	}
	return f.fetchAll(ctx, wanted)
}

// A download is a file that is to be fetched.
type download struct {
	params.File
	// path is where it goes, with symbolic links followed. damaged is the file that is there, if any.
	path    string
	damaged fs.FileInfo
}

// findWanted returns the files that are missing or to be replaced. A node writes its files in
// place, and may begin one at any time, so none is judged while a node is fetching.
func (f *fetcher) findWanted(ctx context.Context) (wanted []download, _ error) {
	for files := f.Files; len(files) > 0; {
		if err := f.await(ctx, func() (bool, error) { return !f.anotherHoldsTheLock(), nil }); err != nil {
			return nil, err
		}
		d, err := f.check(ctx, files[0])
		if errors.Is(err, ErrInTheWay) && f.anotherHoldsTheLock() {
			continue
		} else if err != nil {
			return nil, err
		}
		wanted, files = append(wanted, d...), files[1:]
	}
	return wanted, nil
}

// check returns the download that a file needs, or none.
func (f *fetcher) check(ctx context.Context, file params.File) ([]download, error) {
	path := filepath.Join(f.Dir, file.Name)
	if err := params.CheckLink(path); err != nil {
		return nil, fmt.Errorf("%w; mount its disk, or remove the link", err)
	}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return []download{{File: file, path: path}}, nil
	}
	target, linkErr := filepath.EvalSymlinks(path)
	depth := params.Remembered
	if f.Replace {
		depth = params.Afresh
	}
	f.Step("Checking " + short(file))
	switch err := cmp.Or(err, linkErr, file.Check(ctx, path, depth, f.Progress)); {
	case err == nil:
		removePartial(target) // a node may have finished what kiln began
		f.done(Result{File: file, Bytes: info.Size()})
		return nil, nil
	case !errors.Is(err, params.ErrDamaged):
		return nil, err
	case f.Replace:
		return []download{{file, target, info}}, nil
	}
	return nil, fmt.Errorf("%s %w: it is unfinished, damaged, or from another setup", path, ErrInTheWay)
}

// stillWanted checks again the files that another program has written before the lock was taken.
func (f *fetcher) stillWanted(ctx context.Context, before []download) (wanted []download, _ error) {
	for _, d := range before {
		now, err := os.Stat(d.path)
		if err != nil && d.damaged == nil || os.SameFile(now, d.damaged) && now.ModTime().Equal(d.damaged.ModTime()) {
			wanted = append(wanted, d)
			continue
		}
		again, err := f.check(ctx, d.File)
		if err != nil {
			return nil, err
		}
		wanted = append(wanted, again...)
	}
	return wanted, nil
}

// fetchAll goes on after a file that no gateway has, and returns the first such error.
func (f *fetcher) fetchAll(ctx context.Context, wanted []download) (absent error) {
	for _, d := range wanted {
		failures := f.fetchFromAny(ctx, d)
		if failures == nil {
			continue
		}
		err := fmt.Errorf("%s: %w", d.Name, errors.Join(failures...))
		if slices.ContainsFunc(failures, func(err error) bool { return !errors.Is(err, errAbsent) }) {
			return err
		}
		absent = cmp.Or(absent, err)
	}
	return absent
}

// fetchFromAny tries the gateways in order, and returns nil or why each failed. One that sends a
// file is asked first for the next.
func (f *fetcher) fetchFromAny(ctx context.Context, d download) (failures []error) {
	for i, gateway := range f.Gateways {
		last := i == len(f.Gateways)-1
		result, err := f.fetch(ctx, d, source{f, gateway, d.File}, last)
		if err == nil {
			f.Gateways = slices.Concat(f.Gateways[i:], f.Gateways[:i])
			f.done(result)
			return nil
		}
		if !errors.Is(err, ErrGateway) && !errors.Is(err, ErrRefused) {
			return []error{err}
		}
		if failures = append(failures, err); !last {
			f.Note("%v; going on with %s", err, f.Gateways[i+1].Host)
		}
	}
	return failures
}

// fetch downloads and installs a file. If one that was resumed has the wrong digest, the old
// bytes may be to blame, so it starts over.
func (f *fetcher) fetch(ctx context.Context, d download, from source, last bool) (Result, error) {
	f.Step("Fetching " + short(d.File))
	size, resumed, err := f.download(ctx, d, from, last)
	if err != nil {
		return Result{}, err
	}
	f.Step("Checking " + short(d.File))
	err = d.Install(ctx, atomicfile.PartialPath(d.path), d.path, f.Progress)
	damaged := errors.Is(err, params.ErrDamaged)
	if err == nil || damaged {
		removePartial(d.path)
	}
	switch {
	case damaged && resumed > 0:
		f.Note("%s has the wrong digest; fetching it again from the start", short(d.File))
		return f.fetch(ctx, d, from, last)
	case damaged:
		err = fmt.Errorf("%w: %v sent %s that lack the published digest %s, and they were discarded", ErrGateway, from, bytesize.Format(size), d.Digest)
	}
	return Result{d.File, size, from.gateway, resumed}, err
}

// short returns a name that fits a line of progress.
func short(file params.File) string {
	if len(file.Name) <= 40 {
		return file.Name
	}
	return file.Name[:12] + "…" + file.Name[len(file.Name)-13:]
}
