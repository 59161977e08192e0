package daemon

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/kilnzk/kiln/daemon/internal/child"
	"github.com/kilnzk/kiln/daemon/internal/link"
	"github.com/kilnzk/kiln/daemon/internal/listen"
	"github.com/kilnzk/kiln/daemon/internal/supervisor"
)

// A host is what surrounds a service: where its provers and sockets come from, and who watches it.
type host struct {
	// program returns what is installed now. Its provers log to log, and print all else to other.
	program  func(log, other io.Writer) (supervisor.Program, error)
	restarts bool // see supervisor.Options
	limits   supervisor.Limits
	sockets  func(link.Fixed, *slog.Logger) listen.Opener
	reloads  <-chan os.Signal
	// notify takes a state of sd_notify(3). alive is called at each beat.
	notify func(state string) error
	alive  func()
}

// inProcess is the host of a daemon that is a guest in its process.
func inProcess(open child.OpenFunc) host {
	return host{
		program: func(log, _ io.Writer) (supervisor.Program, error) {
			return supervisor.InProcess(func(conn net.Conn) error { return child.Serve(conn, log, open) }), nil
		},
		limits:  supervisor.UsualLimits(),
		sockets: func(link.Fixed, *slog.Logger) listen.Opener { return listen.Open },
		notify:  func(string) error { return nil },
		alive:   func() {},
	}
}

// ownProcess is the host of a daemon that has the process to itself, and runs its own program
// with args as the prover.
func ownProcess(args []string, reloads <-chan os.Signal) (host, error) {
	path, err := installedPath()
	if err != nil {
		return host{}, fmt.Errorf("cannot find this program's file, to start the prover from: %w", err)
	}
	notify := func(state string) error {
		_, err := systemd.SdNotify(false, state)
		return err
	}
	h := host{restarts: true, limits: supervisor.UsualLimits(), reloads: reloads, notify: notify, alive: func() {}}
	h.program = func(log, other io.Writer) (supervisor.Program, error) {
		file, err := os.Open(path)
		return &supervisor.Executable{File: file, Args: append([]string{path}, args...), Log: log, Other: other}, err
	}
	inherited := listen.Inherit()
	h.sockets = func(c link.Fixed, log *slog.Logger) listen.Opener {
		inherited.CloseUnused(log, c.Listen, c.StatusListen)
		return inherited.Open
	}
	if limit, _ := systemd.SdWatchdogEnabled(false); limit > 0 {
		h.alive = func() { _ = notify(systemd.SdNotifyWatchdog) } // systemd's answer to a failure is a restart
	}
	return h, nil
}

// installedPath returns the name by which this program was started. That may be a link, which an
// upgrade points at another file.
func installedPath() (string, error) {
	running, err := os.Executable()
	if err != nil {
		return "", err
	}
	named, _ := exec.LookPath(os.Args[0])
	a, errA := os.Stat(named)
	b, errB := os.Stat(running)
	if errA != nil || errB != nil || !os.SameFile(a, b) {
		return running, nil
	}
	return filepath.Abs(named)
}

func (s *service) notify(state string) {
	if err := s.host.notify(state); err != nil {
		s.log.Error("cannot tell systemd the daemon's state", "state", state, "error", err)
	}
}
