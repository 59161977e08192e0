package daemon

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"github.com/kilnzk/kiln/daemon/internal/link"
	"github.com/kilnzk/kiln/daemon/internal/listen"
	"github.com/kilnzk/kiln/internal/cuzk/endpoint"
	"github.com/kilnzk/kiln/internal/cuzk/pb"
)

func reach(t *testing.T, conn *grpc.ClientConn) error {
	t.Helper()
	_, err := pb.NewProvingEngineClient(conn).GetStatus(t.Context(), new(pb.GetStatusRequest))
	return err
}

func TestUnixSocket(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "k.sock")
	address := endpoint.Address{Network: "unix", Target: path}
	d := startFake(t, map[string]string{"daemon.listen": address.String(), "daemon.allow": "192.0.2.1"})
	require.NoError(t, reach(t, d.conn))
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, fs.ModeSocket|0o600, info.Mode())

	_, err = listen.Open(address, 0o600)
	require.ErrorContains(t, err, "another daemon")
	d.shutDown()
	require.NoError(t, d.wait())
	assert.NoFileExists(t, path)
}

func TestOnlyAStaleSocketIsReplaced(t *testing.T) {
	address := endpoint.Address{Network: "unix", Target: filepath.Join(t.TempDir(), "k")}
	dead, err := net.ListenUnix("unix", &net.UnixAddr{Name: address.Target})
	require.NoError(t, err)
	dead.SetUnlinkOnClose(false)
	require.NoError(t, dead.Close())

	l, err := listen.Open(address, 0o660)
	require.NoError(t, err)
	info, err := os.Stat(address.Target)
	require.NoError(t, err)
	assert.EqualValues(t, 0o660, info.Mode().Perm())
	require.NoError(t, l.Close())

	require.NoError(t, os.WriteFile(address.Target, []byte("precious"), 0o600))
	_, err = listen.Open(address, 0o600)
	require.ErrorContains(t, err, "not a socket")
	assert.FileExists(t, address.Target)
}

func TestAllowList(t *testing.T) {
	open := startFake(t, map[string]string{"daemon.allow": "192.0.2.1, 127.0.0.0/8"})
	require.NoError(t, reach(t, open.conn))
	code, _ := open.get(t, "/status")
	assert.Equal(t, http.StatusOK, code)

	closed := startFake(t, map[string]string{"daemon.allow": "192.0.2.1"})
	assert.Equal(t, codes.Unavailable, status.Code(reach(t, closed.conn)))
	assert.Contains(t, closed.output(), "not in daemon.allow")
	for path, want := range map[string]int{"/": 403, "/status": 403, "/metrics": 403, "/chart.json": 403, "/healthz": 200} {
		code, _ := closed.get(t, path)
		assert.Equal(t, want, code, path)
	}

	list := listen.AllowList{netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("fe80::/64")}
	for peer, want := range map[string]bool{"[::ffff:192.0.2.7]:1": true, "[fe80::1%eth0]:1": true, "192.0.3.7:1": false, "@": false} {
		assert.Equal(t, want, list.Allows(peer), peer)
	}
}

// listensAt is a listener that only has an address.
type listensAt struct {
	net.Listener
	ip net.IP
}

func (l listensAt) Addr() net.Addr { return &net.TCPAddr{IP: l.ip, Port: 1} }

func TestWarnsWhenOpenToTheNetwork(t *testing.T) {
	warnings := func(ip net.IP, c link.Settings) int {
		var log strings.Builder
		sockets{listensAt{ip: ip}, listensAt{ip: ip}}.announce(c, slog.New(slog.NewTextHandler(&log, nil)))
		return strings.Count(log.String(), "level=WARN")
	}
	assert.Equal(t, 2, warnings(net.IPv4zero, link.Settings{}))
	assert.Equal(t, 1, warnings(net.IPv4zero, link.Settings{Fixed: link.Fixed{TLS: true}}), "HTTP has no TLS")
	assert.Zero(t, warnings(net.IPv4zero, link.Settings{Allow: make([]netip.Prefix, 1)}))
	assert.Zero(t, warnings(net.IPv6loopback, link.Settings{}))
}

// selfSigned returns a certificate for 127.0.0.1, and a PEM file with it and its key.
func selfSigned(t *testing.T) (tls.Certificate, string) {
	t.Helper()
	return selfSignedUntil(t, time.Now().Add(time.Hour))
}

func selfSignedUntil(t *testing.T, end time.Time) (tls.Certificate, string) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: end, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	path := filepath.Join(t.TempDir(), "pair.pem")
	require.NoError(t, os.WriteFile(path, text, 0o600))
	pair, err := tls.X509KeyPair(text, text)
	require.NoError(t, err)
	return pair, path
}

func TestMutualTLS(t *testing.T) {
	server, serverFile := selfSigned(t)
	known, knownFile := selfSigned(t)
	stranger, _ := selfSigned(t)
	d := startFake(t, map[string]string{"tls.cert": serverFile, "tls.key": serverFile, "tls.client_ca": knownFile})
	roots := x509.NewCertPool()
	roots.AddCert(server.Leaf)
	with := func(certs ...tls.Certificate) *grpc.ClientConn {
		return dial(t, d.address, grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: roots, Certificates: certs})))
	}
	require.NoError(t, reach(t, with(known)))
	for name, conn := range map[string]*grpc.ClientConn{"stranger": with(stranger), "no certificate": with(), "plaintext": d.conn} {
		assert.Equal(t, codes.Unavailable, status.Code(reach(t, conn)), name)
	}

	_, err := endpoint.MutualTLS(serverFile, serverFile, os.DevNull)
	assert.ErrorContains(t, err, "no certificate")
}

func TestAnExpiredCertificateIsSaidAtStart(t *testing.T) {
	_, file := selfSignedUntil(t, time.Now().Add(-time.Minute))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := Run(ctx, Options{Ready: cancel, Settings: map[string]string{
		"daemon.listen": "127.0.0.1:0", "gpus.backend": "cpu", "srs.param_cache": t.TempDir(), "tls.cert": file, "tls.key": file, "tls.client_ca": file,
	}})
	assert.ErrorContains(t, err, file+" expired at")
}

func TestAReloadTakesARenewedCertificate(t *testing.T) {
	_, file := selfSigned(t)
	_, renewedFile := selfSigned(t)
	d := startFake(t, map[string]string{"tls.cert": file, "tls.key": file, "tls.client_ca": file})
	secure, err := endpoint.MutualTLS(renewedFile, renewedFile, renewedFile)
	require.NoError(t, err)
	require.Error(t, reach(t, dial(t, d.address, grpc.WithTransportCredentials(credentials.NewTLS(secure)))))

	require.NoError(t, os.Rename(renewedFile, file))
	_, err = d.reload(t.Context())
	require.NoError(t, err)
	conn := dial(t, d.address, grpc.WithTransportCredentials(credentials.NewTLS(secure)))
	require.NoError(t, reach(t, conn))
	require.NoError(t, conn.Close())
	eventually(t, func() bool { return len(d.clients.list()) == 0 })
}
