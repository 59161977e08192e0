package listen

import (
	"net"
	"net/netip"
	"slices"
)

// An AllowList holds the networks that may connect. An empty one allows all.
type AllowList []netip.Prefix

// Allows reports whether a TCP peer, given as ip:port, is on the list.
func (a AllowList) Allows(peer string) bool {
	if len(a) == 0 {
		return true
	}
	addr, err := netip.ParseAddrPort(peer)
	ip := addr.Addr().Unmap().WithZone("")
	return err == nil && slices.ContainsFunc(a, func(network netip.Prefix) bool { return network.Contains(ip) })
}

// Filter returns a listener that closes TCP connections from addresses that are not on the
// present list, before reading from them, and reports each such peer.
func Filter(l net.Listener, a func() AllowList, refused func(peer string)) net.Listener {
	if Address(l).IsUnix() {
		return l
	}
	return filter{l, a, refused}
}

type filter struct {
	net.Listener
	allow   func() AllowList
	refused func(peer string)
}

func (f filter) Accept() (net.Conn, error) {
	for {
		conn, err := f.Listener.Accept()
		if err != nil || f.allow().Allows(conn.RemoteAddr().String()) {
			return conn, err
		}
		f.refused(conn.RemoteAddr().String())
		_ = conn.Close()
	}
}
