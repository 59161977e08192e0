// Package listen opens the daemon's sockets and decides who may connect to them.
package listen

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/kilnzk/kiln/internal/cuzk/endpoint"
)

// An Opener is a function like Open.
type Opener func(addr endpoint.Address, mode fs.FileMode) (net.Listener, error)

// Open listens at an address. A unix socket gets the given permissions, and its
// folder is made if need be.
func Open(addr endpoint.Address, mode fs.FileMode) (l net.Listener, err error) {
	if addr.IsUnix() {
		l, err = openSocket(addr.Target, mode)
	} else {
		l, err = net.Listen(addr.Network, addr.Target)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %v: %w", addr, err)
	}
	return l, nil
}

func openSocket(path string, mode fs.FileMode) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	if err := removeStale(path); err != nil {
		return nil, err
	}
	// Linux gives the file the descriptor's mode less the umask. Setting that before
	// the bind leaves no moment at which the socket is more open than it should be.
	config := net.ListenConfig{Control: func(_, _ string, conn syscall.RawConn) error {
		return conn.Control(func(fd uintptr) { _ = syscall.Fchmod(int(fd), uint32(mode)) })
	}}
	l, err := config.Listen(context.Background(), "unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, mode); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// removeStale deletes a socket that a dead process left behind, and nothing else.
func removeStale(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return errors.New("a file that is not a socket is in the way")
	}
	conn, err := net.DialTimeout("unix", path, time.Second)
	if err == nil {
		return errors.Join(errors.New("another daemon is serving there; stop it first"), conn.Close())
	}
	if !errors.Is(err, syscall.ECONNREFUSED) {
		return err
	}
	return os.Remove(path)
}

// Address returns where l listens, with the port that the system chose for 0.
func Address(l net.Listener) endpoint.Address {
	return endpoint.Address{Network: l.Addr().Network(), Target: l.Addr().String()}
}

// IsLocal reports whether only this machine can reach addr.
func IsLocal(addr net.Addr) bool {
	tcp, ok := addr.(*net.TCPAddr)
	return !ok || tcp.IP.IsLoopback()
}
