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
	"github.com/kilnzk/kiln/internal/sys/relay"
)

// maxUnreadReplies is in bytes, far above what a parent that reads leaves waiting.
const maxUnreadReplies = 64 << 20

// A Server answers the requests of one kind of task.
type Server struct {
	Kind Kind
	// Prover returns the prover, and may wait for it to start.
	Prover func() (filecoin.API, error)
	// ReadTimeout is that of [filecoin.SectorReader].
	ReadTimeout time.Duration
	// MaxLine is the bytes of the longest request, and a longer one is refused. MaxHeld, which
	// is no less, is those of all that are unanswered. The next request waits for room.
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
	in      io.Reader
	held    *semaphore.Weighted
	proving sync.WaitGroup
	replies *relay.Queue[[]byte] // so that a parent that does not read holds up nothing
	end     context.CancelCauseFunc
}

var errInputEnded = errors.New("cancelled, since the processor's input has ended: keep it open until the last reply")

// Serve greets the parent at once and answers its requests, which overlap. The end of in means
// that the parent is gone: Serve then cancels the unfinished ones, says so in their replies, and
// returns nil. It also returns, with the cause, when ctx ends or a stream fails. It waits only
// briefly for a stream or a prover that is stuck.
func (s *Server) Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	if _, err := fmt.Fprintf(out, "%s processor ready\n", s.Kind.Name); err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	session := &session{Server: s, in: in, held: semaphore.NewWeighted(s.MaxHeld), end: end}
	session.replies = relay.NewQueue(maxUnreadReplies, func(line []byte) {
		if _, err := out.Write(line); err != nil {
			end(fmt.Errorf("writing a reply: %w", err))
		}
	})
	answered := make(chan struct{})
	go func() {
		if err := session.read(ctx); errors.Is(err, io.EOF) {
			end(errInputEnded)
		} else {
			end(err)
		}
		session.proving.Wait()
		close(answered)
	}()
	<-ctx.Done()
	if cause := context.Cause(ctx); !errors.Is(cause, errInputEnded) {
		return cause
	}
	select {
	case <-answered:
	case <-time.After(relay.Patience):
	}
	session.replies.Settle()
	return nil
}

// read starts each request. It never waits for one, or it would miss the end of the input.
func (s *session) read(ctx context.Context) error {
	in := bufio.NewReaderSize(s.in, readSize)
	for ctx.Err() == nil {
		var size int64
		line, whole, err := readLine(in, s.MaxLine, func(more int64) error {
			size += more
			return s.reserve(ctx, more)
		})
		if err != nil {
			return err
		}
		id, err := requestID(line)
		if !whole {
			err = fmt.Errorf("the request is longer than %s, which is all that this process's memory or any real task allows: check it, and the limits on the process",
				bytesize.Format(s.MaxLine))
		}
		if err == nil {
			s.proving.Go(func() {
				output, err := s.prove(ctx, id, line)
				s.held.Release(size)
				s.answer(id, output, err)
			})
			continue
		}
		if s.held.Release(size); !errors.Is(err, errBlank) {
			s.answer(id, nil, fmt.Errorf("%w: %w", engine.ErrBadInput, err))
		}
		if !whole {
			if err := skipLine(in); err != nil {
				return err
			}
		}
	}
	return nil
}

// reserve waits for room for more of a request. damocles would take a refusal for a failed sector.
func (s *session) reserve(ctx context.Context, size int64) error {
	for !s.held.TryAcquire(size) {
		if hungUp(s.in) {
			return io.EOF
		}
		briefly, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		err := s.held.Acquire(briefly, size)
		if cancel(); err == nil || ctx.Err() != nil {
			return err
		}
	}
	return nil
}

func (s *session) prove(ctx context.Context, id uint64, line []byte) (any, error) {
	start, log := time.Now(), s.Log.With("id", id)
	prover, err := s.Prover()
	if err != nil {
		return nil, err
	}
	output, err := s.Kind.prove(ctx, job{filecoin.SectorReader{Prover: prover, Timeout: s.ReadTimeout}, line, log})
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err == nil {
		log.Info("request answered", "took", time.Since(start).Round(time.Millisecond))
	}
	return output, err
}

func (s *session) answer(id uint64, output any, err error) {
	r := reply{ID: id, Output: output}
	if err != nil {
		r = reply{ID: id, ErrMsg: new(err.Error())}
		s.Log.Error("request failed", "id", id, "error", err)
	}
	line, err := json.Marshal(r)
	if err == nil && !s.replies.Put(append(line, '\n'), len(line)) {
		err = errors.New("the parent does not read the replies")
	}
	if err != nil {
		s.end(err)
	}
}
