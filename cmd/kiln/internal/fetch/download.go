package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// download fills a file's partial, and returns the bytes that this held already.
func (f *fetcher) download(ctx context.Context, d *download) (resumed int64, err error) {
	p, err := openPartial(d, f.pieceBytes)
	if err != nil {
		return 0, err
	}
	defer p.Close()
	if !d.ranges {
		if err = f.downloadWhole(ctx, d, p); err != nil {
			removePartial(d.path) // nothing can resume it
		}
		return 0, err
	}
	before := p.ledger
	var have atomic.Int64
	have.Store(before.bytes())
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(f.Connections)
	for _, piece := range before.lacking() {
		group.Go(func() error {
			start, end := before.span(piece)
			if err := f.downloadRange(ctx, d, p, start, end, func(n int64) { f.Progress(have.Add(n), d.size) }); err != nil {
				return err
			}
			return p.record(piece)
		})
	}
	return before.bytes(), group.Wait()
}

// downloadRange goes on from wherever a connection broke off.
func (f *fetcher) downloadRange(ctx context.Context, d *download, p *partial, start, end int64, arrived func(int64)) error {
	w := &diskWriter{file: p, offset: start, arrived: arrived}
	return f.retry(ctx, d.url, func() (reached int64, err error) {
		err = f.get(ctx, d.url, w.offset, end, func(resp *http.Response) error {
			// A cache may ignore Range now and then, or a server cut a range short.
			first, size, ok := contentRange(resp)
			if !ok || first != w.offset || size != d.size {
				return fmt.Errorf("asked for bytes %d to %d of %d, it answered %s with the range %q", w.offset, end-1, d.size, resp.Status, resp.Header.Get("Content-Range"))
			}
			_, err := io.CopyN(w, resp.Body, end-w.offset)
			return err
		})
		return w.offset - start, err
	})
}

// downloadWhole serves a gateway without ranges, for which every attempt starts over. It sets
// the size, which such a gateway need not have told.
func (f *fetcher) downloadWhole(ctx context.Context, d *download, p *partial) error {
	if d.size > f.pieceBytes {
		f.Note("%s sends no ranges, so this file comes over one connection, and starts over if that breaks", d.url.Host)
	}
	w := &diskWriter{file: p}
	w.arrived = func(int64) { f.Progress(w.offset, max(w.offset, d.size)) }
	err := f.retry(ctx, d.url, func() (reached int64, err error) {
		w.offset = 0
		err = f.get(ctx, d.url, 0, 0, func(resp *http.Response) error {
			if _, err := io.Copy(w, io.LimitReader(resp.Body, mostBytes)); err != nil || w.offset >= d.size {
				return err
			}
			return io.ErrUnexpectedEOF
		})
		return w.offset, err
	})
	if err != nil {
		return err
	}
	d.size = w.offset
	return errors.Join(p.Truncate(d.size), p.Sync())
}

// A diskWriter writes from an offset on. No retry helps with its errors.
type diskWriter struct {
	file    io.WriterAt
	offset  int64
	arrived func(bytes int64)
}

func (w *diskWriter) Write(data []byte) (int, error) {
	n, err := w.file.WriteAt(data, w.offset)
	w.offset += int64(n)
	if w.arrived(int64(n)); err != nil {
		return n, finalError{err}
	}
	return n, nil
}
