package cuzk

import (
	"crypto/tls"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/kilnzk/kiln/internal/cuzk/endpoint"
)

// Dial returns a connection to a daemon, which is made when it is first used. With a nil
// secure it speaks plaintext.
func Dial(address endpoint.Address, secure *tls.Config, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	creds := insecure.NewCredentials()
	if secure != nil {
		creds = credentials.NewTLS(secure)
	}
	target := "passthrough:///" + address.Target
	if address.IsUnix() {
		target = "unix:" + address.Target
	}
	return grpc.NewClient(target, append(options, grpc.WithTransportCredentials(creds), grpc.WithNoProxy())...)
}
