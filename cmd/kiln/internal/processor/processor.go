// Package processor speaks the protocol of damocles' external processors: a greeting, then
// one JSON document a line each way, over standard input and output.
package processor

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kilnzk/kiln/engine"
	"github.com/kilnzk/kiln/filecoin"
	"github.com/kilnzk/kiln/internal/sys/bytesize"
)

// A Server answers the requests of one kind of task.
type Server struct {
	Kind Kind
	// Prover returns the prover, and may wait for it to start.
	Prover func() (filecoin.API, error)
	// MaxLine is the bytes of the longest request, and MaxHeld those of all that are
	// unanswered. A request past either is refused.
	MaxLine, MaxHeld int64
	Log              *slog.Logger
}

// A reply has ErrMsg or Output, and null for the other.
type reply struct {
	ID     uint64  `json:"id"`
	ErrMsg *string `json:"err_msg"`
	Output any     `json:"output"`
}

// A session is one call of Serve.
type session struct {
	*Server
	held *semaphore.Weighted
	end  context.CancelCauseFunc

	mu  sync.Mutex
	out *json.Encoder
}

// Serve greets the parent at once and answers its requests, which overlap. The end of in means
// that the parent is gone: Serve then cancels the unfinished ones and returns nil. It also
// returns, with the cause, when ctx ends or a stream fails. It waits for neither stream.
func (s *Server) Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	if _, err := fmt.Fprintf(out, "%s processor ready\n", s.Kind.Name); err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	session := &session{Server: s, held: semaphore.NewWeighted(s.MaxHeld), end: end, out: json.NewEncoder(out)}
	go func() { end(session.read(ctx, bufio.NewReaderSize(in, readSize))) }()
	<-ctx.Done()
	if cause := context.Cause(ctx); cause != io.EOF { //nolint:errorlint // only read's own, not a prover's that wraps it
		return cause
	}
	return nil
}

// read starts each request. It never waits for one, or it would miss the end of the input.
func (s *session) read(ctx context.Context, in *bufio.Reader) error {
	for ctx.Err() == nil {
		line, whole, err := readLine(in, s.MaxLine)
		if err != nil {
			return err
		}
		id, idErr := requestID(line)
		size := int64(len(line))
		switch {
		case !whole:
			s.answer(id, nil, fmt.Errorf("%w: the request is longer than the limit of %s", engine.ErrBadInput, bytesize.Format(s.MaxLine)))
			if err := skipLine(in); err != nil {
				return err
			}
		case errors.Is(idErr, errBlank):
		case idErr != nil:
			s.answer(id, nil, fmt.Errorf("%w: %w", engine.ErrBadInput, idErr))
		case !s.held.TryAcquire(size):
			s.answer(id, nil, fmt.Errorf("%w: the unanswered requests would hold over %s: lower `concurrent` in damocles-worker's config",
				engine.ErrOverloaded, bytesize.Format(s.MaxHeld)))
		default:
			go func() {
				output, err := s.prove(ctx, id, line)
				s.held.Release(size)
				if ctx.Err() == nil {
					s.answer(id, output, err)
				}
			}()
		}
	}
	return nil
}

func (s *session) prove(ctx context.Context, id uint64, line []byte) (any, error) {
	start := time.Now()
	prover, err := s.Prover()
	if err != nil {
		return nil, err
	}
	output, err := s.Kind.prove(ctx, prover, line)
	if err == nil {
		s.Log.Info("proof verified", "id", id, "took", time.Since(start).Round(time.Millisecond))
	}
	return output, err
}

func (s *session) answer(id uint64, output any, err error) {
	r := reply{ID: id, Output: output}
	if err != nil {
		r = reply{ID: id, ErrMsg: new(err.Error())}
		s.Log.Error("request failed", "id", id, "error", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.out.Encode(r); err != nil {
		s.end(fmt.Errorf("writing a reply: %w", err))
	}
}
