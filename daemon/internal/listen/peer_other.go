//go:build !linux

package listen

import (
	"cmp"
	"net"
)

// Peer names the other end of a connection.
func Peer(conn net.Conn) string { return cmp.Or(conn.RemoteAddr().String(), "a local program") }
