package daemon

import (
	"crypto/tls"
	"os"

	"github.com/kilnzk/kiln/daemon/internal/fallback"
	"github.com/kilnzk/kiln/daemon/internal/intake"
	"github.com/kilnzk/kiln/daemon/internal/link"
	"github.com/kilnzk/kiln/internal/cuzk/config"
	"github.com/kilnzk/kiln/internal/cuzk/endpoint"
)

// A source gives the provers their configuration. A restart takes the text that its release
// began with, so only a reload sees an edit.
type source struct {
	first link.Setup
	// once marks a pipe, which cannot be read again.
	once bool
}

func newSource(opts Options) (source, error) {
	info, err := os.Stat(opts.ConfigFile)
	from := source{first: link.Setup{File: opts.ConfigFile, Overrides: opts.Settings}, once: err == nil && !info.Mode().IsRegular()}
	from.first.Text, err = config.Read(opts.ConfigFile)
	return from, err
}

// again reads the file as it is now.
func (from source) again() (setup link.Setup, err error) {
	if setup = from.first; !from.once {
		setup.Text, err = config.Read(setup.File)
	}
	return setup, err
}

// settings are the front's, with what they name. A reload replaces them whole.
type settings struct {
	link.Settings
	secure   *tls.Config      // nil without TLS
	fallback *fallback.Daemon // set by adopt; may be nil
}

func newSettings(c link.Settings) (next *settings, err error) {
	if next = (&settings{Settings: c}); c.TLS {
		next.secure, err = endpoint.MutualTLS(c.Cert, c.Key, c.ClientCA)
	}
	return next, err
}

func (s *service) settings() *settings { return s.current.Load() }

// adopt puts settings in force. It is never called twice at once.
func (s *service) adopt(next *settings, warnings []string) {
	s.level.Set(next.LogLevel)
	for _, warning := range warnings {
		s.log.Warn(warning)
	}
	s.gate.SetLimits(intake.Limits{Message: next.MaxMessage, Bytes: next.MaxBytes, Jobs: next.MaxJobs, Waiting: next.MaxWaiting})
	s.jobs.KeepFor(next.KeepResults)
	before := s.settings()
	switch {
	case next.Fallback.IsZero():
	case before != nil && before.Fallback == next.Fallback && !next.TLS: // a certificate may be new
		next.fallback = before.fallback
	default:
		next.fallback = s.dialFallback(next)
	}
	if s.current.Store(next); before != nil && before.fallback != nil && before.fallback != next.fallback {
		before.fallback.Close()
	}
}

// dialFallback shows this daemon's certificate, if it has one, to a fallback over TCP.
func (s *service) dialFallback(c *settings) *fallback.Daemon {
	secure := c.secure
	if c.Fallback.IsUnix() {
		secure = nil
	}
	peer, err := fallback.Dial(c.Fallback, secure, s.log)
	if err != nil {
		s.log.Error("daemon.fallback cannot be used", "error", err)
	}
	return peer
}

// close ends what the service has opened by itself, and lets the log catch up.
func (s *service) close() {
	if c := s.settings(); c != nil && c.fallback != nil {
		c.fallback.Close()
	}
	s.out.Settle()
}
