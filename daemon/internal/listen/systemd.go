package listen

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/coreos/go-systemd/v22/activation"
	"golang.org/x/sys/unix"

	"github.com/kilnzk/kiln/internal/cuzk/endpoint"
)

// Systemd opens sockets that outlive the process. It takes those that systemd hands over, from a
// socket unit or from the service's last process, and leaves each new one in the service's store
// of descriptors. A client that connects during a restart then waits, where it would be refused.
// Without systemd it only opens them.
type Systemd struct {
	inherited []inherited
}

type inherited struct {
	net.Listener
	name string
}

// Inherit takes the sockets that the process was started with. It may be called once.
func Inherit() *Systemd {
	s := new(Systemd)
	for _, file := range activation.Files(true) {
		if l, err := net.FileListener(file); err == nil {
			s.inherited = append(s.inherited, inherited{l, file.Name()})
		}
		_ = file.Close() // the listener has a copy
	}
	return s
}

// Open is an Opener.
func (s *Systemd) Open(addr endpoint.Address, mode fs.FileMode) (net.Listener, error) {
	name := fmt.Sprintf("kiln-%.8x", sha256.Sum256(fmt.Appendf(nil, "%v %v", addr, mode)))
	if i := slices.IndexFunc(s.inherited, func(l inherited) bool { return l.isAt(addr) }); i >= 0 {
		l := s.inherited[i]
		s.inherited = slices.Delete(s.inherited, i, i+1)
		if addr.IsUnix() && l.name != name && isStored(l.name) { // a socket unit has its own SocketMode
			return l.Listener, os.Chmod(addr.Target, mode)
		}
		return l.Listener, nil
	}
	l, err := Open(addr, mode)
	if err == nil && store(l, name) == nil {
		if socket, ok := l.(*net.UnixListener); ok {
			socket.SetUnlinkOnClose(false)
		}
	}
	return l, err
}

// CloseUnused closes the inherited sockets that are at none of the addresses.
func (s *Systemd) CloseUnused(log *slog.Logger, addresses ...endpoint.Address) {
	s.inherited = slices.DeleteFunc(s.inherited, func(l inherited) bool {
		if slices.ContainsFunc(addresses, l.isAt) {
			return false
		}
		if isStored(l.name) {
			_ = notify("FDSTOREREMOVE=1\nFDNAME=" + l.name)
		} else {
			log.Warn("systemd listens at an address that is neither daemon.listen nor daemon.status_listen, so nothing answers there", "address", Address(l).String())
		}
		_ = l.Close()
		return true
	})
}

func isStored(name string) bool {
	return strings.HasPrefix(name, "kiln-") && !strings.HasSuffix(name, ".socket")
}

func (l inherited) isAt(addr endpoint.Address) bool {
	switch at := l.Addr().(type) {
	case *net.UnixAddr: // whose file may have been deleted
		a, errA := os.Stat(at.Name)
		b, errB := os.Stat(addr.Target)
		return addr.IsUnix() && errA == nil && errB == nil && os.SameFile(a, b)
	case *net.TCPAddr:
		want, err := net.ResolveTCPAddr(addr.Network, addr.Target)
		everywhere := func(ip net.IP) bool { return ip == nil || ip.IsUnspecified() }
		return err == nil && want.Port == at.Port && (want.IP.Equal(at.IP) || everywhere(want.IP) && everywhere(at.IP))
	}
	return false
}

func store(l net.Listener, name string) error {
	raw, err := l.(syscall.Conn).SyscallConn()
	if err != nil {
		return err
	}
	var sent error
	err = raw.Control(func(fd uintptr) { sent = notify("FDSTORE=1\nFDNAME="+name, int(fd)) })
	return cmp.Or(err, sent)
}

// notify is sd_pid_notify_with_fds(3), which go-systemd lacks.
func notify(message string, fds ...int) error {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return errors.ErrUnsupported
	}
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Net: "unixgram"})
	if err != nil {
		return err
	}
	defer conn.Close()
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	_, _, err = conn.WriteMsgUnix([]byte(message), rights, &net.UnixAddr{Net: "unixgram", Name: socket})
	return err
}
