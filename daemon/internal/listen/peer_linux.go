package listen

import (
	"fmt"
	"net"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// Peer names the other end of a connection: by its address, or over a unix socket by its program.
func Peer(conn net.Conn) string {
	local, ok := conn.(*net.UnixConn)
	if !ok {
		return conn.RemoteAddr().String()
	}
	var cred *unix.Ucred
	if raw, err := local.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { cred, _ = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	}
	if cred == nil || cred.Pid == 0 { // as for one outside this container
		return "a local program"
	}
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", cred.Pid))
	return fmt.Sprintf("%s[%d]", strings.ToValidUTF8(strings.TrimSpace(string(name)), "?"), cred.Pid)
}
