// Package endpoint reads the addresses at which the daemon listens and is dialled.
package endpoint

import (
	"fmt"
	"net"
	"strconv"
	"strings"
)

// maxSocketPath is the room in Linux's sockaddr_un, less the final zero.
const maxSocketPath = 107

// An Address is a unix socket or a TCP port. The zero value is no address.
type Address struct {
	Network string // "unix" or "tcp"
	Target  string // a path, or host:port
}

// Parse reads "unix:///path", "/path", "host:port", or the last after "http://"
// or "tcp://".
func Parse(text string) (Address, error) {
	text = strings.TrimSpace(text)
	if path, ok := strings.CutPrefix(text, "unix:"); ok || strings.HasPrefix(text, "/") {
		path = strings.TrimPrefix(path, "//")
		switch {
		case path == "" || path[0] == '@':
			return Address{}, fmt.Errorf("%q names no socket file: write unix:///path/to/socket", text)
		case len(path) > maxSocketPath:
			return Address{}, fmt.Errorf("a socket's path may have %d bytes, and this one has %d", maxSocketPath, len(path))
		}
		return Address{"unix", path}, nil
	}
	target := strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(text, "http://"), "tcp://"), "/")
	_, port, err := net.SplitHostPort(target)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return Address{}, fmt.Errorf("%q is not an address: write host:port or unix:///path/to/socket", text)
	}
	return Address{"tcp", target}, nil
}

// IsZero reports whether a is no address.
func (a Address) IsZero() bool { return a == Address{} }

// IsUnix reports whether a is a unix socket.
func (a Address) IsUnix() bool { return a.Network == "unix" }

// String returns the address in a form that Parse and Curio both read.
func (a Address) String() string {
	if a.IsUnix() {
		return "unix://" + a.Target
	}
	return a.Target
}
