package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// download fills a file's partial, and returns its size and the bytes that it held already. Those
// stay, whatever the gateway answers. last says that no other gateway is left to try.
func (f *fetcher) download(ctx context.Context, d download, from source, last bool) (size, resumed int64, err error) {
	stored := loadLedger(d, f.pieceBytes)
	offered, err := from.probe(ctx, last)
	if err == nil && !offered.ranges && d.MostBytes > f.pieceBytes {
		offered, err = from.probe(ctx, last) // a cache may ignore Range now and then
	}
	if err != nil {
		return 0, 0, err
	}
	if offered.size < 0 && d.MayHave(stored.Size) {
		offered.size = stored.Size
	} else if offered.size < 0 {
		offered.size = d.MostBytes // until the stream ends
	}
	before := stored.resized(offered.size)
	p, err := openPartial(d, before)
	if err != nil {
		return 0, 0, err
	}
	defer p.close()
	if offered.ranges {
		err = f.downloadRanges(ctx, from, p)
	} else {
		err = f.downloadWhole(ctx, from, p)
	}
	return p.ledger.Size, before.bytes(), err
}

func (f *fetcher) downloadRanges(ctx context.Context, from source, p *partial) error {
	before := p.ledger
	var have atomic.Int64
	have.Store(before.bytes())
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(f.Connections)
	for _, piece := range before.lacking() {
		group.Go(func() error {
			start, end := before.span(piece)
			w := &diskWriter{file: p, offset: start, arrived: func(n int64) { f.Progress(have.Add(n), before.Size) }}
			if err := downloadRange(ctx, from, w, end, before.Size); err != nil {
				return err
			}
			return p.record(piece)
		})
	}
	return group.Wait()
}

// downloadRange goes on from wherever a connection broke off, or a server cut a range short.
func downloadRange(ctx context.Context, from source, w *diskWriter, end, size int64) error {
	start := w.offset
	return from.retry(ctx, from.attempts, func() (reached int64, err error) {
		err = from.get(ctx, w.offset, end, func(resp *http.Response) error {
			first, whole, ok := contentRange(resp)
			if !ok || first != w.offset || whole != size {
				return fmt.Errorf("asked for bytes %d to %d of %d, it answered %s with the range %q", w.offset, end-1, size, resp.Status, resp.Header.Get("Content-Range"))
			}
			_, err := io.CopyN(w, resp.Body, end-w.offset)
			return err
		})
		return w.offset - start, err
	})
}

// downloadWhole serves a gateway without ranges. Every attempt reads from the start, and writes
// only the pieces that are lacking. They count once the answer has ended where the file does.
func (f *fetcher) downloadWhole(ctx context.Context, from source, p *partial) error {
	if p.ledger.Size > f.pieceBytes {
		f.Note("%s does not support range requests, so this file uses one connection, and starts over if that breaks", from.gateway.Host)
	}
	w := &diskWriter{}
	w.arrived = func(int64) { f.Progress(w.offset, p.ledger.Size) }
	err := from.retry(ctx, f.attempts, func() (reached int64, err error) {
		w.offset = 0
		err = from.get(ctx, 0, 0, func(resp *http.Response) error {
			if err := from.checkSize(resp.ContentLength); err != nil {
				return err
			}
			if err := copyLacking(w, p, resp.Body); err != nil {
				return err
			}
			return from.checkSize(w.offset)
		})
		return w.offset, err
	})
	if err != nil {
		return err
	}
	p.ledger = p.ledger.resized(w.offset)
	if err := p.Truncate(w.offset); err != nil {
		return err
	}
	return p.record(p.ledger.lacking()...)
}

// copyLacking reads a stream to its end, which must come within the ledger's size.
func copyLacking(w *diskWriter, p *partial, body io.Reader) error {
	for piece := int64(0); w.offset < p.ledger.Size; piece++ {
		if w.file = p; slices.Contains(p.ledger.Pieces, piece) {
			w.file = discard{}
		}
		start, end := p.ledger.span(piece)
		if _, err := io.CopyN(w, body, end-start); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
	if n, _ := io.CopyN(io.Discard, body, 1); n > 0 {
		return errTooLong
	}
	return nil
}

type discard struct{}

func (discard) WriteAt(data []byte, _ int64) (int, error) { return len(data), nil }

// A diskWriter writes from an offset on. No retry helps with its errors.
type diskWriter struct {
	file    io.WriterAt
	offset  int64
	arrived func(bytes int64)
}

func (w *diskWriter) Write(data []byte) (int, error) {
	n, err := w.file.WriteAt(data, w.offset)
	w.offset += int64(n)
	w.arrived(int64(n))
	return n, final(err)
}
