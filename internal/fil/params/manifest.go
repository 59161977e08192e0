package params

import (
	"cmp"
	"context"
	_ "embed"
	"os"
	"strings"

	"github.com/kilnzk/kiln/internal/fil"
)

//go:embed manifest.txt
var published string

// GatewayVariable names the environment variable that tells a node where to fetch keys.
const GatewayVariable = "IPFS_GATEWAY"

// The gateways of Curio and of Lotus. Each serves a file under its CID.
const (
	CurioGateway = "https://pub-08ae819c828244bdbe5f615fd8c5e144.r2.dev/ipfs/"
	LotusGateway = "https://proofs.filecoin.io/ipfs/"
)

// DefaultGateway returns the gateway from which Curio would fetch.
func DefaultGateway() string { return cmp.Or(os.Getenv(GatewayVariable), CurioGateway) }

// A File is one that Filecoin published. Digest is the first 16 bytes of its BLAKE2b-512, in hex.
type File struct{ Name, Digest, CID string }

// SRS is the file with which seal proofs are aggregated.
var SRS = File{SRSFile, SRSDigest, SRSCID}

// KeyFiles returns a circuit's proving and verifying key.
func KeyFiles(c fil.Circuit) (proving, verifying File) { return lookUp(published, c.ParamsFile()) }

// lookUp returns a manifest's entries for a file and for its verifying key, or zeros.
func lookUp(manifest, name string) (file, vk File) {
	for line := range strings.Lines(manifest) {
		f := strings.Fields(line)
		if len(f) != 5 {
			continue
		}
		switch proving, verifying := (File{f[2] + ".params", f[0], f[3]}), (File{f[2] + ".vk", f[1], f[4]}); name {
		case proving.Name:
			return proving, verifying
		case verifying.Name:
			return verifying, verifying
		}
	}
	return File{}, File{}
}

// Check returns an error that wraps ErrDamaged if the file at path has another digest. Like
// CheckPublished, it remembers a large file that passed.
func (f File) Check(ctx context.Context, path string, progress func(done, total int64)) error {
	return newChecker().checkDigest(ctx, path, f.Digest, progress)
}

// Install hashes a download, and renames it to path if it passes Check.
func (f File) Install(ctx context.Context, download, path string, progress func(done, total int64)) error {
	c := newChecker()
	if err := new(checker).checkDigest(ctx, download, f.Digest, progress); err != nil {
		return err
	}
	if err := os.Rename(download, path); err != nil {
		return err
	}
	// A rename moves the change time, so the stamp comes after it.
	if file, err := os.Open(path); err == nil {
		defer file.Close()
		if stamp, err := stampOf(file, f.Digest); err == nil && stamp.Size >= c.rememberFrom {
			c.cache.keep(stamp)
		}
	}
	return nil
}
