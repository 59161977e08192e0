package main

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kilnzk/kiln/internal/sys/relay"
)

func TestProgressOnATerminalErasesItsLineBeforeOthers(t *testing.T) {
	var screen strings.Builder
	p := &progress{out: relay.NewWriter(&screen), terminal: true}
	p.step("Loading")
	p.bytes(1024, 2048)
	p.show()
	p.notef("a note")
	p.step("")
	p.show()
	require.Regexp(t, `^\x1b\[\?7lLoading: 50% of 2 KiB \(\d+ s\)\x1b\[\?7h`+"\r\x1b\\[Ka note\n$", screen.String())
}

func TestProgressInALogAddsALineOnlyNowAndThen(t *testing.T) {
	var log strings.Builder
	p := &progress{out: relay.NewWriter(&log)}
	p.step("Proving")
	p.show()
	p.out.Settle()
	require.Empty(t, log.String())
	p.shown = p.shown.Add(-time.Minute)
	p.show()
	p.show()
	p.out.Settle()
	require.Regexp(t, `^Proving \(\d+ s\)\n$`, log.String())
}

func TestTheBarsRateLeavesOutWhatWasResumed(t *testing.T) {
	p := &progress{out: relay.NewWriter(io.Discard)}
	p.step("Fetching")
	p.bar(10<<30, 40<<30)
	p.since = p.since.Add(-10 * time.Hour)
	p.bar(20<<30, 40<<30)
	require.Regexp(t, `^ \[#{10} {10}\] 50% of 40 GiB, 291\.\d KiB/s, 20h0m\d+s left$`, p.detail)
}
