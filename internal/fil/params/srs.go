package params

import (
	"context"
	"errors"
	"fmt"

	"github.com/kilnzk/kiln/internal/snark"
)

// The SRS with which Filecoin aggregates proofs of every circuit, as srs-inner-product.json
// of storage-proofs-core 19.1 publishes it. It lies beside the keys.
const (
	SRSFile   = "v28-fil-inner-product-v1.srs"
	SRSDigest = "ae20310138f5ba81451d723f858e3797" // the first 16 bytes of BLAKE2b-512
	SRSCID    = "Qmdq44DjcQnFfU3PJcdX7J49GCqcUYszr1TxMbHtAkvQ3g"
	// It has four counts, and 2^20 + 1 compressed powers of two secrets in both groups.
	srsBytes = 4*4 + (1<<20+1)*2*(48+96)
)

// CheckPublishedSRS is CheckPublished for the SRS, and with afresh RecheckPublished. Only
// the whole file has a published digest, so a damaged copy cannot be told from another
// setup's file: both give ErrNotPublished.
func CheckPublishedSRS(ctx context.Context, path string, afresh bool, progress func(done, total int64)) error {
	c := newChecker()
	c.afresh = afresh
	switch err := c.checkDigest(ctx, path, SRSDigest, progress); {
	case err == nil || errors.Is(err, ctx.Err()):
		return err
	case errors.Is(err, ErrDamaged):
		return snark.BlameKey(path, fmt.Errorf("%w: it comes from another setup, or is %w", ErrNotPublished, err))
	default:
		return snark.BlameKey(path, err)
	}
}
