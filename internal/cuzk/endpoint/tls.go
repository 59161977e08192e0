package endpoint

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"github.com/kilnzk/kiln/internal/sys/infile"
)

// maxPEMBytes is many times a system's whole bundle of authorities.
const maxPEMBytes = 16 << 20

// MutualTLS returns a configuration, for either end, that presents a certificate
// and takes only peers whose own was signed by an authority in caFile. All three
// files are PEM.
func MutualTLS(certFile, keyFile, caFile string) (*tls.Config, error) {
	cert, err := loadKeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("reading the TLS certificate %s and its key %s: %w", certFile, keyFile, err)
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
