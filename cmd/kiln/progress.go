package main

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/kilnzk/kiln/internal/sys/bytesize"
	"github.com/kilnzk/kiln/internal/sys/relay"
)

// A progress tells the user what a command is doing, on standard error. It is
// safe for concurrent use. While a step lasts it keeps one line up to date on a
// terminal, and otherwise adds a line every ten seconds. A reader that stalls
// does not hold up the command.
type progress struct {
	out      *relay.Writer
	terminal bool
	stopped  chan struct{}
	ticking  sync.WaitGroup

	mu           sync.Mutex
	name, detail string
	since, shown time.Time
	firstDone    int64
	onScreen     bool // the step's line awaits erasing
}

// newProgress returns a progress, which the caller must stop.
func newProgress(cmd *cobra.Command) *progress {
	p := &progress{out: relay.NewWriter(cmd.ErrOrStderr()), stopped: make(chan struct{})}
	p.terminal = isTerminal(cmd.ErrOrStderr()) && os.Getenv("TERM") != "dumb"
	p.ticking.Go(func() {
		for ticks := time.Tick(200 * time.Millisecond); ; {
			select {
			case <-ticks:
				p.show()
			case <-p.stopped:
				return
			}
		}
	})
	return p
}

func (p *progress) stop() {
	close(p.stopped)
	p.ticking.Wait()
	p.step("")
}

// step names the work at hand, or with "" ends it. Call that before printing a
// result, which may share the terminal.
func (p *progress) step(name string) {
	if name == "" {
		defer p.out.Settle()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	if name != p.name {
		p.name, p.detail, p.since, p.shown = name, "", time.Now(), time.Now()
	}
}

// detailf says how far the step has come.
func (p *progress) detailf(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.detail = ": " + fmt.Sprintf(format, args...)
}

// bytes is detailf for a step that goes through a key.
func (p *progress) bytes(done, total int64) {
	p.detailf("%d%% of %s", 100*done/max(total, 1), bytesize.Format(total))
}

// bar is bytes with a bar, and with the time left at the rate since the step's first call.
func (p *progress) bar(done, total int64) {
	const width = 20
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.detail == "" {
		p.firstDone = done
	}
	filled := int(width * done / max(total, done, 1))
	p.detail = fmt.Sprintf(" [%-*s] %d%% of %s", width, strings.Repeat("#", filled), 100*done/max(total, 1), bytesize.Format(total))
	if rate := float64(done-p.firstDone) / time.Since(p.since).Seconds(); rate > 0 {
		left := time.Duration(float64(total-done)/rate) * time.Second
		p.detail += fmt.Sprintf(", %s/s, %v left", bytesize.Format(int64(rate)), left)
	}
}

// Write passes whole lines on, clear of the step's, so a logger can use it.
func (p *progress) Write(lines []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	return p.out.Write(lines)
}

// notef prints a line that stays.
func (p *progress) notef(format string, args ...any) { fmt.Fprintf(p, format+"\n", args...) }

func (p *progress) show() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.name == "" || !p.terminal && time.Since(p.shown) < 10*time.Second {
		return
	}
	p.erase()
	line := fmt.Sprintf("%s%s (%.0f s)", p.name, p.detail, time.Since(p.since).Seconds())
	if p.terminal { // erase reaches one row only, so the terminal must not wrap it
		line = "\x1b[?7l" + line + "\x1b[?7h"
	}
	fmt.Fprint(p.out, line)
	if p.shown, p.onScreen = time.Now(), p.terminal; !p.terminal {
		fmt.Fprintln(p.out)
	}
}

func (p *progress) erase() {
	if p.onScreen {
		fmt.Fprint(p.out, "\r\x1b[K")
		p.onScreen = false
	}
}
