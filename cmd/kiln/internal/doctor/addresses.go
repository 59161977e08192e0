package doctor

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kilnzk/kiln/internal/cuzk/endpoint"
)

var errClosedSocket = errors.New("a socket that this user may not open")

// checkAddresses finds out whether the daemon could listen, and who could reach it.
func (e *examination) checkAddresses(ctx context.Context) {
	e.topic = "Addresses"
	c := e.config
	if c.TLS.Enabled() {
		if _, err := endpoint.MutualTLS(c.TLS.Cert, c.TLS.Key, c.TLS.ClientCA); err != nil {
			e.note(Problem, "Correct tls.cert, tls.key and tls.client_ca.", "%v", err)
		}
	}
	for _, a := range []struct {
		endpoint.Address
		key, exposes, guards string
		guarded              bool
	}{
		{c.Listen, "daemon.listen", "use the cards and cancel jobs", "daemon.allow or [tls]", len(c.Allow) > 0 || c.TLS.Enabled()},
		{c.StatusListen, "daemon.status_listen", "read job and request ids", "daemon.allow", len(c.Allow) > 0},
	} {
		if a.IsZero() {
			continue
		}
		var port net.Listener
		var err error
		if a.IsUnix() {
			err = checkSocket(a.Target)
		} else if port, err = net.Listen(a.Network, a.Target); err == nil {
			defer port.Close() // held meanwhile, in case both addresses are the same
		}
		switch inUse := errors.Is(err, syscall.EADDRINUSE); {
		case errors.Is(err, errClosedSocket):
			e.besideDaemon = true
			e.note(Warning, "Run this as the daemon's user to be sure.", "%v is %v, probably a running kiln daemon's", a.Address, err)
		case inUse && a.key == "daemon.listen" && e.reportHolder(ctx):
		case inUse && e.besideDaemon && answersProbe(ctx, a.Address):
			e.ok("a kiln daemon is running on %v (%s)", a.Address, a.key)
		case inUse:
			e.note(Problem, "Stop the program that listens there, or change "+a.key+".", "%v is in use", a.Address)
		case a.IsUnix() && errors.Is(err, fs.ErrPermission): // the daemon's user may be another
			e.note(Warning, "See that the daemon's user can write to its folder, or change "+a.key+".", "this user cannot listen on %v: %v", a.Address, err)
		case err != nil:
			e.note(Problem, "Change "+a.key+".", "cannot listen on %v: %v", a.Address, err)
		case a.guarded || isLocal(a.Address):
			e.ok("the daemon would listen on %v (%s)", a.Address, a.key)
		}
		if !a.guarded && !isLocal(a.Address) {
			e.note(Warning, "Set "+a.guards+", or listen on 127.0.0.1.", "anyone who can reach %v can %s", a.Address, a.exposes)
		}
	}
}

// isLocal reports whether no other machine can reach an address.
func isLocal(a endpoint.Address) bool {
	if a.IsUnix() {
		return true
	}
	resolved, err := net.ResolveTCPAddr(a.Network, a.Target)
	return err != nil || resolved.IP.IsLoopback()
}

// checkSocket reports why no unix socket could be made at path, without making one.
func checkSocket(path string) error {
	switch info, err := os.Lstat(path); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return errors.New("a file that is not a socket is in the way")
	default:
		if conn, err := net.DialTimeout("unix", path, time.Second); err == nil {
			return errors.Join(syscall.EADDRINUSE, conn.Close())
		} else if errors.Is(err, fs.ErrPermission) {
			return errClosedSocket
		}
	}
	for { // the daemon makes the folders that are missing
		path = filepath.Dir(path)
		if err := unix.Access(path, unix.W_OK); !errors.Is(err, fs.ErrNotExist) || path == filepath.Dir(path) {
			return err
		}
	}
}
