package params

import (
	"context"
	_ "embed"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/kilnzk/kiln/internal/fil"
)

//go:embed manifest.txt
var published string

// GatewayVariable names the environment variable that tells a node where to fetch keys.
const GatewayVariable = "IPFS_GATEWAY"

// Gateways returns the one that the environment names, or else those of Lotus and then Curio's.
// Each serves a file under its CID.
func Gateways() []string {
	if named := os.Getenv(GatewayVariable); named != "" {
		return []string{named}
	}
	return []string{
		"https://filecoin-proofs.chainsafe.dev/ipfs/",
		"https://vault.ezpdpz.net/ipfs/",
		"https://pub-08ae819c828244bdbe5f615fd8c5e144.r2.dev/ipfs/",
	}
}

// A File is one that Filecoin published. Digest is the first 16 bytes of its BLAKE2b-512, in hex.
type File struct {
	Name, Digest, CID     string
	LeastBytes, MostBytes int64
}

// transcriptBytes bounds what may follow the points of a proving key. A ceremony's transcript has
// about 600 bytes for each participant.
const transcriptBytes = 16 << 20

// MayHave reports whether the file could be of that size.
func (f File) MayHave(bytes int64) bool { return f.LeastBytes <= bytes && bytes <= f.MostBytes }

// The SRS with which Filecoin aggregates proofs of every circuit, as srs-inner-product.json
// of storage-proofs-core 19.1 publishes it. It lies beside the keys.
const (
	SRSFile   = "v28-fil-inner-product-v1.srs"
	SRSDigest = "ae20310138f5ba81451d723f858e3797" // the first 16 bytes of BLAKE2b-512
	SRSCID    = "Qmdq44DjcQnFfU3PJcdX7J49GCqcUYszr1TxMbHtAkvQ3g"
	// It has four counts, and 2^20 + 1 compressed powers of two secrets in both groups.
	srsBytes = 4*4 + (1<<20+1)*2*(48+96)
)

// SRS is the file with which seal proofs are aggregated.
var SRS = File{SRSFile, SRSDigest, SRSCID, srsBytes, srsBytes}

// NodeFiles returns all that Lotus and Curio fetch for some sector sizes: every verifying key, those
// sizes' proving keys, the most urgent first, and the SRS.
func NodeFiles(sizes ...fil.SectorSize) []File {
	var small, large []File
	for _, kind := range []fil.Kind{fil.WinningPoSt, fil.WindowPoSt, fil.PoRep, fil.Snap} {
		for _, size := range fil.SectorSizes() {
			proving, verifying := KeyFiles(fil.Circuit{Kind: kind, Size: size})
			if small = append(small, verifying); slices.Contains(sizes, size) {
				large = append(large, proving)
			}
		}
	}
	return slices.Concat(small, large, []File{SRS})
}

// KeyFiles returns a circuit's proving and verifying key.
func KeyFiles(c fil.Circuit) (proving, verifying File) { return lookUp(published, c.ParamsFile()) }

// lookUp returns a manifest's entries for a file and for its verifying key, or zeros.
func lookUp(manifest, name string) (file, vk File) {
	for line := range strings.Lines(manifest) {
		f := strings.Fields(line)
		if len(f) != 7 || f[0] == "#" {
			continue
		}
		size, _ := strconv.ParseInt(f[5], 10, 64)
		vkSize, _ := strconv.ParseInt(f[6], 10, 64)
		switch proving, verifying := (File{f[2] + ".params", f[0], f[3], size, size + transcriptBytes}), (File{f[2] + ".vk", f[1], f[4], vkSize, vkSize}); name {
		case proving.Name:
			return proving, verifying
		case verifying.Name:
			return verifying, verifying
		}
	}
	return File{}, File{}
}

// Check returns an error that wraps ErrDamaged if the file at path has another digest. depth is
// Remembered or Afresh.
func (f File) Check(ctx context.Context, path string, depth Depth, progress func(done, total int64)) error {
	return newChecker(depth).checkDigest(ctx, path, f.Digest, progress)
}

// Install hashes a download, and renames it to path if it passes Check.
func (f File) Install(ctx context.Context, download, path string, progress func(done, total int64)) error {
	c := newChecker(Remembered)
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
