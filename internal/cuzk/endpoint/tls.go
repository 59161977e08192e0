package endpoint

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"time"

	"github.com/kilnzk/kiln/internal/sys/infile"
)

// maxPEMBytes is many times a system's whole bundle of authorities.
const maxPEMBytes = 16 << 20

// MutualTLS returns a configuration, for either end, that presents a certificate
// and takes only peers whose own was signed by an authority in caFile. All three
// files are PEM. A certificate that is not valid now is an error.
func MutualTLS(certFile, keyFile, caFile string) (*tls.Config, error) {
	cert, err := loadKeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("reading the TLS certificate %s and its key %s: %w", certFile, keyFile, err)
	}
	if now := time.Now(); now.After(cert.Leaf.NotAfter) {
		return nil, fmt.Errorf("the TLS certificate %s expired at %s, so every peer would refuse it: renew it", certFile, cert.Leaf.NotAfter.Format(time.RFC3339))
	} else if now.Before(cert.Leaf.NotBefore) {
		return nil, fmt.Errorf("the TLS certificate %s is valid only from %s: check this host's clock", certFile, cert.Leaf.NotBefore.Format(time.RFC3339))
	}
	pem, err := infile.ReadSmall(caFile, maxPEMBytes)
	if err != nil {
		return nil, fmt.Errorf("reading the TLS authorities: %w", err)
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("reading the TLS authorities: %s holds no certificate in PEM form", caFile)
	}
	return &tls.Config{
		Certificates: []tls.Certificate{cert},
		RootCAs:      authorities,
		ClientCAs:    authorities,
		ClientAuth:   tls.RequireAndVerifyClientCert,
		MinVersion:   tls.VersionTLS12,
		NextProtos:   []string{"h2"},
	}, nil
}

func loadKeyPair(certFile, keyFile string) (tls.Certificate, error) {
	cert, err := infile.ReadSmall(certFile, maxPEMBytes)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := infile.ReadSmall(keyFile, maxPEMBytes)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(cert, key)
}
